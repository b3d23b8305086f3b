//! A hook is killed at each of its writes in turn.

use std::{
    sync::{Arc, LazyLock, Mutex},
    thread,
};

use kubecharm::sandbox::{ControlPlane, Exit};

use crate::{
    harness::start_control_plane,
    shop::{self, DEPLOY, Shop},
    turns,
};

/// Deleting a namespace takes Kubernetes five idle seconds, so several models share the writes.
const LANES: usize = 6;
const UPGRADE: &str = "refresh: {config: {edition: 2}}";
/// Lets the hooks that are queued run to no effect.
const WITHOUT_THE_NEXT_HOOKS: &str = "[fault: {effect: 401}, resolve, clear-faults]";

struct Crash {
    effect: &'static str,
    write: usize,
}

impl Crash {
    /// Returns whether the operation got as far as the fatal write.
    fn during(&self, shop: &mut Shop, operation: &str) -> bool {
        let Self { effect, write } = self;
        let hooks = shop.play(&format!(
            "[fault: {{effect: {effect}, skip: {write}}}, {operation}, clear-faults]"
        ));
        hooks.iter().any(|hook| hook.exit == Exit::Killed)
    }
}

/// Runs `round` for every write, until it says that there was none left to die at. It starts and ends with no units.
fn at_every_write(
    effect: &'static str,
    least_writes: usize,
    round: impl Fn(&mut Shop, &Crash) -> bool + Sync,
) {
    // With more lanes at once, a small machine takes minutes to delete each namespace.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = turns::take(&TURN);
    // Deleting a namespace takes a look at every kind, and other tests leave many.
    static APART: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| start_control_plane(false));
    let control_plane = &*APART;
    let lane = |first: usize| {
        let charm = shop::charm();
        let mut shop = Shop::in_model(charm.model_on(control_plane.clone(), ""), charm);
        shop.play("[deploy: {trust: true, units: 0}]");
        let survives = |&write: &usize| {
            let was_killed = round(&mut shop, &Crash { effect, write });
            shop.assert_no_orphans();
            shop.play("[config: {edition: 1}]");
            !was_killed
        };
        (first..).step_by(LANES).find(survives).unwrap()
    };
    let writes = thread::scope(|scope| {
        let lanes: Vec<_> = (0..LANES)
            .map(|first| scope.spawn(move || lane(first)))
            .collect();
        lanes
            .into_iter()
            .map(|lane| lane.join().unwrap())
            .min()
            .unwrap()
    });
    assert!(writes >= least_writes, "only {writes} writes were struck");
}

fn the_next_hook_finishes_the_job(shop: &mut Shop, crash: &Crash) -> bool {
    let mut was_killed = crash.during(shop, "scale: 1");
    shop.play("[resolve]");
    shop.assert_converged(&[]);
    was_killed |= crash.during(shop, UPGRADE);
    shop.play("[resolve, expect: {status: active, absent: [CustomResourceDefinition/gadgets.$MODEL.example.com]}]");
    shop.play("[update-status]");
    assert!(
        shop.model.hooks_since(shop.model.hook_count() - 1)[0]
            .writes()
            .all(|write| write.method == "PUT")
    );
    shop.assert_converged(&["edition=2"]);
    // Unlike `remove`, this has no sweep by Juju after it to hide an orphan.
    was_killed |= crash.during(shop, "scale: 0");
    shop.play("[resolve]");
    was_killed
}

#[test]
fn install_upgrade_and_removal_resume_after_a_kill_before_any_write() {
    at_every_write("kill-before", 10, the_next_hook_finishes_the_job);
}

#[test]
fn install_upgrade_and_removal_resume_after_a_kill_after_any_write() {
    at_every_write("kill-after", 10, the_next_hook_finishes_the_job);
}

#[test]
fn removal_leaves_no_orphan_of_a_killed_install() {
    at_every_write("kill-after", 10, |shop, crash| {
        let was_killed = crash.during(shop, "scale: 1");
        shop.play(WITHOUT_THE_NEXT_HOOKS);
        shop.play("[scale: 0]");
        was_killed
    });
}

#[test]
fn removal_leaves_no_orphan_of_a_killed_upgrade() {
    at_every_write("kill-after", 10, |shop, crash| {
        shop.play("[scale: 1]");
        let was_killed = crash.during(shop, UPGRADE);
        shop.play(WITHOUT_THE_NEXT_HOOKS);
        shop.play("[scale: 0]");
        was_killed
    });
}

#[test]
fn a_change_that_was_killed_halfway_can_be_undone() {
    let mut shop = Shop::new("");
    shop.play(DEPLOY);
    shop.play(
        "
        - fault: {effect: kill-after, path: configmaps/settings}
        - config: {greeting: goodbye}
        - expect: {objects: {ConfigMap/settings: {data: {greeting: goodbye from edition 1}}}}
        - config: {greeting: hello}
        ",
    );
    shop.assert_converged(&[]);
}
