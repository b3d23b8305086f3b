//! What `try --juju` asks of the user's `juju`. `checks/juju` plays its scenarios on real controllers.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    fixtures::*,
    harness::{Charm, Model},
    output::Run,
    shell::{Shell, assert_shows},
};

/// A client whose controller has the model `sandbox`, and is on some other cluster.
const JUJU: &str = r#"
    #!/bin/sh
    echo "$@" >>"$0.calls"
    case $1 in
    whoami) echo '{"controller": "mine"}' ;;
    controllers) echo '{"controllers": {"mine": {"agent-version": "3.6.26"}}}' ;;
    models) echo '{"models": [{"short-name": "sandbox"}]}' ;;
    show-model) echo '{"a": {"model-type": "caas", "model-uuid": "1"}}' ;;
    destroy-model) [ ! -e "$0.stuck" ] || { echo "ERROR timed out" >&2; exit 1; } ;;
    esac
    "#;

struct User {
    charm: Charm,
    shell: Shell,
    _home: Model,
}

impl User {
    fn new(objects: &[&str]) -> Self {
        let charm = charm(objects);
        charm.write("bin/juju", JUJU);
        fs::set_permissions(charm.path().join("bin/juju"), Permissions::from_mode(0o755)).unwrap();
        let home = charm.model();
        Self {
            shell: Shell::new(charm.path(), &home),
            charm,
            _home: home,
        }
    }

    fn command(&self, words: &str) -> Command {
        let mut command = self.shell.run(&format!("try --juju {words}"));
        command
            .env("PATH", self.charm.path().join("bin"))
            .env("JUJU_DATA", self.charm.path());
        command
    }

    /// The calls of `juju` that change something.
    fn changes(&self) -> Vec<String> {
        let calls =
            fs::read_to_string(self.charm.path().join("bin/juju.calls")).unwrap_or_default();
        let is_change =
            |call: &&str| call.starts_with("add-model") || call.starts_with("destroy-model");
        calls.lines().filter(is_change).map(str::to_owned).collect()
    }
}

#[test]
fn what_cannot_be_played_is_named_before_anything_starts() {
    let role =
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: admin}}";
    let user = User::new(&[role]);
    user.command("--yes")
        .fails_with("ClusterRole/admin is on the cluster already");
    write_step(&user.charm, 0, &[&config_map("a")]);
    user.command("--yes -n sandbox")
        .fails_with("sandbox exists already");
    user.command("--yes")
        .env("PATH", "/absent")
        .fails_with("needs `juju` on PATH");

    let scenario = "[deploy, {juju: simulated, elect: 0}, fault: {effect: 500}, pebble: {check: a, fails: true}]";
    user.charm.write("scenarios/default.yaml", scenario);
    let refusal = user.command("--yes").exits_with(1);
    assert_shows(
        &refusal,
        &["juju: simulated", "step 3 (fault)", "step 4 (pebble)"],
    );
    assert!(!refusal.contains("step 2"));

    user.charm.write(
        "scenarios/default.yaml",
        "[deploy, {juju: simulated, elect: 0}]",
    );
    let question = user.command("").fails_with("pass --yes");
    assert_shows(
        &question,
        &[
            "The controller is mine, with Juju 3.6.26",
            "are left out: 2.",
        ],
    );
    assert_eq!(user.changes(), [""; 0]);
}

#[test]
fn the_model_that_was_added_is_destroyed_after_a_failure() {
    let user = User::new(&[&config_map("a")]);
    user.command("--yes")
        .fails_with("not on the kubeconfig's cluster");
    let [added, destroyed] = &user.changes()[..] else {
        panic!("{:?}", user.changes())
    };
    let name = added
        .split(' ')
        .find(|word| word.starts_with("sandbox-"))
        .unwrap();
    assert!(
        added.contains("--no-switch")
            && destroyed.starts_with(&format!("destroy-model mine:{name} "))
    );
}

#[test]
fn ctrl_c_destroys_the_model_or_says_how_to() {
    let user = User::new(&[&config_map("a")]);
    user.charm.write("bin/juju.stuck", "");
    let mut command = user.command("--yes -n short-lived");
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    while user.changes().is_empty() {
        assert!(child.try_wait().unwrap().is_none(), "it has ended");
        thread::sleep(Duration::from_millis(20));
    }
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert_shows(
        &String::from_utf8(output.stderr).unwrap(),
        &["timed out", "juju destroy-model mine:short-lived"],
    );
    assert_eq!(user.changes().len(), 2);
}
