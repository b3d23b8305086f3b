//! The example `data-science-cluster`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::{
    fixtures,
    harness::{Charm, Model, ROOT, block_on, start_control_plane},
    operator::{Operator, eventually},
    output::Run,
    shell::Shell,
};

const COMPLETE: [&str; 5] = ["True", "True", "False", "False", "True"];
const PROGRESSING: [&str; 5] = ["Unknown", "False", "True", "False", "Unknown"];
const ERROR: [&str; 5] = ["False", "False", "False", "True", "Unknown"];

const SHARED: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {a: b}}";
const OWN: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ app_name }} }, data: {a: b}}";
const WORKLOAD: &str =
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: {{ config.image or 'web' }} }]}}}}";

fn example() -> PathBuf {
    Path::new(ROOT).join("examples/data-science-cluster")
}

fn definition(group: &str, kind: &str) -> Value {
    fixtures::definition(group, kind, &["v1", "v1alpha1"])
}

struct Platform {
    operator: Operator,
    model: Model,
    /// The site's components are in its folder `site`.
    charm: Charm,
    domain: String,
}

impl Platform {
    /// A copy of the example whose API groups are the model's own, so that tests can share a cluster.
    fn start(files: &[(&str, &str)], options: &[&str]) -> Self {
        let charm = Charm::copy_of(&example());
        let model = charm.model();
        let domain = format!("{}.test", model.name());
        for name in [
            "charm.yaml",
            "templates/crds.yaml.j2",
            "templates/cluster/namespaces.yaml.j2",
        ] {
            let text = fs::read_to_string(charm.path().join(name)).unwrap();
            let foreign = ["opendatahub.io", "kubeflow.org", "coreos.com"];
            charm.write(
                name,
                &foreign
                    .iter()
                    .fold(text, |text, foreign| text.replace(foreign, &domain)),
            );
        }
        files
            .iter()
            .for_each(|(name, text)| charm.write(&format!("site/{name}"), text));
        let own = model.render(charm.path(), &[]).into_values();
        let others = [
            ("kfdef.apps", "KfDef"),
            ("operators", "ClusterServiceVersion"),
        ];
        for object in own
            .filter(|object| object["kind"] == "CustomResourceDefinition")
            .chain(others.map(|(group, kind)| definition(&format!("{group}.{domain}"), kind)))
        {
            model.apply(&object, "site");
        }
        Self {
            operator: Self::operate(&model, charm.path(), options),
            model,
            charm,
            domain,
        }
    }

    fn operate(model: &Model, folder: &Path, options: &[&str]) -> Operator {
        let options = ["components-folder=site"].iter().chain(options);
        let arguments: Vec<_> = options.flat_map(|option| ["--set", *option]).collect();
        let operator = Operator::start(model, folder, &arguments);
        eventually("it is ready", || {
            operator.get("/readyz").contains("200 OK").then_some(())
        });
        operator
    }

    /// `$DSC` and `$DSCI` stand for the two kinds.
    #[track_caller]
    fn play(&mut self, steps: &str) {
        let steps = steps.replace(
            "$DSCI",
            &format!("DSCInitialization.dscinitialization.{}", self.domain),
        );
        self.model.play(&steps.replace("$DSC", &self.kind()));
    }

    fn kind(&self) -> String {
        format!("DataScienceCluster.datasciencecluster.{}", self.domain)
    }

    fn initialize(&self, name: &str, namespace: &str) {
        let (api_version, namespace) = (
            format!("dscinitialization.{}/v1", self.domain),
            namespace.replace("$MODEL", self.model.name()),
        );
        let object = json!({"apiVersion": api_version, "kind": "DSCInitialization", "metadata": {"name": name},
            "spec": {"applicationsNamespace": namespace}});
        self.model.apply(&object, "site");
    }

    /// The instance `$MODEL-NAME`, with these components managed.
    fn put(&self, name: &str, managed: &[&str]) {
        let mut components = json!({"kserve": {"managementState": "Removed"}});
        managed
            .iter()
            .for_each(|key| components[key] = json!({"managementState": "Managed"}));
        let object = json!({"apiVersion": format!("datasciencecluster.{}/v1", self.domain), "kind": "DataScienceCluster",
            "metadata": {"name": format!("{}-{name}", self.model.name())}, "spec": {"components": components}});
        self.model.apply(&object, "site");
    }

    #[track_caller]
    fn status_when(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        eventually("the status is as expected", || {
            let status = self.model.get(&format!("{}/$MODEL-{name}", self.kind()))["status"].take();
            if std::mem::replace(&mut last, status.clone()) != status {
                println!("{name}: {status}");
            }
            holds(&status).then_some(status)
        })
    }

    /// Waits for the summary's reason, and checks the rest of the summary.
    #[track_caller]
    fn summary(&self, name: &str, reason: &str, phase: &str, preset: [&str; 5]) -> Value {
        let status = self.status_when(name, |status| {
            condition(status, "Available")["reason"] == reason
        });
        let types = [
            "ReconcileComplete",
            "Available",
            "Progressing",
            "Degraded",
            "Upgradeable",
        ];
        assert_eq!(
            types.map(|kind| condition(&status, kind)["status"].take()),
            preset
        );
        assert!(
            types
                .iter()
                .all(|kind| condition(&status, kind)["reason"] == reason)
        );
        assert_eq!(status["phase"], phase);
        status
    }

    #[track_caller]
    fn ready(&self, name: &str, installed: &[&str]) -> Value {
        self.status_when(name, |status| {
            let entries = status["installedComponents"]
                .as_object()
                .into_iter()
                .flatten();
            let mut names: Vec<_> = entries
                .filter(|(_, is)| **is == true)
                .map(|(name, _)| name.as_str())
                .collect();
            names.sort_unstable();
            status["phase"] == "Ready" && names == installed
        });
        self.summary(name, "ReconcileCompleted", "Ready", COMPLETE)
    }

    /// Waits for an event, and returns its message.
    #[track_caller]
    fn event(&self, name: &str, kind: &str, reason: &str) -> String {
        let name = format!("{}-{name}", self.model.name());
        let event = eventually(reason, || {
            let mut events = block_on(
                self.model
                    .cluster()
                    .in_namespace("default")
                    .list("Event", ""),
            )
            .unwrap()
            .into_iter();
            events
                .find(|event| event["involvedObject"]["name"] == *name && event["reason"] == reason)
        });
        assert_eq!(event["type"], kind);
        event["message"].as_str().unwrap().to_owned()
    }

    /// Everything that an uninstall is about, and its request.
    fn request_uninstall(&mut self) {
        self.play(
            "
            - apply: {apiVersion: kfdef.apps.$MODEL.test/v1, kind: KfDef, metadata: {name: old}}
            - apply: {apiVersion: operators.$MODEL.test/v1alpha1, kind: ClusterServiceVersion, metadata: {name: other}}
            - apply:
                apiVersion: operators.$MODEL.test/v1alpha1
                kind: ClusterServiceVersion
                metadata: {name: ours}
                spec: {customresourcedefinitions: {owned: [{kind: Other}, {kind: DataScienceCluster}]}}
            - apply: {apiVersion: v1, kind: Namespace, metadata: {name: $MODEL-used, labels: {$MODEL.test/generated-namespace: 'true'}}}
            - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: work, namespace: $MODEL-used}}
            - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: go, labels: {api.openshift.com/addon-managed-odh-delete: 'true'}}}
            ",
        );
    }
}

fn condition(status: &Value, kind: &str) -> Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions
        .find(|condition| condition["type"] == kind)
        .cloned()
        .unwrap_or_default()
}

fn says(status: &Value, kind: &str, text: &str) -> bool {
    condition(status, kind)["message"]
        .as_str()
        .is_some_and(|message| message.contains(text))
}

#[test]
fn the_oldest_instance_works_once_there_is_exactly_one_initialization() {
    let mut platform = Platform::start(&[("ray/own.yaml", OWN), ("dashboard/own.yaml", OWN)], &[]);
    platform.play("[fault: {effect: 403, path: dscinitializations}]");
    platform.put("old", &["ray"]);
    platform.event("old", "Warning", "DSCInitializationReconcileError");
    platform.play("[clear-faults]");
    platform.status_when("old", |status| {
        says(status, "Available", "there is no DSCInitialization")
    });
    platform.summary("old", "ReconcileFailed", "Error", PROGRESSING);
    platform.initialize("one", "$MODEL");
    platform.ready("old", &["ray"]);
    platform.event("old", "Normal", "DataScienceClusterCreationSuccessful");

    platform.put("duplicate", &["dashboard"]);
    platform.summary("duplicate", "DuplicateDataScienceCluster", "Error", ERROR);
    platform.event("duplicate", "Warning", "DuplicateDataScienceCluster");
    platform.play("[delete: $DSC/$MODEL-duplicate, expect: {absent: [$DSC/$MODEL-duplicate, ConfigMap/dashboard]}]");
    platform.ready("old", &["ray"]);

    platform.initialize("two", "$MODEL");
    let status = platform.summary("old", "DuplicateDSCInitialization", "Error", ERROR);
    assert_eq!(condition(&status, "rayReady")["status"], "True");
    platform.play("[delete: $DSCI/two, expect: {present: [ConfigMap/ray]}]");
    platform.ready("old", &["ray"]);

    platform.put("heir", &["dashboard"]);
    platform.play("[delete: $DSC/$MODEL-old]");
    platform.ready("heir", &["dashboard"]);
    platform.play("[expect: {absent: [ConfigMap/ray], present: [ConfigMap/dashboard]}]");
}

#[test]
fn ready_means_healthy_and_nothing_flaps_over_a_restart() {
    let mut platform = Platform::start(
        &[
            ("dashboard/web.yaml", WORKLOAD),
            ("model-mesh/own.yaml", OWN),
        ],
        &[],
    );
    platform.play("[node: {image: web, pods: NeverReady}]");
    platform.initialize("one", "$MODEL");
    platform.put("a", &["dashboard", "modelmeshserving"]);
    platform.status_when("a", |status| {
        condition(status, "model-meshReady")["status"] == "True"
            && says(status, "dashboardReady", "Deployment")
    });
    let status = platform.summary("a", "ReconcileInit", "Progressing", PROGRESSING);
    assert_eq!(status["installedComponents"]["dashboard"], false);
    platform.play("[node: {image: web, pods: Ready}]");
    platform.ready("a", &["dashboard", "model-mesh"]);

    platform.operator.settle();
    assert!(platform.operator.terminate().success());
    platform.play("[patch: {object: ConfigMap/model-mesh, merge: {data: {a: vandalised}}}]");
    platform.operator = Platform::operate(&platform.model, platform.charm.path(), &[]);
    platform.play("[expect: {objects: {ConfigMap/model-mesh: {data: {a: b}}}, within: 60s}]");
    platform.operator.settle();
    platform.play("[delete: ConfigMap/model-mesh, expect: {present: [ConfigMap/model-mesh]}]");
    let writes = platform.operator.writes();
    assert!(
        !writes
            .iter()
            .any(|write| write.contains("datascienceclusters")),
        "{writes:?}"
    );

    platform.play("[node: {image: web, pods: CrashLoopBackOff}]");
    let status = platform.summary("a", "ReconcileCompletedWithComponentErrors", "Error", ERROR);
    assert!(
        says(&status, "dashboardReady", "CrashLoopBackOff"),
        "{status}"
    );
}

#[test]
fn a_failed_component_shows_as_degraded_holds_up_no_other_and_is_retried() {
    let mut platform = Platform::start(
        &[("dashboard/own.yaml", "{% if %}"), ("ray/own.yaml", OWN)],
        &[],
    );
    platform.initialize("one", "$MODEL");
    platform.put("a", &["dashboard", "codeflare", "ray"]);
    platform.status_when("a", |status| {
        says(status, "dashboardReady", "own.yaml:1")
            && says(status, "codeflareReady", "no folder supplies it")
            && status["installedComponents"]["ray"] == true
    });
    let status = platform.summary("a", "ReconcileCompletedWithComponentErrors", "Error", ERROR);
    assert_eq!(
        condition(&status, "codeflareReady")["reason"],
        "ReconcileFailed"
    );
    assert!(
        platform
            .event("a", "Warning", "DataScienceClusterReconcileError")
            .contains(": ")
    );
    platform.event("a", "Normal", "DataScienceClusterComponentFailures");

    // No watch tells of a file.
    platform.charm.write("site/dashboard/own.yaml", OWN);
    platform.put("a", &["dashboard", "ray"]);
    let status = platform.ready("a", &["dashboard", "ray"]);
    assert_eq!(condition(&status, "codeflareReady"), Value::Null);

    platform.play("[fault: {effect: 403, method: DELETE, path: configmaps/ray}]");
    platform.put("a", &["dashboard"]);
    let status = platform.status_when("a", |status| says(status, "rayReady", "removal failed"));
    assert_eq!(
        (&status["phase"], &status["installedComponents"]["ray"]),
        (&json!("Error"), &json!(true))
    );
}

#[test]
fn removal_spares_what_others_need_and_works_without_an_initialization() {
    let mut platform = Platform::start(
        &[
            ("dashboard/own.yaml", OWN),
            ("dashboard/shared.yaml", SHARED),
            ("ray/shared.yaml", SHARED),
        ],
        &["removal-policy=delete-all"],
    );
    let (name, domain) = (platform.model.name().to_owned(), platform.domain.clone());
    let more = [
        definition(&domain, "OdhDashboardConfig"),
        definition(&domain, "Unused"),
        json!({"apiVersion": format!("{domain}/v1"), "kind": "OdhDashboardConfig", "metadata": {"name": "c"}, "spec": {"a": "b"}}),
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("{name}-apps")}}),
    ];
    platform.charm.write(
        "site/dashboard/more.yaml",
        &more.map(|object| object.to_string()).join("\n---\n"),
    );
    platform.initialize("one", "$MODEL-apps");
    platform.put("a", &["dashboard", "ray"]);
    platform.ready("a", &["dashboard", "ray"]);
    platform.play(
        "
        - expect:
            objects:
              ConfigMap/$MODEL-apps/shared: {metadata: {labels: {app.opendatahub.io/dashboard: 'true', app.opendatahub.io/ray: 'true'}}}
        - patch: {object: OdhDashboardConfig.$MODEL.test/$MODEL-apps/c, merge: {spec: {a: mine}}}
        - delete: ConfigMap/$MODEL-apps/dashboard
        - expect: {present: [ConfigMap/$MODEL-apps/dashboard]}
        - expect: {objects: {OdhDashboardConfig.$MODEL.test/$MODEL-apps/c: {spec: {a: mine}}}}
        ",
    );
    platform.put("a", &["ray"]);
    assert_eq!(
        condition(&platform.ready("a", &["ray"]), "dashboardReady"),
        Value::Null
    );
    platform.play(
        "
        - expect:
            absent: [ConfigMap/$MODEL-apps/dashboard]
            same-uid: [ConfigMap/$MODEL-apps/shared]
            present: [CustomResourceDefinition/unuseds.$MODEL.test, Namespace/$MODEL-apps]
        - delete: $DSCI/one
        ",
    );
    platform.summary("a", "ReconcileFailed", "Error", PROGRESSING);
    platform.play(
        "
        - delete: $DSC/$MODEL-a
        - expect: {absent: [$DSC/$MODEL-a, ConfigMap/$MODEL-apps/shared], present: [Namespace/$MODEL-apps], within: 60s}
        ",
    );
}

#[test]
fn a_component_takes_over_nothing_that_it_would_delete() {
    let mut platform = Platform::start(
        &[("ray/own.yaml", OWN), ("dashboard/shared.yaml", SHARED)],
        &[],
    );
    let independent = Charm::of_templates(&[("own.yaml", OWN)]);
    Shell::new(independent.path(), &platform.model)
        .run("up --app ray")
        .succeeds();
    platform.play(
        "[apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {a: mine}}]",
    );
    platform.initialize("one", "$MODEL");
    platform.put("a", &["ray", "dashboard"]);
    platform.status_when("a", |status| {
        says(status, "rayReady", "is installed already")
            && says(status, "dashboardReady", "belongs to no component")
    });
    platform.put("a", &[]);
    platform.ready("a", &[]);
    platform.play(
        "[expect: {present: [ConfigMap/ray, Secret/kubecharm.ray], objects: {ConfigMap/shared: {data: {a: mine}}}}]",
    );
}

#[test]
fn no_mistake_about_the_applications_namespace_deletes_what_is_in_it() {
    let mut platform = Platform::start(&[("ray/own.yaml", OWN)], &["removal-policy=delete-all"]);
    platform.initialize("one", "$MODEL-apps");
    platform.put("a", &["ray"]);
    platform.ready("a", &["ray"]);
    platform.play(
        "
        - patch: {object: Namespace/$MODEL-apps, merge: {metadata: {annotations: {$MODEL.test/generated-for: null}}}}
        - fault: {effect: 422, method: PATCH, path: namespaces/$MODEL-refused}
        ",
    );
    platform.operator.settle();
    platform.initialize("one", "$MODEL-refused");
    platform.summary("a", "ReconcileFailed", "Error", ERROR);
    platform.operator.settle();
    assert_eq!(
        platform
            .operator
            .writes()
            .into_iter()
            .find(|write| write.starts_with("DELETE")),
        None
    );
}

#[test]
fn an_uninstall_waits_for_the_instance_keeps_data_and_ends_with_the_operator() {
    let mut platform = Platform::start(&[("ray/own.yaml", OWN)], &["allow-uninstall=true"]);
    platform.initialize("one", "$MODEL-apps");
    platform.put("a", &["ray"]);
    platform.ready("a", &["ray"]);
    platform.request_uninstall();
    platform.operator.settle();
    platform.play(
        "
        - expect: {present: [$DSCI/one, KfDef.kfdef.apps.$MODEL.test/old]}
        - delete: $DSC/$MODEL-a
        - expect: {absent: [$DSCI/one, KfDef.kfdef.apps.$MODEL.test/old, Namespace/$MODEL-apps], within: 60s}
        - expect: {present: [ClusterServiceVersion.operators.$MODEL.test/ours]}
        - expect: {absent: [ClusterServiceVersion.operators.$MODEL.test/ours], within: 60s}
        - expect: {present: [ClusterServiceVersion.operators.$MODEL.test/other, ConfigMap/$MODEL-used/work]}
        ",
    );
    assert_eq!(
        platform
            .operator
            .log()
            .lines()
            .find(|line| line.contains("WARN ConfigMap")),
        None
    );
}

#[test]
fn an_uninstall_is_an_opt_in_and_obeys_the_removal_policy() {
    let mut platform = Platform::start(&[], &[]);
    platform.initialize("one", "$MODEL");
    platform.request_uninstall();
    let untouched = "[expect: {present: [$DSCI/one, KfDef.kfdef.apps.$MODEL.test/old, ConfigMap/$MODEL-used/work]}]";
    platform.play("[sleep: 1s]");
    platform.play(untouched);
    let restart = |platform: &mut Platform, policy| {
        assert!(platform.operator.terminate().success());
        platform.operator = Platform::operate(
            &platform.model,
            platform.charm.path(),
            &["allow-uninstall=true", policy],
        );
    };
    restart(&mut platform, "removal-policy=keep-all");
    platform.operator.settle();
    platform.play(untouched);
    restart(&mut platform, "removal-policy=delete-all");
    platform.play("[expect: {absent: [$DSCI/one, Namespace/$MODEL-used], within: 60s}]");
}

#[test]
fn the_shipped_components_come_and_go() {
    let charm = Charm::copy_of(&example());
    let mut model = charm.model_on(start_control_plane(false), "");
    model.play("[deploy: {trust: true}, expect: {status: active}]");
    let operator = Platform::operate(
        &model,
        &example(),
        &["component-config=workbenches: {image: 'site/notebooks:2'}"],
    );
    let mut platform = Platform {
        operator,
        model,
        charm,
        domain: "opendatahub.io".into(),
    };
    platform.initialize("one", "opendatahub");
    platform.put("a", &["workbenches", "trainingoperator"]);
    platform.ready("a", &["training-operator", "workbenches"]);
    platform.play(
        "
        - expect:
            present: [Deployment/opendatahub/training-operator]
            objects:
              Deployment/opendatahub/workbenches-workload: {spec: {template: {spec: {containers: [{image: 'site/notebooks:2'}]}}}}
        - delete: $DSC/$MODEL-a
        - expect:
            absent: [$DSC/$MODEL-a, Deployment/opendatahub/training-operator, Deployment/opendatahub/workbenches-workload]
            present: [CustomResourceDefinition/notebooks.kubeflow.org, CustomResourceDefinition/tfjobs.kubeflow.org]
            within: 60s
        ",
    );
}
