//! Controller mode, with a small kind of our own.

use serde_json::{Value, json};

use crate::{
    fixtures::definition,
    harness::{Charm, Model, start_control_plane},
    operator::{Operator, eventually},
    output::Run,
};

const CRD: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: sites.$MODEL.test},
  spec: {group: $MODEL.test, scope: Namespaced, names: {kind: Site, plural: sites}, versions: [{name: v1, served: true,
    storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}";

const SPEC: &str = r#"
name: app
summary: s
description: d
steps: []
controllers:
  - name: $MODEL
    watch: {api-version: $MODEL.test/v1, kind: Site}
    children:
      - {api-version: v1, kind: ConfigMap}
      - {api-version: v1, kind: PersistentVolumeClaim}
      - {api-version: apps/v1, kind: Deployment}
    steps:
      - name: all
        lookups:
          theme: {api-version: v1, kind: ConfigMap, name: "'theme'", pin: parent.spec.pinned}
        checks:
          - {that: parent.spec.text != 'forbidden', reason: BadText, message: "'choose another text'"}
        templates: [children.j2]
    status: {template: status.j2}
    annotate:
      - {when: parent.spec.stamp, set: {stamped: parent.spec.stamp}}
    events:
      - {when: not problem, reason: Published, message: "'it is up'"}
    metrics:
      - {name: sites, help: Sites, type: gauge, labels: {namespace: parent.metadata.namespace}, value: 1}
      - {name: stamps_total, help: Stamps, type: counter, value: "'stamped' in annotated"}
    finalizer:
      name: example.com/guests
      steps:
        - name: guests
          lookups: {guests: {api-version: v1, kind: ConfigMap, selector: "{'guest-of': parent.metadata.name}"}}
          wait-for: not lookups.guests
"#;

const CHILDREN: &str = "
apiVersion: v1
kind: {{ parent.spec.kind or 'ConfigMap' }}
metadata: {name: {{ parent.metadata.name }}, namespace: {{ parent.spec.namespace or none }} }
data: {text: {{ parent.spec.text }}, colour: {{ lookups.theme.data.colour if lookups.theme else 'none' }} }
{% if parent.spec.image %}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ parent.metadata.name }} }
spec:
  replicas: 1
  selector: {matchLabels: {site: {{ parent.metadata.name }} }}
  template:
    metadata: {labels: {site: {{ parent.metadata.name }} }}
    spec: {containers: [{name: web, image: {{ parent.spec.image }}, ports: [{containerPort: 80}], resources: {} }]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ parent.metadata.name }} }
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{% endif %}
";

const STATUS: &str = "
children: {{ children | list | sort }}
length: {{ parent.spec.text | length }}
conditions:
  - type: Ready
    status: {{ 'False' if problem else 'True' }}
    reason: {{ problem.reason if problem else 'Up' }}
    message: {{ problem.message if problem else '' }}
";

struct Sites {
    operator: Operator,
    model: Model,
    charm: Charm,
}

impl Sites {
    fn start() -> Self {
        Self::start_with(Charm::model)
    }

    fn start_with(model: impl FnOnce(&Charm) -> Model) -> Self {
        let charm = Charm::new(&[
            ("templates/children.j2", CHILDREN),
            ("templates/status.j2", STATUS),
        ]);
        let mut model = model(&charm);
        charm.write("charm.yaml", &SPEC.replace("$MODEL", model.name()));
        // Before its CRD, as may happen in a cluster.
        let operator = Operator::start(&model, charm.path(), &[]);
        model.play(&format!("[apply: {CRD}]"));
        eventually("it is ready", || {
            operator.get("/readyz").contains("200 OK").then_some(())
        });
        Self {
            operator,
            model,
            charm,
        }
    }

    fn put(&self, name: &str, spec: Value) {
        let api_version = format!("{}.test/v1", self.model.name());
        self.model.apply(
            &json!({"apiVersion": api_version, "kind": "Site", "metadata": {"name": name}, "spec": spec}),
            "tenant",
        );
    }

    /// Waits for the reason of the site's last condition, and returns the condition.
    #[track_caller]
    fn condition(&self, name: &str, reason: &str) -> Value {
        eventually(&format!("{name} is {reason}"), || {
            let site = self.model.get(&format!("Site.$MODEL.test/{name}"));
            site["status"]["conditions"]
                .as_array()?
                .last()
                .filter(|condition| condition["reason"] == reason)
                .cloned()
        })
    }

    fn events(&self, name: &str) -> Vec<String> {
        let events = self.model.list("Event", "").into_iter();
        let own = events.filter(|event| {
            event["involvedObject"]["kind"] == "Site" && event["involvedObject"]["name"] == name
        });
        own.map(|event| {
            format!(
                "{} {}",
                event["type"].as_str().unwrap(),
                event["reason"].as_str().unwrap()
            )
        })
        .collect()
    }
}

#[test]
fn children_follow_their_parent_and_are_repaired_at_once() {
    let mut sites = Sites::start();
    let hostile = "a\"\nevil: {{ 1 }} # ', x: y";
    sites.put("a", json!({"text": hostile, "image": "web:1"}));
    sites.condition("a", "Up");
    let (site, child) = (
        sites.model.get("Site.$MODEL.test/a"),
        sites.model.get("ConfigMap/a"),
    );
    assert_eq!(child["data"], json!({"text": hostile, "colour": "none"}));
    assert_eq!(
        child["metadata"]["ownerReferences"][0]["uid"],
        site["metadata"]["uid"]
    );
    assert_eq!(
        site["status"]["children"],
        json!(["ConfigMap", "Deployment", "PersistentVolumeClaim"])
    );
    assert_eq!(site["metadata"]["generation"], 1);
    assert_eq!(sites.model.list("Secret", ""), Vec::<Value>::new());
    sites.model.play(
        "
        - patch: {object: ConfigMap/a, merge: {data: {colour: vandalised, theirs: kept}}}
        - expect: {objects: {ConfigMap/a: {data: {colour: none, theirs: kept}}}}
        - patch: {object: Deployment/a, json: [{op: remove, path: /spec/template/spec/containers/0/ports}]}
        - expect: {objects: {Deployment/a: {spec: {template: {spec: {containers: [{ports: [{containerPort: 80}]}]}}}}}}
        - delete: ConfigMap/a
        - expect: {objects: {ConfigMap/a: {data: {theirs: null}}}}
        - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: theme}, data: {colour: red}}
        - expect: {objects: {ConfigMap/a: {data: {colour: red}}}}
        ",
    );
}

#[test]
fn a_dropped_child_is_pruned_but_data_outlives_even_its_parent() {
    let mut sites = Sites::start();
    sites.put("a", json!({"text": "t", "image": "web:1"}));
    sites.condition("a", "Up");
    assert!(sites.model.get("PersistentVolumeClaim/a")["metadata"]["ownerReferences"].is_null());
    sites.put("a", json!({"text": "t"}));
    sites.model.play(
        "
        - expect: {absent: [Deployment/a], present: [PersistentVolumeClaim/a]}
        - delete: Site.$MODEL.test/a
        - expect: {absent: [Site.$MODEL.test/a, ConfigMap/a], present: [PersistentVolumeClaim/a], within: 90s}
        ",
    );
}

#[test]
fn nothing_is_written_while_idle_or_after_a_restart_and_drift_meanwhile_is_found() {
    let mut sites = Sites::start();
    sites.put("a", json!({"text": "t", "image": "web:1", "stamp": "s"}));
    sites.put("b", json!({"text": "t"}));
    for name in ["a", "b"] {
        sites.condition(name, "Up");
    }
    sites.operator.settle();
    assert_eq!(
        sites.model.get("Site.$MODEL.test/a")["metadata"]["annotations"],
        json!({"stamped": "s"})
    );
    assert_eq!(
        (
            sites.operator.metric("sites{"),
            sites.operator.metric("stamps_total")
        ),
        (Some(2.0), Some(1.0))
    );
    let (writes, passes) = (
        sites.operator.writes(),
        sites.operator.metric("kubecharm_reconcile_total"),
    );
    sites
        .model
        .play("[patch: {object: Deployment/a, merge: {metadata: {labels: {theirs: x}}}}]");
    eventually("it has looked", || {
        (sites.operator.metric("kubecharm_reconcile_total") > passes).then_some(())
    });
    assert_eq!(sites.operator.writes(), writes);

    assert!(sites.operator.terminate().success());
    sites
        .model
        .play("[patch: {object: ConfigMap/b, merge: {data: {text: vandalised}}}]");
    sites.operator = Operator::start(&sites.model, sites.charm.path(), &[]);
    eventually("it has seen both", || {
        (sites.operator.metric("sites{") == Some(2.0)).then_some(())
    });
    sites.operator.settle();
    let writes = sites.operator.writes();
    assert!(
        writes
            .iter()
            .all(|write| write.ends_with("/configmaps/b") || write.ends_with("/events")),
        "{writes:?}"
    );
    assert_eq!(sites.model.get("ConfigMap/b")["data"]["text"], "t");
    assert_eq!(sites.events("a"), ["Normal Published"]);
}

#[test]
fn a_bad_parent_is_told_why_and_gets_nothing_that_is_not_its_own() {
    let mut sites = Sites::start();
    sites.model.play(
        "[apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: taken}, data: {text: mine}}]",
    );
    let victim = sites.model.get("ConfigMap/taken");
    let cases = [
        (
            "taken",
            json!({"text": "t"}),
            "ReconcileFailed",
            "does not belong to Site/taken",
        ),
        (
            "escape",
            json!({"text": "t", "namespace": "default"}),
            "ReconcileFailed",
            "is outside the namespace",
        ),
        (
            "cluster",
            json!({"text": "t", "kind": "Namespace"}),
            "ReconcileFailed",
            "not among the controller's `children`",
        ),
        (
            "checked",
            json!({"text": "forbidden"}),
            "BadText",
            "choose another text",
        ),
        (
            "invalid",
            json!({"text": ["t"]}),
            "ReconcileFailed",
            "templates/children.j2",
        ),
        // This one breaks the status template too.
        (
            "empty",
            json!({}),
            "ReconcileFailed",
            "templates/children.j2:4",
        ),
    ];
    cases
        .iter()
        .for_each(|(name, spec, ..)| sites.put(name, spec.clone()));
    sites.put("good", json!({"text": "t"}));
    sites.condition("good", "Up");
    for (name, _, reason, message) in cases {
        let condition = sites.condition(name, reason);
        assert!(
            condition["status"] == "False"
                && condition["message"].as_str().unwrap().contains(message),
            "{condition}"
        );
        assert_eq!(
            eventually("it is warned", || sites.events(name).pop()),
            format!("Warning {reason}")
        );
    }
    assert_eq!(sites.model.get("ConfigMap/taken"), victim);
    sites.model.play(
        "[expect: {absent: [ConfigMap/default/escape, Namespace/cluster, ConfigMap/checked]}]",
    );
}

#[test]
fn a_fight_over_a_child_is_slowed_down_until_the_parent_changes() {
    let mut sites = Sites::start();
    sites.put("a", json!({"text": "t"}));
    sites.condition("a", "Up");
    let attack = "[patch: {object: ConfigMap/a, merge: {data: {text: theirs}}},
      expect: {objects: {ConfigMap/a: {data: {text: t}}}, within: 2s}]";
    let repairs = (0..100)
        .take_while(|_| sites.model.try_play(attack).is_ok())
        .count();
    assert!((30..100).contains(&repairs), "{repairs}");
    sites.put("a", json!({"text": "new"}));
    sites
        .model
        .play("[expect: {objects: {ConfigMap/a: {data: {text: new}}}}]");
}

#[test]
fn a_childs_pod_gives_its_reason() {
    let mut sites = Sites::start();
    sites
        .model
        .play("[node: {image: typo, pods: ImagePullBackOff}]");
    sites.put("a", json!({"text": "t", "image": "typo"}));
    assert!(
        sites.condition("a", "Unhealthy")["message"]
            .as_str()
            .unwrap()
            .contains("ImagePullBackOff")
    );
    assert!(!sites.operator.get("/metrics").contains("result=\"error\""));
    sites.put("a", json!({"text": "t", "image": "web:1"}));
    sites.condition("a", "Up");
}

#[test]
fn a_pinned_lookup_changes_only_with_the_parents_spec() {
    let mut sites = Sites::start();
    let theme = |colour| {
        format!(
            "apply: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: theme}}, data: {{colour: {colour}}}}}"
        )
    };
    let has = |name, colour| {
        format!("expect: {{objects: {{ConfigMap/{name}: {{data: {{colour: {colour}}}}}}}}}")
    };
    sites.model.play(&format!("[{}]", theme("red")));
    sites.put("pinned", json!({"text": "t", "pinned": true}));
    sites.put("free", json!({"text": "t"}));
    sites.model.play(&format!(
        "[{}, {}, {}]",
        has("pinned", "red"),
        theme("blue"),
        has("free", "blue")
    ));
    sites.model.play(&format!(
        "[delete: ConfigMap/pinned, {}]",
        has("pinned", "red")
    ));
    sites.put("pinned", json!({"text": "new", "pinned": true}));
    sites.model.play(&format!("[{}]", has("pinned", "blue")));
}

#[test]
fn nothing_is_applied_for_a_parent_whose_finalizer_waits() {
    let mut sites = Sites::start();
    sites.put("a", json!({"text": "t"}));
    sites.condition("a", "Up");
    sites.model.play(
        "
        - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: guest, labels: {guest-of: a}}}
        - sleep: 300ms
        - delete: Site.$MODEL.test/a
        - sleep: 300ms
        - delete: ConfigMap/a
        - sleep: 1s
        - expect: {absent: [ConfigMap/a], objects: {Site.$MODEL.test/a: {metadata: {finalizers: [example.com/guests]}}}}
        - delete: ConfigMap/guest
        - expect: {absent: [Site.$MODEL.test/a]}
        ",
    );
    assert!(sites.events("a").contains(&"Normal Finalizing".to_owned()));
    eventually("it is not counted any more", || {
        sites.operator.metric("sites{").is_none().then_some(())
    });
}

#[test]
fn only_the_holder_of_the_lease_writes_and_another_takes_over() {
    let mut sites = Sites::start();
    sites.put("a", json!({"text": "t"}));
    sites.condition("a", "Up");
    let start = || Operator::start(&sites.model, sites.charm.path(), &[]);
    let (second, third) = (start(), start());
    sites.put("b", json!({"text": "t"}));
    sites.condition("b", "Up");
    assert!(second.get("/healthz").contains("200 OK"));
    assert_eq!(
        (second.writes(), second.metric("kubecharm_leader")),
        (vec![], Some(0.0))
    );

    // One hands the lease over, and the next is killed holding it.
    assert!(sites.operator.terminate().success());
    let mut standing_by = vec![second, third];
    for name in ["c", "d"] {
        sites.put(name, json!({"text": "t"}));
        sites.condition(name, "Up");
        let before = standing_by.len();
        standing_by.retain(|operator| operator.metric("kubecharm_leader") == Some(0.0));
        assert_eq!(standing_by.len(), before - 1);
    }
}

#[test]
fn it_survives_a_restart_of_the_api_server() {
    let mut sites = Sites::start_with(|charm| charm.model_on(start_control_plane(false), ""));
    sites.put("a", json!({"text": "t"}));
    sites.condition("a", "Up");
    sites.model.play("[api-server: stop]");
    eventually("it stops leading", || {
        sites
            .operator
            .log()
            .contains("lost the lease")
            .then_some(())
    });
    sites.model.play(
        "[api-server: start, delete: ConfigMap/a, expect: {present: [ConfigMap/a], within: 60s}]",
    );
    sites.put("b", json!({"text": "t"}));
    sites.condition("b", "Up");
}

#[test]
fn a_controller_that_could_be_injected_into_is_refused() {
    let spec = SPEC
        .replace("$MODEL", "site")
        .replace("steps: []", "steps: []\nautoescape: false");
    let charm = Charm::new(&[
        ("charm.yaml", &spec),
        ("templates/children.j2", CHILDREN),
        ("templates/status.j2", STATUS),
    ]);
    charm
        .command()
        .arg("operate")
        .fails_with("cannot turn `autoescape` off");
}

#[test]
fn a_kind_that_comes_as_another_goes_is_noticed() {
    let mut sites = Sites::start_with(|charm| charm.model_on(start_control_plane(false), ""));
    let [old, new] = ["Old", "New"].map(|kind| definition("kinds.test", kind, &["v1"]));
    let spec = SPEC.replace("$MODEL", sites.model.name());
    let spec = spec.replace(
        "theme: {api-version: v1, kind: ConfigMap",
        "theme: {api-version: kinds.test/v1, kind: New",
    );
    sites.charm.write("charm.yaml", &spec);
    sites.model.apply(&old, "site");
    sites
        .model
        .play("[apply: {apiVersion: kinds.test/v1, kind: Old, metadata: {name: served}}]");
    assert!(sites.operator.terminate().success());
    sites.operator = Operator::start(&sites.model, sites.charm.path(), &[]);
    sites.put("a", json!({"text": "t"}));
    sites.condition("a", "Up");
    sites
        .model
        .play("[delete: CustomResourceDefinition/olds.kinds.test]");
    sites.model.apply(&new, "site");
    sites.model.play(
        "
        - apply: {apiVersion: kinds.test/v1, kind: New, metadata: {name: theme}, data: {colour: red}}
        - expect: {objects: {ConfigMap/a: {data: {colour: red}}}, within: 60s}
        ",
    );
}

#[test]
fn a_child_job_runs_once_although_it_asks_to_expire() {
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {ttlSecondsAfterFinished: 0,
      template: {spec: {restartPolicy: Never, containers: [{name: main, image: once}]} } } }";
    let charm = Charm::new(&[("templates/job.j2", job)]);
    let mut model = charm.model();
    let controller = "{name: $MODEL, watch: {api-version: $MODEL.test/v1, kind: Site},
      children: [{api-version: batch/v1, kind: Job}], steps: [{name: all, templates: [job.j2]}]}";
    let spec = format!(
        "{{name: app, summary: s, description: d, steps: [], controllers: [{controller}]}}"
    );
    charm.write("charm.yaml", &spec.replace("$MODEL", model.name()));
    model.play(&format!(
        "[apply: {CRD}, apply: {{apiVersion: $MODEL.test/v1, kind: Site, metadata: {{name: a}}}}]"
    ));
    let _operator = Operator::start(&model, charm.path(), &[]);
    model.play("[expect: {objects: {Job/once: {status: {succeeded: 1}}}, within: 60s}, sleep: 3s, expect: {same-uid: [Job/once]}]");
}
