//! The API server misbehaves. No hook fails or hangs, and the next one makes up for it.

use std::{net::TcpStream, process::Command, thread, time::Duration};

use kubecharm::sandbox::{Effect, Exit, HookRun};
use serde_json::json;

use crate::{
    harness::start_control_plane,
    shop::{self, DEPLOY, Shop},
};

/// A hook's deadline is then a minute, and the sandbox fails one that far outlives it.
const IMPATIENT: &str = "timeout-scale: 0.2, hook-timeout: 80s";

fn deployed(settings: &str) -> Shop {
    let mut shop = Shop::new(settings);
    shop.play(DEPLOY);
    shop
}

fn strikes(hooks: &[HookRun]) -> usize {
    hooks
        .iter()
        .flat_map(|hook| &hook.requests)
        .filter(|request| request.fault.is_some())
        .count()
}

#[test]
fn a_passing_fault_is_ridden_out_within_the_hook() {
    let mut shop = deployed("");
    let faults = [
        "effect: 500, times: 3",
        "effect: 503, method: write, times: 3",
        "effect: 429, method: DELETE, times: 2",
        "effect: reset, times: 3",
        "effect: reset, method: PATCH, times: 3",
        "effect: lose-reply, method: PATCH, times: 4",
        "effect: lose-reply, method: PUT, times: 1",
        "effect: lose-reply, method: DELETE, times: 3",
        "effect: refuse, method: PATCH, for: 1s",
    ];
    for (fault, edition) in faults.into_iter().zip([2, 1].into_iter().cycle()) {
        let hooks = shop.play(&format!(
            "[fault: {{{fault}}}, config: {{edition: {edition}}}, clear-faults]"
        ));
        assert!(strikes(&hooks) > 0, "{fault}");
        shop.assert_converged(&[&format!("edition={edition}")]);
    }
}

#[test]
fn a_lasting_fault_means_waiting_and_the_next_hook_does_the_work() {
    let mut shop = deployed(IMPATIENT);
    let faults = [
        "effect: 500",
        "effect: 503, method: PATCH",
        "effect: 429, retry-after: 3600",
        "effect: 401",
        "effect: reset, method: write",
        "effect: refuse",
        "effect: hang",
        "effect: hang, method: PATCH, path: configmaps",
        "effect: lose-reply, method: PATCH",
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        shop.play(&format!(
            "
            - fault: {{{fault}}}
            - config: {{greeting: hello-{number}}}
            - expect: {{status: waiting, message: Kubernetes API}}
            - clear-faults
            - update-status
            "
        ));
        shop.assert_converged(&[&format!("greeting=hello-{number}")]);
    }
}

#[test]
fn retry_after_is_honoured() {
    let mut shop = Shop::new("");
    let hooks = shop.play("[fault: {effect: 429, retry-after: 1, path: deployments, times: 3}, deploy: {trust: true}]");
    let tries: Vec<_> = hooks[0]
        .requests
        .iter()
        .filter(|request| request.path.contains("deployments"))
        .collect();
    assert_eq!((strikes(&hooks), &*hooks[0].status.name), (3, "active"));
    assert!(
        tries[..4]
            .windows(2)
            .all(|pair| pair[1].started - pair[0].started >= Duration::from_secs(1))
    );
}

#[test]
fn lost_replies_orphan_nothing_from_install_to_removal() {
    let mut shop = Shop::new("");
    for method in ["POST", "PUT", "PATCH", "DELETE"] {
        shop.play(&format!(
            "[fault: {{effect: lose-reply, method: {method}, times: 2}}]"
        ));
    }
    shop.play(DEPLOY);
    shop.assert_converged(&[]);
    shop.play("[scale: 0]");
    shop.assert_no_orphans();
}

#[test]
fn a_wait_outlives_watches_that_expire() {
    let mut shop = Shop::new("");
    let mut hooks = shop.play("[fault: {effect: expire-watch}, deploy: {trust: true}]");
    assert_eq!(hooks[0].status.name, "active");
    hooks.extend(shop.play("[scale: 0]"));
    assert!(
        hooks
            .last()
            .unwrap()
            .requests
            .iter()
            .any(|request| request.fault == Some(Effect::ExpireWatch))
    );
    shop.assert_no_orphans();
}

#[test]
fn removal_names_its_leftovers_when_credentials_are_revoked() {
    for code in [401, 403] {
        let mut shop = deployed("hook-timeout: 60s");
        let hooks = shop.play(&format!(
            "
            - fault: {{effect: {code}, method: write, skip: 2}}
            - scale: 0
            - expect:
                log: [left Deployment/, left CustomResourceDefinition/widgets, kept Namespace/$MODEL-annex]
                absent: [ValidatingWebhookConfiguration/$MODEL-1]
                present: [Deployment/shop, Secret/kubecharm.app]
            "
        ));
        let removal = hooks.last().unwrap();
        assert_eq!(removal.exit, Exit::Code(0));
        assert!(
            removal.status.message.starts_with("Removal is incomplete"),
            "{}",
            removal.status
        );
        shop.play("[clear-faults, scale: 1]");
        shop.assert_converged(&[]);
    }
}

#[test]
fn removal_never_deletes_the_account_that_it_runs_as() {
    let mut shop = Shop::new("");
    shop.charm.write(
        "templates/widgets.yaml",
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}",
    );
    shop.play("[deploy: {trust: true}, scale: 0, expect: {same-uid: [ServiceAccount/app]}]");
    shop.assert_no_orphans();
}

#[test]
fn removal_outlasts_an_outage_because_no_hook_follows_it() {
    let mut shop = deployed("timeout-scale: 0.4");
    shop.play("[fault: {effect: refuse, method: DELETE, for: 7s}, scale: 0]");
    shop.assert_no_orphans();
}

/// Until it executes, a child holds a copy of every socket, so a port cannot be closed and bound anew.
#[test]
fn the_proxy_is_back_after_each_outage_while_processes_start() {
    let shop = Shop::new("");
    let (_, session) = shop.model.connect();
    let proxy = shop.model.proxy();
    let becomes = |is_open: bool| {
        (0..2000).any(|_| {
            thread::sleep(Duration::from_millis(5));
            TcpStream::connect(("127.0.0.1", session.endpoint().port)).is_ok() == is_open
        })
    };
    thread::scope(|scope| {
        let outages = scope.spawn(|| {
            for _ in 0..100 {
                let fault = serde_json::from_value(json!({"effect": "refuse"})).unwrap();
                proxy.inject(fault);
                assert!(becomes(false), "the outage did not begin");
                proxy.clear_faults();
                assert!(becomes(true), "the outage did not end");
            }
        });
        while !outages.is_finished() {
            Command::new("true").status().unwrap();
        }
    });
}

#[test]
fn what_a_half_failed_apply_created_is_pruned_later() {
    let mut shop = deployed("");
    shop.charm.write(
        "templates/widgets.yaml",
        "
        {apiVersion: v1, kind: ConfigMap, metadata: {name: good}}
        ---
        {apiVersion: v1, kind: ConfigMap, metadata: {name: bad}, data: {'not a key': x}}
        ",
    );
    shop.play(
        "
        - refresh
        - expect: {status: blocked, message: ConfigMap/bad, present: [ConfigMap/good, Widget.$MODEL.example.com/edition-1]}
        ",
    );
    shop.charm.write("templates/widgets.yaml", "");
    shop.play("[refresh, expect: {absent: [ConfigMap/good]}]");
    shop.assert_converged(&[]);
}

#[test]
fn config_set_while_the_api_server_is_dead_is_applied_once_it_is_back() {
    let charm = shop::charm();
    let mut shop = Shop::in_model(charm.model_on(start_control_plane(false), IMPATIENT), charm);
    shop.play(DEPLOY);
    shop.play(
        "
        - api-server: stop
        - config: {greeting: again}
        - expect: {status: waiting, message: Kubernetes API is unavailable}
        - api-server: start
        - update-status
        ",
    );
    shop.assert_converged(&["greeting=again"]);
}
