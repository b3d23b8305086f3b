//! What is someone else's is never overwritten, hidden, repaired away or deleted unasked.

use std::process::Stdio;

use serde_json::json;

use crate::{
    fixtures::*,
    harness::{Charm, Model},
    output::Run,
    shell::{Shell, assert_shows},
};

const DEFINITION: &str = "CustomResourceDefinition/things.$MODEL.test";
const SECRET: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: '$VALUE'}}";
const OPEN: &str = "{type: object, x-kubernetes-preserve-unknown-fields: true}";

fn theirs(model: &mut Model, object: &str, manager: &str) {
    let object = object.replacen('{', &format!("{{manager: {manager}, "), 1);
    create(model, &object.replace("$VALUE", "theirs"));
}

/// The CRD, with these properties under `spec`.
fn strict(properties: &str) -> String {
    let spec = format!("{{type: object, properties: {{{properties} }} }}");
    CRD.replace(
        OPEN,
        &format!("{{type: object, properties: {{spec: {spec} }} }}"),
    )
}

fn with_spec(object: &str, spec: &str) -> String {
    format!("{}, spec: {spec} }}", &object[..object.len() - 1])
}

#[test]
fn another_applications_object_or_a_strangers_value_blocks_before_any_write() {
    let helm =
        "annotations: {meta.helm.sh/release-name: billing, meta.helm.sh/release-namespace: $MODEL}";
    let juju = "labels: {app.juju.is/created-by: billing}";
    for (object, manager, named) in [
        (
            with_metadata(SECRET, helm),
            "helm",
            "the Helm release billing",
        ),
        (
            with_metadata(SECRET, helm),
            "predecessor",
            "the Helm release billing",
        ),
        (
            with_metadata(SECRET, juju),
            "predecessor",
            "the Juju application billing",
        ),
        (SECRET.into(), "kubectl", "data.password (set by kubectl)"),
        (
            SECRET.into(),
            "kubecharm/other/gone",
            "data.password (set by kubecharm/other/gone)",
        ),
    ] {
        let charm = charm(&[&config_map("a"), SECRET]);
        let mut model = charm.model();
        theirs(&mut model, &object, manager);
        let before = model.get("Secret/db");
        let shell = Shell::new(charm.path(), &model);
        let writes = shell.writes_during(|| {
            assert_shows(
                &shell.run("up --set value=ours").exits_with(1),
                &["Secret/db", named, "--adopt"],
            );
            assert_shows(&shell.run("diff").exits_with(2), &["*** (before)", named]);
        });
        assert!(
            writes.iter().all(|write| write.contains("dryRun")),
            "{writes:?}"
        );
        shell.report("down --yes", 0);
        assert_eq!(model.get("Secret/db"), before);

        shell.report("up --adopt", 0);
        assert_eq!(model.get("Secret/db")["data"]["password"], "Zmlyc3Q=");
        shell.report("up --set value=second", 0);
    }
}

#[test]
fn a_predecessors_data_needs_no_flag_and_juju_has_an_action_for_the_rest() {
    let own_release =
        "annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: $MODEL}";
    let own_label = "labels: {app.juju.is/created-by: app}";
    let maps = ["of-helm", "of-juju", "listed", "strangers"].map(config_map);
    let charm = charm(&maps.each_ref().map(String::as_str));
    let mut model = charm.model();
    theirs(&mut model, &with_metadata(&maps[0], own_release), "helm");
    theirs(&mut model, &with_metadata(&maps[1], own_label), "lightkube");
    theirs(&mut model, &maps[2], "predecessor");
    theirs(&mut model, &maps[3], "terraform");
    model.play(
        "
        - deploy: {trust: true}
        - expect: {status: blocked, message: [ConfigMap/strangers, terraform, 'reconcile adopt=true'], wrote: [], never-shown: more}
        - action: {name: reconcile, params: {adopt: true}}
        - expect: {status: active, results: {changed: '4'}}
        ",
    );
}

#[test]
fn what_was_there_before_us_outlasts_us_although_it_was_equal() {
    let instance = with_spec(&thing("shared"), "{size: 1}");
    let charm = charm_of_steps(&[
        ("", &[CRD, SECRET, &config_map("beside")]),
        ("", &[&instance]),
    ]);
    let mut model = charm.model();
    for object in [
        CRD,
        SECRET,
        &instance,
        &config_map("beside").replace("key:", "other:"),
    ] {
        theirs(
            &mut model,
            &object.replace("'$VALUE'", "first"),
            "terraform",
        );
    }
    let shell = Shell::new(charm.path(), &model);
    shell.report("up", 0);
    // A later revision may not take a stranger's key either.
    write_step(
        &charm,
        0,
        &[
            CRD,
            SECRET,
            &config_map("beside").replace("key:", "other: ours, key:"),
        ],
    );
    shell.run("up").fails_with("data.other (set by terraform)");
    shell.report("down --yes", 0);
    model.play(&format!(
        "[expect: {{present: [{DEFINITION}], objects: {{Secret/db: {{data: {{password: Zmlyc3Q=}}}},
            Thing.$MODEL.test/shared: {{spec: {{size: 1}}}}, ConfigMap/beside: {{data: {{key: null, other: first}}}}}}}}]"
    ));

    // Neither `delete-all` nor Juju's own clean-up takes the CRD.
    write_step(&charm, 0, &[CRD]);
    write_step(&charm, 1, &[]);
    for removal in ["remove", "remove: {force: true}"] {
        model.play(&format!(
            "[deploy: {{trust: true, config: {{removal-policy: delete-all}}}}, {removal}, expect: {{present: [{DEFINITION}]}}]"
        ));
    }
}

#[test]
fn a_persons_key_in_our_own_secret_stays_and_a_programs_goes_with_it() {
    let mut model = deployed(&charm(&[SECRET, &config_map("a")]));
    model.play(
        "
        - patch: {object: Secret/db, merge: {data: {licence: bWluZQ==}}, manager: kubectl-edit}
        - patch: {object: ConfigMap/a, merge: {data: {leader: web-0}}, manager: operator}
        - remove
        - expect: {absent: [ConfigMap/a], objects: {Secret/db: {data: {licence: bWluZQ==, password: null}}}}
        ",
    );
}

#[test]
fn a_crd_may_drop_only_the_fields_that_nobody_uses() {
    let fields = "size: {type: integer}, old: {type: string}, mode: {type: string, default: fast}, ours: {type: string}";
    let ours = with_spec(&thing("ours"), "{ours: x}");
    let charm = charm_of_steps(&[("", &[&strict(fields)]), ("", &[&ours])]);
    let mut model = deployed(&charm);
    create(&mut model, &with_spec(&thing("users"), "{size: 3}"));
    write_step(&charm, 0, &[&strict("size: {type: integer}")]);
    write_step(&charm, 1, &[&thing("ours")]);
    model.play("[refresh, expect: {status: active}]");
    write_step(&charm, 0, &[&strict("replicas: {type: integer}")]);
    model.play(
        "
        - refresh
        - expect: {status: blocked, message: [Thing/$MODEL/users, spec.size], wrote: []}
        - expect: {objects: {Thing.$MODEL.test/users: {spec: {size: 3}}}}
        - patch: {object: Thing.$MODEL.test/users, merge: {spec: {size: null}}}
        - update-status
        - expect: {status: active}
        ",
    );
}

#[test]
fn a_users_entries_are_not_repaired_away() {
    let fields =
        "most: {type: integer}, users: {type: object, additionalProperties: {type: string}}";
    let rule = "x-kubernetes-validations: [{rule: '!has(self.users) || size(self.users) <= self.most'}], properties: {most";
    let definition = strict(fields).replace("properties: {most", rule);
    let ours = with_spec(&thing("ours"), "{most: $VALUE}");
    let charm = charm_of_steps(&[("", &[&definition]), ("", &[&ours])]);
    charm.model().play(
        "
        - deploy: {trust: true, config: {value: '9'}}
        - patch: {object: Thing.$MODEL.test/ours, merge: {spec: {users: {a: x, b: x, c: x, d: x, e: x}}}, manager: portal}
        - config: {value: '3'}
        - expect: {status: blocked, message: 'spec.users (set by portal)'}
        - expect: {objects: {Thing.$MODEL.test/ours: {spec: {most: 9, users: {a: x, b: x, c: x, d: x, e: x}}}}}
        ",
    );
}

#[test]
fn a_claim_that_a_user_mounted_stays_mounted() {
    let charm = charm(&[&deployment().replace("containers: [{", SCRATCH)]);
    let claim = "persistentVolumeClaim: {claimName: data}";
    let in_place = format!(
        "[{{op: replace, path: /spec/template/spec/volumes/0, value: {{name: data, {claim}}}}}]"
    );
    let beside = format!(
        "[{{op: add, path: /spec/template/spec/volumes/-, value: {{name: mine, {claim}}}}},
          {{op: replace, path: /spec/template/spec/containers/0/volumeMounts/0/name, value: mine}}]"
    );
    for edit in [in_place, beside] {
        let mut model = deployed(&charm);
        create(&mut model, CLAIM);
        model.play(&format!(
            "[patch: {{object: Deployment/web, json: {edit}, manager: kubectl-edit}}]"
        ));
        let edited = model.get("Deployment/web")["spec"].take();
        model.play("[update-status, expect: {status: blocked, message: [laim, kubectl-edit]}]");
        assert_eq!(model.get("Deployment/web")["spec"], edited);
    }
}

#[test]
fn a_crd_refuses_instances_before_it_goes_and_takes_them_again_if_it_stays() {
    let charm = charm(&[CRD]);
    let mut model = deployed(&charm);
    model.play("[fault: {effect: kill-before, method: DELETE, path: customresourcedefinitions}, scale: 0, clear-faults]");
    let refusal = model
        .try_play(&format!("[apply: {}]", thing("late")))
        .unwrap_err();
    assert!(
        format!("{refusal:#}").contains("this-crd-is-being-deleted"),
        "{refusal:#}"
    );
    model.play("[resolve: {retry: false}, scale: 1, expect: {status: active}]");
    create(&mut model, &thing("users"));

    // As if that instance had got in just before a run sealed the CRD and was killed.
    let seal = "[{op: add, path: /spec/versions/0/schema/openAPIV3Schema/required, value: [this-crd-is-being-deleted]}]";
    model.play(&format!(
        "[patch: {{object: {DEFINITION}, json: {seal}, manager: kubecharm-seal}}, remove]"
    ));
    let schema = &model.get(DEFINITION)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    assert_eq!(schema["required"], json!(null));
    model.play("[expect: {present: [Thing.$MODEL.test/users]}]");
}

#[test]
fn nothing_goes_that_may_own_an_instance_which_cannot_be_listed() {
    let charm = charm(&[CRD, &config_map("owner")]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report("up", 0);
    let instance = owned_by(&thing("users"), &model.get("ConfigMap/owner"));
    create(&mut model, &instance);
    let serve = |is_served| {
        format!(
            "[patch: {{object: {DEFINITION}, json: [{{op: replace, path: /spec/versions/0/served, value: {is_served}}}]}}, sleep: 1s]"
        )
    };
    model.play(&serve(false));
    assert_shows(
        &shell.run("down --yes").succeeds(),
        &["kept ConfigMap/owner", "cannot be listed"],
    );
    model.play(&serve(true));
    shell.report("down --yes", 0);
    model.play("[expect: {absent: [ConfigMap/owner], objects: {Thing.$MODEL.test/users: {metadata: {ownerReferences: null}}}}]");
}

#[test]
fn the_backend_of_a_conversion_webhook_stays_while_its_kind_has_instances() {
    let conversion = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
      clientConfig: {service: {name: web, namespace: $MODEL}} } }, versions:";
    let charm = charm(&[
        &CRD.replace("versions:", conversion),
        SERVICE,
        &deployment(),
        SECRET,
    ]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report("up", 0);
    create(&mut model, &thing("users"));
    assert_shows(
        &shell.run("down --yes").succeeds(),
        &["kept Deployment/web", "cannot be read without"],
    );
    let backend = "Service/web, Deployment/web, Secret/db";
    model.play(&format!(
        "[expect: {{present: [{backend}]}}, delete: Thing.$MODEL.test/users]"
    ));
    shell.report("down --yes", 0);
    model.play(&format!("[expect: {{absent: [{backend}, {DEFINITION}]}}]"));
}

#[test]
fn an_earlier_charms_crd_is_shielded_at_the_refresh() {
    let charm = charm(&[&config_map("a")]);
    charm.write_archive(
        "old.charm",
        &[
            ("metadata.yaml", "{name: app, summary: s, description: d}"),
            ("dispatch", "#!/bin/sh"),
        ],
    );
    let mut model = charm.model_with("juju-version: 3.6.26");
    model.play("[deploy: {charm: old.charm, trust: true}]");
    let mut labels = model.get("Namespace/$MODEL")["metadata"]["labels"].take();
    labels["app.juju.is/created-by"] = "app".into();
    theirs(
        &mut model,
        &with_metadata(CRD, &format!("labels: {labels}")),
        "lightkube",
    );
    create(&mut model, &thing("users"));
    model.play(
        "[refresh: {charm: .}, remove: {force: true}, expect: {absent: [ConfigMap/a]}, expect: {present: [Thing.$MODEL.test/users]}]",
    );
}

#[test]
fn blank_metadata_is_no_reason_for_an_idle_write() {
    let blank = "annotations: null, labels: {}";
    let workload = with_metadata(&deployment(), blank)
        .replace("{labels: {run", "{annotations: null, labels: {run");
    deployed(&charm(&[
        &workload,
        &with_metadata(SERVICE, blank),
        &with_metadata(SECRET, blank),
    ]))
    .play("[update-status, expect: {status: active, wrote: []}]");
}

#[test]
fn a_recreated_job_starts_only_once_its_old_pod_has_gone() {
    let job = with_metadata(
        &workload("Job", ""),
        "annotations: {kubecharm/recreate: 'true'}",
    );
    let charm = charm_of_steps(&[("wait: false", &[&job])]);
    let mut model = charm.model();
    model.play("[node: {image: first, pods: NeverReady, stop-after: 2s}, deploy: {trust: true}, sleep: 1s]");
    assert_eq!(model.list("Pod", "job-name=web").len(), 1);
    model.play("[config: {value: second}]");
    for pod in model.list("Pod", "job-name=web") {
        assert_eq!(pod["spec"]["containers"][0]["image"], "second");
    }
}

#[test]
fn a_pod_waits_for_its_account() {
    let charm = charm(&[&workload("Pod", "serviceAccountName: late")]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let mut run = shell.start_until("up", "Pod/web");
    create(
        &mut model,
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: late}}",
    );
    assert!(run.wait().unwrap().success());
}

/// Its one object is named after the option `value`.
fn of_its_own() -> Charm {
    charm(&[&config_map("shared"), &config_map("of-$VALUE")])
}

#[test]
fn what_a_pruned_run_creates_afterwards_is_pruned_by_the_next() {
    let charm = of_its_own();
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report("up --set value=a", 0);
    let late = model.get("ConfigMap/of-a");
    // So the next run finds it recorded and absent, as it would while the first run had yet to create it.
    model.play("[delete: ConfigMap/of-a]");
    shell.report("up --set value=b", 0);
    let metadata = json!({"name": "of-a", "labels": late["metadata"]["labels"]});
    let manager = format!("kubecharm/{}/app", model.name());
    model.apply(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
        &manager,
    );
    shell.report("up", 0);
    assert!(model.find("ConfigMap/of-a").is_none());
}

#[test]
fn a_run_after_two_that_raced_converges() {
    let charm = of_its_own();
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    for round in 0..crate::histories::number("KUBECHARM_HISTORIES", 2) * 4 {
        let runs = ["a", "b"].map(|value| {
            let mut up = shell.run(&format!("up --set value={value}{round}"));
            up.stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
        });
        for mut run in runs {
            run.wait().unwrap();
        }
        shell.report(&format!("up --set value=a{round}"), 0);
        let maps = model.list("ConfigMap", "");
        let ours = maps.iter().filter(|map| map["data"]["key"].is_string());
        let found: Vec<_> = ours
            .map(|map| json!([map["metadata"]["name"], map["data"]["key"]]))
            .collect();
        let value = format!("a{round}");
        assert_eq!(
            found,
            [
                json!([format!("of-{value}"), value]),
                json!(["shared", value])
            ]
        );
    }
}

const SCRATCH: &str = "volumes: [{name: data, emptyDir: {} }], containers: [{volumeMounts: [{name: data, mountPath: /data}], ";
const MOUNT_A_CLAIM: &str = "[patch: {object: Deployment/web, manager: kubectl-edit, json:
    [{op: replace, path: /spec/template/spec/volumes/0, value: {name: data, persistentVolumeClaim: {claimName: data}}}]}]";
const SET_A_PASSWORD: &str =
    "[patch: {object: Secret/db, merge: {stringData: {password: mine}}, manager: kubectl-patch}]";

fn mounts_the_claim(model: &Model) -> bool {
    model.get("Deployment/web")["spec"]["template"]["spec"]["volumes"][0]["emptyDir"].is_null()
}

#[test]
fn what_a_person_set_on_a_predecessors_object_is_not_the_predecessors() {
    let workload = deployment().replace("containers: [{", SCRATCH);
    let charm = charm(&[&workload, SECRET]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let by_juju = "labels: {app.juju.is/created-by: app}";
    let plain = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {run: web}},
        template: {metadata: {labels: {run: web}}, spec: {containers: [{name: main, image: old}]}}}}";
    for object in [&plain.replace("containers: [{", SCRATCH), SECRET] {
        theirs(&mut model, &with_metadata(object, by_juju), "lightkube");
    }
    model.play(MOUNT_A_CLAIM);
    model.play(SET_A_PASSWORD);
    shell
        .run("up")
        .fails_with("data.password (set by lightkube, kubectl-patch)");
    assert_eq!(model.get("Secret/db")["data"]["password"], "bWluZQ==");
    model.play("[delete: Secret/db]");
    shell.run("up").fails_with("Claim (set by kubectl-edit)");
    assert!(mounts_the_claim(&model));
}

#[test]
fn adopting_covers_only_the_refusal_that_was_shown() {
    let workload = deployment().replace("containers: [{", SCRATCH);
    let charm = charm(&[&workload]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report("up", 0);
    create(&mut model, CLAIM);
    model.play(MOUNT_A_CLAIM);
    theirs(&mut model, SECRET, "terraform");
    write_step(&charm, 0, &[&workload, SECRET]);
    shell.run("up").fails_with("Secret/db");
    shell
        .run("up --adopt")
        .fails_with("Claim (set by kubectl-edit)");
    assert!(mounts_the_claim(&model));
    shell.report("up --adopt", 0);
    assert!(!mounts_the_claim(&model));
}

#[test]
fn a_key_that_a_person_added_is_theirs_when_a_revision_comes_to_set_it() {
    let charm = charm(&[&SECRET.replace("password", "user")]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report("up", 0);
    model.play(SET_A_PASSWORD);
    write_step(
        &charm,
        0,
        &[&SECRET.replace("password", "user: u, password")],
    );
    shell
        .run("up")
        .fails_with("data.password (set by kubectl-patch)");
    assert_eq!(model.get("Secret/db")["data"]["password"], "bWluZQ==");
    shell.report("up --adopt", 0);
    // Now that the key is ours, an edit of it is drift.
    model.play(SET_A_PASSWORD);
    shell.report("up --set value=new", 0);
    assert_eq!(model.get("Secret/db")["data"]["password"], "bmV3");
}

#[test]
fn a_crd_whose_deletion_is_refused_takes_instances_again() {
    let mut model = deployed(&charm(&[CRD]));
    model.play("[fault: {effect: 403, method: DELETE, path: customresourcedefinitions}, remove, clear-faults]");
    let schema = &model.get(DEFINITION)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    assert_eq!(schema["required"], json!(null));
}
