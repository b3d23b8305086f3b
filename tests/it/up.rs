//! `kubecharm up`, and what steps do under it.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    fixtures::*,
    output::Run,
    shell::{Shell, assert_shows, objects, outcomes},
};

const REFUSED: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: Bad_Name}}";

#[test]
fn each_object_is_printed_once_and_a_second_run_is_one_line_and_no_write() {
    let charm = charm_of_steps(&[("", &[&config_map("a")]), ("", &[]), ("", &[&deployment()])]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let (output, name) = (shell.run("up").succeeds(), model.name());
    let summary = format!("app in {name} on sandbox: 2 created");
    let rows = "Step step0 created ConfigMap/a";
    assert_shows(
        &output,
        &[rows, "Step step2 created Deployment/web", &summary],
    );
    let progress = [
        "Cluster sandbox, at https://",
        "Applying step0: 1 object",
        "Applying step2",
    ];
    assert_shows(&output, &progress);
    assert_eq!(output.matches("ConfigMap/").count(), 1, "{output}");
    assert!(!output.contains(['\x1b', '\r']), "{output:?}");
    assert_eq!(model.get("Deployment/web")["status"]["readyReplicas"], 1);

    assert_eq!(
        shell.writes_during(|| assert_eq!(
            shell.run("up").succeeds(),
            format!("app in {name} on sandbox: 2 unchanged\n")
        )),
        [""; 0]
    );
    write_step(&charm, 2, &[]);
    let report = shell.report("up --set value=second", 0);
    assert_eq!(
        outcomes(&report),
        ["updated ConfigMap/a", "deleted Deployment/web"]
    );
    assert!(report["problem"].is_null());
}

#[test]
fn a_missing_namespace_is_created_and_outlives_the_application() {
    let charm = charm(&[&config_map("a")]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run(&format!("up -n {}-new", model.name())).succeeds();
    model.get("ConfigMap/$MODEL-new/a");
    shell
        .run(&format!("down --yes -n {}-new", model.name()))
        .succeeds();
    assert!(model.find("ConfigMap/$MODEL-new/a").is_none());
    assert_eq!(
        model.get("Namespace/$MODEL-new")["status"]["phase"],
        "Active"
    );
}

#[test]
fn a_failing_pod_gives_its_reason_and_the_warnings_about_it() {
    let cache = deployment()
        .replace("web", "web-cache")
        .replace("$VALUE", "fine");
    let charm = charm(&[&deployment(), &cache]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    for (pod, kind) in [
        ("web-1", "Warning"),
        ("web-2", "Normal"),
        ("web-cache-1", "Warning"),
        ("other-1", "Warning"),
    ] {
        let event = format!(
            "{{apiVersion: v1, kind: Event, metadata: {{name: {pod}}}, type: {kind}, reason: Trouble, message: about {pod},
              involvedObject: {{kind: Pod, name: {pod}, namespace: $MODEL}}}}"
        );
        create(&mut model, &event);
    }
    model.play("[node: {image: first, pods: NeverReady}]");
    shell.run("up --timeout 0s").exits_with(3);
    model.play("[expect: {objects: {Deployment/web-cache: {status: {availableReplicas: 1}}}, within: 60s}]");

    for (at, reason) in ["ImagePullBackOff", "CrashLoopBackOff", "OOMKilled"]
        .into_iter()
        .enumerate()
    {
        model.play(&format!("[node: {{image: bad{at}, pods: {reason}}}]"));
        let output = shell.run(&format!("up --set value=bad{at}")).exits_with(1);
        assert_shows(
            &output,
            &[
                "updated Deployment/web",
                reason,
                "Warning events",
                "Pod/web-1: Trouble: about web-1",
            ],
        );
    }
    let report = shell.report("status", 1);
    assert_eq!(report["problem"]["cause"], "blocked");
    let planted = report["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|warning| warning["reason"] == "Trouble");
    assert_eq!(
        planted
            .map(|warning| &warning["object"])
            .collect::<Vec<_>>(),
        ["Pod/web-1"]
    );
}

#[test]
fn running_out_of_time_exits_with_3_and_holds_later_steps() {
    let charm = charm_of_steps(&[("", &[&deployment()]), ("", &[&config_map("a")])]);
    let mut model = charm.model();
    model.play("[node: {image: first, pods: NeverReady}]");
    let shell = Shell::new(charm.path(), &model);
    let report = shell.report("up --timeout 2s", 3);
    assert_eq!(
        outcomes(&report),
        ["created Deployment/web", "held ConfigMap/a"]
    );
    assert_eq!(report["problem"]["cause"], "pending");
    assert!(
        objects(&report).next().unwrap()["seconds"]
            .as_f64()
            .unwrap()
            > 1.0,
        "the wait counts: {report}"
    );
    assert!(model.find("ConfigMap/a").is_none());

    model.play("[node: {image: first, pods: Ready}]");
    assert_eq!(
        outcomes(&shell.report("up", 0)),
        ["unchanged Deployment/web", "created ConfigMap/a"]
    );
}

#[test]
fn a_failed_step_finishes_its_other_objects_and_stops_the_run() {
    let charm = charm_of_steps(&[
        ("", &[REFUSED, &config_map("a"), SERVICE]),
        ("", &[&config_map("b")]),
    ]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let expected = [
        "failed ConfigMap/Bad_Name",
        "created ConfigMap/a",
        "created Service/web",
        "held ConfigMap/b",
    ];
    assert_eq!(outcomes(&shell.report("up", 1)), expected);
    model.play("[expect: {present: [ConfigMap/a, Service/web], absent: [ConfigMap/b]}]");

    let mut unread = shell
        .run("up")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    drop(unread.stdout.take());
    assert_eq!(
        unread.wait().unwrap().code(),
        Some(1),
        "a closed pipe hides no failure"
    );
}

#[test]
fn cleaning_up_deletes_only_what_this_run_created_in_the_failed_step() {
    let [early, old, new, adopted] = ["early", "old", "new", "adopted"].map(config_map);
    let charm = charm_of_steps(&[("", &[]), ("", &[&old])]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    create(&mut model, &adopted);
    write_step(&charm, 0, &[&early]);
    write_step(&charm, 1, &[&old, &new, &adopted, &deployment()]);
    model.play("[node: {image: typo, pods: ImagePullBackOff}]");

    let output = shell
        .run("up --cleanup-on-failure --adopt --set value=typo")
        .fails_with("ImagePullBackOff");
    assert_shows(
        &output,
        &[
            "Step clean-up",
            "Deployment/web",
            "deleted",
            "ConfigMap/new",
            "deleted",
        ],
    );
    model.play(
        "[expect: {present: [ConfigMap/early, ConfigMap/old, ConfigMap/adopted], absent: [ConfigMap/new, Deployment/web]}]",
    );
    shell
        .run("up --cleanup-on-failure --reset value")
        .succeeds();
    model.play("[expect: {present: [ConfigMap/new, Deployment/web]}]");
}

#[test]
fn a_create_only_object_is_made_when_missing_and_never_updated_or_deleted() {
    let charm = charm_of_steps(&[(
        "create-only: true, when: config.enabled",
        &[&config_map("seed")],
    )]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    model.play("[patch: {object: ConfigMap/seed, merge: {data: {key: edited}}}]");
    shell
        .run("diff --set value=second")
        .succeeds_with_no_stdout();
    assert_eq!(
        outcomes(&shell.report("up --set value=second", 0)),
        ["unchanged ConfigMap/seed"]
    );
    assert_eq!(model.get("ConfigMap/seed")["data"]["key"], "edited");

    model.play("[delete: ConfigMap/seed]");
    assert_eq!(
        outcomes(&shell.report("up --set value=third", 0)),
        ["created ConfigMap/seed"]
    );
    assert_eq!(
        outcomes(&shell.report("up --set enabled=false", 0)),
        ["kept ConfigMap/seed"]
    );
    assert_shows(
        &shell
            .run("down --yes --removal-policy delete-all")
            .succeeds(),
        &["kept", "create-only"],
    );
    assert_eq!(model.get("ConfigMap/seed")["data"]["key"], "third");
}

#[test]
fn an_object_is_ready_when_its_own_condition_holds() {
    let gated = |condition| {
        with_metadata(
            &config_map("gate"),
            &format!("annotations: {{kubecharm/ready-when: {condition}}}"),
        )
    };
    let charm = charm_of_steps(&[
        ("", &[&gated("object.data.state ==")]),
        ("", &[&config_map("after")]),
    ]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    assert_eq!(
        shell.writes_during(|| shell
            .run("up")
            .fails_with("kubecharm/ready-when of ConfigMap/gate")),
        [""; 0]
    );

    write_step(&charm, 0, &[&gated("object.data.state == 'open'")]);
    let up = shell.start_until(
        "up",
        "Waiting for ConfigMap/gate: `object.data.state == 'open'` does not hold yet",
    );
    shell.run("status").exits_with(3);
    assert!(model.find("ConfigMap/after").is_none());
    model.play("[patch: {object: ConfigMap/gate, merge: {data: {state: open}}}]");
    assert!(up.wait_with_output().unwrap().status.success());
    model.get("ConfigMap/after");
}

#[test]
fn an_application_of_jujus_may_be_inspected_but_is_changed_only_on_request() {
    let charm = charm(&[&config_map("a")]);
    let model = deployed(&charm);
    let shell = Shell::new(charm.path(), &model);
    let writes = shell.writes_during(|| {
        shell
            .run("up --set value=second")
            .fails_with("Juju manages the application");
        shell.run("down --yes").fails_with("--even-under-juju");
        assert_shows(
            &shell.run("status").succeeds(),
            &["managed by Juju", "1 healthy"],
        );
        shell.run("diff").succeeds_with_no_stdout();
        shell
            .run("diff --set value=second")
            .fails_with("+  key: second");
    });
    assert_eq!(writes, [""; 0]);
    shell
        .run("up --even-under-juju --set value=second")
        .succeeds();
    assert_eq!(model.get("ConfigMap/a")["data"]["key"], "second");
    shell
        .run("down --yes")
        .fails_with("Juju manages the application");
    shell.run("down --yes --even-under-juju").succeeds();
    assert!(model.find("ConfigMap/a").is_none());
}

#[test]
fn an_interrupted_run_resumes() {
    let charm = charm_of_steps(&[("", &[&deployment()]), ("", &[&config_map("later")])]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    model.play("[node: {image: first, pods: NeverReady}]");
    let up = shell.start_until("up", "Waiting for Deployment/web");
    kill_process(Pid::from_child(&up), Signal::INT).unwrap();
    assert_eq!(up.wait_with_output().unwrap().status.code(), Some(130));
    model.play("[expect: {absent: [ConfigMap/later]}, node: {image: first, pods: Ready}]");
    assert_eq!(
        outcomes(&shell.report("up", 0)),
        ["unchanged Deployment/web", "created ConfigMap/later"]
    );
}
