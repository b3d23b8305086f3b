//! `try --cluster`, with the shared control plane in the part of the user's cluster.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    fixtures::*,
    harness::{Charm, Model},
    shell::{Shell, assert_shows, read_until},
};

const ROLE: &str =
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $MODEL}}";

/// A charm, and a user who has a namespace of their own beside the one that `try` is to make.
struct User {
    charm: Charm,
    home: Model,
    shell: Shell,
    namespace: String,
}

impl User {
    fn new(objects: &[&str], scenario: &str) -> Self {
        let charm = charm(objects);
        let home = charm.model_with("webhook-admission: true");
        charm.write(
            "scenarios/default.yaml",
            &scenario.replace("$HOME", home.name()),
        );
        Self {
            shell: Shell::new(charm.path(), &home),
            namespace: format!("{}-try", home.name()),
            charm,
            home,
        }
    }

    fn command(&self, words: &str) -> Command {
        self.shell
            .run(&format!("try --cluster -n {} {words}", self.namespace))
    }

    #[track_caller]
    fn fails_with(&self, words: &str, parts: &[&str]) {
        let output = self.command(words).output().unwrap();
        assert_shows(&String::from_utf8(output.stderr).unwrap(), parts);
        assert_eq!(output.status.code(), Some(1));
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        let namespace = &self.namespace;
        for object in [
            format!("Namespace/{namespace}"),
            format!("ClusterRole/{namespace}-app"),
            format!("ClusterRoleBinding/{namespace}-app"),
            format!("CustomResourceDefinition/things.{namespace}.test"),
        ] {
            assert_eq!(self.home.find(&object), None, "{object}");
        }
    }
}

#[test]
fn it_names_the_cluster_plays_and_removes_all_that_it_made() {
    let user = User::new(
        &[CRD, ROLE, &deployment()],
        "
        - deploy: {trust: true}
        - expect: {status: active, present: [Deployment/web, ClusterRole/$MODEL]}
        - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: visitor, namespace: $HOME}}
        - apply: {apiVersion: $MODEL.test/v1, kind: Thing, metadata: {name: a, finalizers: [example.com/hold]}}
        ",
    );
    let output = user.command("--yes").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success(),
        "{text}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert_shows(
        &text,
        &[
            "The cluster is sandbox (https://127.0.0.1:",
            "Passed.",
            "Removing",
        ],
    );
    user.assert_nothing_is_left();
    assert_eq!(
        user.home.find(&format!("ClusterRole/{}", user.namespace)),
        None
    );
    assert_eq!(user.home.find("ConfigMap/visitor"), None);
}

#[test]
fn it_writes_nothing_without_consent_for_a_taken_namespace_or_for_a_step_that_it_cannot_play() {
    let mut user = User::new(&[SERVICE], "[deploy: {trust: true}]");
    let writes = user.shell.writes_during(|| {
        user.fails_with("", &["pass --yes"]);
        for (scenario, words) in [
            (
                "[deploy, node: {pods: Ready}]",
                "step 2 (node) needs the throw-away",
            ),
            (
                "[api-server: stop]",
                "step 1 (api-server) needs the throw-away",
            ),
            (
                "[deploy, remove: {force: true}]",
                "step 2 (remove) needs the throw-away",
            ),
            (
                "{proxy: false, steps: [deploy]}",
                "`proxy: false` needs the throw-away",
            ),
        ] {
            user.charm.write("other.yaml", scenario);
            user.fails_with("--yes other.yaml", &[words]);
        }
    });
    assert_eq!(writes, [""; 0]);
    user.namespace = user.home.name().to_owned();
    let writes = user
        .shell
        .writes_during(|| user.fails_with("--yes", &["exists already"]));
    assert_eq!(writes, [""; 0]);
}

#[test]
fn a_charm_that_would_adopt_an_object_is_stopped() {
    let mut user = User::new(&[CRD, ROLE], "[deploy: {trust: true}, remove]");
    create(&mut user.home, &ROLE.replace("$MODEL", &user.namespace));
    let role = format!("ClusterRole/{}", user.namespace);
    let before = user.home.get(&role);
    user.fails_with(
        "--yes",
        &[
            "step 1 (deploy): clusterroles.rbac",
            "was on the cluster before",
        ],
    );
    assert_eq!(user.home.get(&role), before);
    user.assert_nothing_is_left();
}

#[test]
fn a_step_that_would_touch_what_was_there_is_stopped() {
    let mut user = User::new(&[SERVICE], "[]");
    create(&mut user.home, &config_map("theirs"));
    let before = user.home.get("ConfigMap/theirs");
    let home = user.home.name();
    for step in [
        format!("delete: ConfigMap/{home}/theirs"),
        format!("patch: {{object: ConfigMap/{home}/theirs, merge: {{data: {{a: b}}}}}}"),
        format!("delete: Namespace/{home}"),
    ] {
        user.charm.write("other.yaml", &format!("[{step}]"));
        user.fails_with("--yes other.yaml", &["was on the cluster before"]);
    }
    assert_eq!(user.home.get("ConfigMap/theirs"), before);
}

#[test]
fn it_cleans_up_after_an_interruption() {
    let user = User::new(&[CRD], "[deploy: {trust: true}, sleep: 10m]");
    let mut child = user
        .command("--yes")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    read_until(child.stdout.as_mut().unwrap(), "sleep 10m");
    user.home.get(&format!(
        "CustomResourceDefinition/things.{}.test",
        user.namespace
    ));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(130));
    user.assert_nothing_is_left();
}

#[test]
fn an_http_answer_is_checked_on_a_cluster_and_said_to_be_unchecked_elsewhere() {
    let scenario = "[deploy: {trust: true}, expect: {http: {service: web}, within: 0s}]";
    let user = User::new(&[SERVICE], scenario);
    user.fails_with(
        "--yes",
        &["http web:443/: expected 200, found 503", "no endpoints"],
    );
    user.assert_nothing_is_left();

    let output = user.charm.command().arg("try").output().unwrap();
    assert!(output.status.success());
    assert_shows(
        &String::from_utf8(output.stdout).unwrap(),
        &["`http` is not checked"],
    );
}
