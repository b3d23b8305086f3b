//! A chart's hooks.

use super::{SETTINGS, charm_of, chart_workload, hook};
use crate::{
    fixtures::{CLAIM, definition, deployed},
    harness::Model,
    output::Run,
    shell::{Shell, assert_shows, outcomes},
};

const HELPER: &str = "
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: helper, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: '-9'}}}";

#[test]
fn hooks_run_in_helms_order_once_for_each_release() {
    let hooks = [
        hook(
            "a-second",
            "pre-install",
            "helm.sh/hook-weight: '5', helm.sh/hook-delete-policy: hook-succeeded",
        ),
        hook("b-first", "pre-install", ""),
        hook("both", "post-install,pre-upgrade", ""),
        hook("test", "test", ""),
        HELPER.into(),
    ];
    let charm = charm_of(&[("settings.yaml", SETTINGS), ("hooks.yaml", &hooks.concat())]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let writes = shell.writes_during(|| {
        let mut done = outcomes(&shell.report("up", 0));
        done.retain(|each| !each.contains("ConfigMap"));
        assert_eq!(
            done,
            [
                "created ServiceAccount/helper",
                "created Job/b-first",
                "created Job/a-second",
                "created Job/both"
            ]
        );
    });
    assert_shows(
        &writes.join(" "),
        &[
            "serviceaccounts",
            "/jobs",
            "/jobs",
            "DELETE",
            "/configmaps/settings",
            "/jobs",
        ],
    );
    model.play("[expect: {present: [Job/b-first, Job/both], absent: [Job/a-second, Job/test]}, delete: Job/both]");

    assert_eq!(shell.writes_during(|| shell.run("up").succeeds()), [""; 0]);
    assert_eq!(
        outcomes(&shell.report("up --set image-registry=m.example", 0)),
        ["unchanged ConfigMap/settings"]
    );

    charm.write("values.yaml", "colour: blue");
    assert_eq!(
        outcomes(&shell.report("up", 0)),
        ["created Job/both", "updated ConfigMap/settings"]
    );
    assert_eq!(
        model.get("Job/both")["spec"]["template"]["spec"]["containers"][0]["image"],
        "m.example/web:1"
    );

    shell.run("down --yes").succeeds();
    model.play("[expect: {absent: [Job/both, Job/b-first, ServiceAccount/helper]}]");
}

#[test]
fn a_later_hook_does_not_wait_for_pods_that_may_need_it() {
    let objects = chart_workload("Deployment", "web", "")
        + &hook("seed", "post-install", "").replace("{{ .Values.image }}", "tool");
    let charm = charm_of(&[("objects.yaml", &objects)]);
    charm.model().play(
        "
        - node: {pods: NeverReady, image: shop.example/web}
        - deploy: {trust: true}
        - expect: {status: waiting, message: Deployment/web, objects: {Job/seed: {status: {succeeded: 1}}}}
        ",
    );
}

#[test]
fn a_hook_that_fails_holds_the_release_back_and_someone_elses_job_is_not_replaced() {
    let migrate = hook(
        "migrate",
        "pre-upgrade",
        "helm.sh/hook-delete-policy: hook-failed",
    )
    .replace("spec: {template", "spec: {backoffLimit: 0, template");
    let charm = charm_of(&[("settings.yaml", SETTINGS), ("hooks.yaml", &migrate)]);
    deployed(&charm).play(
        "
        - apply: {apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
        - config: {values: 'colour: blue'}
        - expect: {status: blocked, message: [Job/migrate, someone else's], objects: {ConfigMap/settings: {data: {colour: red}}}}
        - delete: Job/migrate
        - node: {pods: CrashLoopBackOff}
        - config: {values: 'colour: green'}
        - expect: {status: blocked, message: [Job/migrate, pre-upgrade hook], absent: [Job/migrate]}
        - update-status
        - expect: {status: blocked, message: Job/migrate, wrote: [], objects: {ConfigMap/settings: {data: {colour: red}}}}
        - node: {pods: Ready}
        - action: {name: reconcile}
        - expect: {status: active, objects: {ConfigMap/settings: {data: {colour: green}}}}
        ",
    );
}

#[test]
fn a_hook_for_deletion_runs_only_under_delete_all() {
    let hooks = hook("wipe", "pre-delete", "") + &hook("sweep", "post-delete", "");
    let charm = charm_of(&[("settings.yaml", SETTINGS), ("hooks.yaml", &hooks)]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    let writes = shell.writes_during(|| {
        assert_shows(
            &shell.run("down --yes").succeeds(),
            &["run only under delete-all: Job/wipe, Job/sweep"],
        );
    });
    assert!(!writes.concat().contains("jobs"), "{writes:?}");

    shell.run("up").succeeds();
    let writes = shell.writes_during(|| {
        shell
            .run("down --yes --removal-policy delete-all")
            .succeeds()
    });
    assert_shows(
        &writes.join(" "),
        &["/jobs", "/configmaps/settings", "/jobs"],
    );
    model.play("[expect: {absent: [Job/wipe, Job/sweep, Secret/kubecharm.app.release]}]");
}

#[test]
fn an_install_goes_on_through_new_values_and_follows_a_removal() {
    let group = format!("g{}.example", fastrand::u32(..));
    let crd = definition(&group, "Own", &["v1"]);
    let if_absent = format!(
        "{{{{ if not (.Capabilities.APIVersions.Has \"{group}/v1\") }}}}\n{crd:#}\n{{{{ end }}}}"
    );
    let hooks = hook("early", "pre-install", "")
        + &hook("late", "post-install", "").replace("{{ .Values.image }}", "slow");
    let charm = charm_of(&[
        ("settings.yaml", SETTINGS),
        ("hooks.yaml", &hooks),
        ("crd.yaml", &if_absent),
        ("claim.yaml", CLAIM),
    ]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    model.play("[node: {pods: NeverReady, image: slow}]");
    assert_shows(
        &shell.run("up --timeout 6s").exits_with(3),
        &["not finished: Job/late"],
    );
    let uids = |model: &Model| {
        ["early", "late"].map(|name| model.get(&format!("Job/{name}"))["metadata"]["uid"].clone())
    };
    let first = uids(&model);

    charm.write("values.yaml", "colour: blue");
    assert_shows(
        &shell.run("up --timeout 1s").exits_with(3),
        &["not finished: Job/late"],
    );
    assert_eq!(uids(&model), first);
    model.play("[node: {pods: Ready, image: slow}, delete: Job/late]");
    shell.run("up").succeeds();
    assert_eq!(shell.writes_during(|| shell.run("up").succeeds()), [""; 0]);

    shell.run("down --yes").succeeds();
    assert!(outcomes(&shell.report("up", 0)).contains(&"created Job/late".into()));
    assert!(
        model
            .find(&format!("CustomResourceDefinition/owns.{group}"))
            .is_some()
    );
    assert_eq!(shell.writes_during(|| shell.run("up").succeeds()), [""; 0]);
}
