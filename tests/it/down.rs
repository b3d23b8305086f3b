//! `kubecharm down`.

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    fixtures::*,
    output::Run,
    shell::{Shell, assert_shows, outcomes},
};

#[test]
fn without_a_terminal_it_shows_its_plan_and_deletes_nothing() {
    let charm = charm(&[&config_map("a"), CLAIM, CRD, &thing("ours")]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    let plan = || shell.run("down").fails_with("pass --yes");
    let writes = shell.writes_during(|| {
        assert_shows(
            &plan(),
            &[
                "delete Thing/ours",
                "keep PersistentVolumeClaim/data it holds data",
                "delete ConfigMap/a",
                "delete CRD/things",
                "on sandbox: 3 to delete, 1 to keep",
            ],
        );
    });
    assert_eq!(writes, [""; 0]);
    create(&mut model, &thing("theirs"));
    assert_shows(&plan(), &["keep CRD/things", "it has instances"]);
}

#[test]
fn the_removal_policy_says_what_stays_and_no_template_is_needed() {
    let charm = charm(&[&config_map("a"), CLAIM]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up --set removal-policy=keep-all").succeeds();
    charm.remove("templates/step0.yaml");
    shell
        .run("down --yes --set removal-policy=delete-all")
        .fails_with("pass --removal-policy");

    let down = |flags: &str| outcomes(&shell.report(&format!("down --yes {flags}"), 0));
    assert_eq!(
        down(""),
        ["kept PersistentVolumeClaim/data", "kept ConfigMap/a"]
    );
    assert_eq!(
        down("--removal-policy keep-data"),
        ["kept PersistentVolumeClaim/data", "deleted ConfigMap/a"]
    );
    assert_eq!(
        down("--removal-policy delete-all"),
        ["deleted PersistentVolumeClaim/data"]
    );
    model.play(
        "[expect: {absent: [ConfigMap/a, PersistentVolumeClaim/data, Secret/kubecharm.app]}]",
    );
    assert_shows(&shell.run("down").succeeds(), &["on sandbox: no objects"]);
}

#[test]
fn what_lingers_is_no_success_and_an_interrupted_run_resumes() {
    let stuck = with_metadata(&config_map("stuck"), "finalizers: [example.com/hold]");
    let charm = charm_of_steps(&[
        ("", &[&config_map("first")]),
        ("", &[&stuck]),
        ("", &[&config_map("last")]),
    ]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();

    let down = shell.start_until("down --yes", "Waiting for ConfigMap/stuck to be deleted");
    kill_process(Pid::from_child(&down), Signal::INT).unwrap();
    let output = down.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert_shows(&String::from_utf8_lossy(&output.stderr), &["Interrupted"]);
    model.play("[expect: {present: [ConfigMap/first], absent: [ConfigMap/last]}]");

    let output = shell.run("down --yes --timeout 1s").exits_with(3);
    assert_shows(
        &output,
        &[
            "ConfigMap/stuck",
            "left",
            "not finished: ConfigMap/stuck",
            "example.com/hold",
        ],
    );
    model.play("[patch: {object: ConfigMap/stuck, merge: {metadata: {finalizers: null}}}]");
    shell.run("down --yes").succeeds();
    model.play("[expect: {absent: [ConfigMap/first, ConfigMap/stuck, Secret/kubecharm.app]}]");
}

#[test]
fn a_refused_deletion_is_a_failure_that_names_its_object() {
    let charm = charm(&[&config_map("a"), SERVICE]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    model.play("[fault: {effect: 403, method: DELETE, path: services}]");
    let report = shell.report("down --yes", 1);
    assert_eq!(
        outcomes(&report),
        ["left Service/web", "deleted ConfigMap/a"]
    );
    assert!(
        report["problem"]["message"]
            .as_str()
            .unwrap()
            .starts_with("Service/web: "),
        "{report}"
    );
}

#[test]
fn an_aggregated_role_goes_before_the_roles_that_would_bring_it_back() {
    let role = |name: &str, feeds: &str, rest: &str| {
        format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
              metadata: {{name: $MODEL-{name}, labels: {{feeds: $MODEL-{feeds}}}}}, {rest}}}"
        )
    };
    let aggregated = |name, feeds| {
        let rule = format!(
            "aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{feeds: $MODEL-{name}}} }}]}}"
        );
        role(name, feeds, &rule)
    };
    let source = role(
        "a",
        "b",
        "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]",
    );
    let charm = charm(&[&source, &aggregated("b", "c"), &aggregated("c", "nothing")]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    let writes = shell.writes_during(|| shell.run("down --yes").succeeds());
    let roles = writes
        .iter()
        .filter(|write| write.contains("/clusterroles/"));
    assert_eq!(
        roles
            .filter_map(|write| write.chars().last())
            .collect::<String>(),
        "cba"
    );
}
