//! The Seldon runtime example, with the rights that it deploys for itself.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    fixtures::{create, definition, workload},
    harness::{Charm, Model, ROOT, start_control_plane},
    operator::{Operator, eventually},
};

const RUNTIME: &str = "SeldonRuntime/seldon";
const SCHEDULER: &str = "StatefulSet/seldon-scheduler";
const CLAIM: &str = "PersistentVolumeClaim/state-seldon-scheduler-0";

const CONFIG: &str = "
- apply:
    apiVersion: mlops.seldon.io/v1alpha1
    kind: SeldonConfig
    metadata:
      name: default
      labels: {team: config, tier: config}
      annotations: {note: config, meta.helm.sh/release-name: x}
    spec:
      config:
        kafkaConfig: {bootstrap.servers: 'kafka:9092', topicPrefix: config}
        agentConfig: {rclone: {config_secrets: [common]}}
      components:
        - name: seldon-scheduler
          podSpec:
            serviceAccountName: seldon-scheduler
            containers: [{name: main, image: 'scheduler:1', ports: [{name: agent, containerPort: 9005}]}]
          volumeClaimTemplates: [{name: state, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1G}}}}]
        - name: seldon-envoy
          replicas: 2
          podSpec:
            containers: [{name: main, image: 'envoy:1', ports: [{name: http, containerPort: 9000}, {containerPort: 9003}]}]
        - {name: seldon-dataflow-engine, podSpec: {containers: [{name: main, image: 'dataflow:1'}]}}
        - {name: extra, podSpec: {containers: [{name: main, image: 'extra:1'}]}}
";

/// The controller and the config are in `home`, and the runtime is in `tenant`.
struct Seldon {
    operator: Operator,
    tenant: Model,
    home: Model,
    charm: Charm,
}

impl Seldon {
    /// The kinds' names are fixed and the controller serves every namespace, so it needs a cluster of its own.
    fn start() -> Self {
        let charm = Charm::copy_of(&Path::new(ROOT).join("examples/seldon-runtime"));
        let mut home = charm.model_on(start_control_plane(false), "");
        home.play("[deploy: {trust: true}, expect: {status: active}]");
        home.apply(
            &definition("mlops.seldon.io", "Server", &["v1alpha1"]),
            "seldon",
        );
        home.play("[apply: {apiVersion: mlops.seldon.io/v1alpha1, kind: Server, metadata: {name: elsewhere}}]");
        Self {
            operator: Self::operate(&home, &charm),
            tenant: home.sibling(),
            home,
            charm,
        }
    }

    fn operate(home: &Model, charm: &Charm) -> Operator {
        let token = home.token("seldon-runtime-workload");
        Operator::start_as(home, charm.path(), &token, &[])
    }

    fn start_ready() -> Self {
        let mut seldon = Self::start();
        seldon.home.play(CONFIG);
        seldon.put(json!({}));
        seldon.condition("Ready", "True", "");
        seldon
    }

    fn put(&self, mut spec: Value) {
        spec["seldonConfig"] = "default".into();
        let metadata = json!({
            "name": "seldon",
            "labels": {"team": "runtime", "app.kubernetes.io/name": "runtime"},
            "annotations": {"meta.helm.sh/release-namespace": "x", "kubectl.kubernetes.io/last-applied-configuration": "{}"},
        });
        let runtime = json!({"apiVersion": "mlops.seldon.io/v1alpha1", "kind": "SeldonRuntime", "metadata": metadata, "spec": spec});
        self.tenant.apply(&runtime, "tenant");
    }

    /// `path` starts within the list of components.
    fn edit_config(&mut self, path: &str, value: &str) {
        let change =
            json!({"op": "replace", "path": format!("/spec/components/{path}"), "value": value});
        self.home.play(&format!(
            "[patch: {{object: SeldonConfig/default, json: [{change}]}}]"
        ));
    }

    /// Waits for a condition about the runtime's current spec, and returns the whole status.
    #[track_caller]
    fn condition(&self, kind: &str, status: &str, message: &str) -> Value {
        eventually(&format!("{kind} is {status}, saying {message:?}"), || {
            let runtime = self.tenant.get(RUNTIME);
            let condition = runtime["status"]["conditions"]
                .as_array()?
                .iter()
                .find(|found| found["type"] == kind)?;
            let holds = runtime["status"]["observedGeneration"]
                == runtime["metadata"]["generation"]
                && condition["status"] == status
                && condition["message"]
                    .as_str()
                    .unwrap_or_default()
                    .contains(message);
            holds.then(|| runtime["status"].clone())
        })
    }

    #[track_caller]
    fn await_event(&self, kind: &str, reason: &str) {
        let is_it = |event: &Value| event["type"] == kind && event["reason"] == reason;
        eventually(reason, || {
            self.tenant.list("Event", "").into_iter().find(is_it)
        });
    }

    fn scheduler_image(&self) -> Value {
        self.tenant.get(SCHEDULER)["spec"]["template"]["spec"]["containers"][0]["image"].clone()
    }
}

fn condition_types(status: &Value) -> Vec<&str> {
    let mut types: Vec<_> = status["conditions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|condition| condition["type"].as_str().unwrap())
        .collect();
    types.sort_unstable();
    types
}

#[test]
fn a_runtime_gets_its_configs_components_as_overridden_and_outlives_its_servers() {
    let mut seldon = Seldon::start();
    seldon.put(
        json!({"config": {"kafkaConfig": {"bootstrap.servers": null, "topicPrefix": "runtime"},
        "agentConfig": {"rclone": {"config_secrets": ["own"]}}}}),
    );
    seldon.condition("Ready", "False", "there is no SeldonConfig default");
    seldon.await_event("Warning", "SeldonRuntimeNotReady");
    seldon.home.play(CONFIG);
    let status = seldon.condition("Ready", "True", "");
    assert_eq!(
        condition_types(&status),
        [
            "DataflowEngineReady",
            "EnvoyReady",
            "Ready",
            "SchedulerReady"
        ]
    );
    seldon.await_event("Normal", "RuntimeReady");
    seldon.tenant.play(
        r#"
        - expect:
            present: [ServiceAccount/seldon-scheduler, Role/seldon-scheduler-role, ServiceAccount/seldon-server, RoleBinding/agent-rolebinding]
            objects:
              StatefulSet/seldon-scheduler:
                metadata: &inherited
                  labels: {app.kubernetes.io/name: seldon-scheduler, team: runtime, tier: config}
                  annotations:
                    note: config
                    meta.helm.sh/release-name: null
                    meta.helm.sh/release-namespace: null
                    kubectl.kubernetes.io/last-applied-configuration: null
                spec: {replicas: 1, serviceName: seldon-scheduler, podManagementPolicy: Parallel, template: {metadata: *inherited}}
              Deployment/seldon-envoy: {spec: {replicas: 2}}
              Service/seldon-mesh: {spec: {type: LoadBalancer, ports: [{name: data, port: 80, targetPort: 9000}]}}
              ConfigMap/seldon-agent: {data: {agent.yaml: "rclone:\n  config_secrets:\n  - own\n  - common"}}
              ConfigMap/seldon-kafka: {data: {kafka.json: '{"bootstrap.servers": "kafka:9092", "topicPrefix": "runtime"}'}}
        - patch: {object: StatefulSet/seldon-scheduler, merge: {metadata: {labels: {team: drifted}}}}
        - expect: {objects: {StatefulSet/seldon-scheduler: {metadata: {labels: {team: runtime}}}}}
        "#,
    );

    seldon.put(json!({"overrides": [
        {"name": "seldon-scheduler", "replicas": 0, "serviceType": "NodePort"},
        {"name": "seldon-envoy", "disable": true},
    ]}));
    seldon.tenant.play(
        "
        - expect:
            absent: [Deployment/seldon-envoy, Service/seldon-mesh]
            objects: {StatefulSet/seldon-scheduler: {spec: {replicas: 0}}, Service/seldon-scheduler: {spec: {type: NodePort}}}
            within: 60s
        ",
    );
    let status = seldon.condition("Ready", "True", "");
    assert_eq!(
        condition_types(&status),
        ["DataflowEngineReady", "Ready", "SchedulerReady"]
    );
    let idle = json!({"name": "seldon-scheduler", "selector": "app.kubernetes.io/name=seldon-scheduler", "replicas": 0});
    assert!(
        status["components"].as_array().unwrap().contains(&idle),
        "{status}"
    );

    let server =
        "apply: {apiVersion: mlops.seldon.io/v1alpha1, kind: Server, metadata: {name: triton}}";
    seldon
        .tenant
        .play(&format!("[{server}, delete: {RUNTIME}]"));
    seldon.operator.settle();
    seldon.tenant.play(&format!(
        "
        - expect: {{present: [{SCHEDULER}], objects: {{{RUNTIME}: {{metadata: {{finalizers: [seldon.runtime.finalizer]}}}}}}}}
        - delete: Server/triton
        - expect: {{absent: [{RUNTIME}], present: [{CLAIM}], within: 60s}}
        "
    ));
}

#[test]
fn defaults_in_claim_templates_cause_no_write_and_a_change_to_them_deletes_nothing() {
    let mut seldon = Seldon::start_ready();
    seldon.await_event("Normal", "RuntimeReady");
    seldon.operator.settle();
    let (set, claim) = (seldon.tenant.get(SCHEDULER), seldon.tenant.get(CLAIM));
    assert_eq!(
        set["spec"]["volumeClaimTemplates"][0]["spec"]["volumeMode"],
        "Filesystem"
    );
    let (writes, passes) = (
        seldon.operator.writes(),
        seldon.operator.metric("kubecharm_reconcile_total"),
    );
    seldon.tenant.play(&format!(
        "[patch: {{object: {SCHEDULER}, merge: {{metadata: {{labels: {{theirs: x}}}}}}}}]"
    ));
    eventually("it has looked", || {
        (seldon.operator.metric("kubecharm_reconcile_total") > passes).then_some(())
    });
    assert_eq!(seldon.operator.writes(), writes);

    assert!(seldon.operator.terminate().success());
    seldon.operator = Seldon::operate(&seldon.home, &seldon.charm);
    seldon.operator.settle();
    assert_eq!(seldon.operator.writes(), Vec::<String>::new());

    let size = "0/volumeClaimTemplates/0/spec/resources/requests/storage";
    seldon.edit_config(size, "2G");
    seldon.condition("SchedulerReady", "False", "immutable");
    seldon.condition("Ready", "False", "immutable");
    seldon.condition("EnvoyReady", "True", "");
    assert_eq!(
        seldon.tenant.get(SCHEDULER)["metadata"]["uid"],
        set["metadata"]["uid"]
    );
    seldon.edit_config(size, "1G");
    seldon.condition("Ready", "True", "");

    seldon.put(json!({"overrides": [{"name": "seldon-scheduler", "disable": true}]}));
    seldon.tenant.play(&format!(
        "[expect: {{absent: [{SCHEDULER}, Service/seldon-scheduler], within: 60s}}]"
    ));
    assert_eq!(seldon.tenant.get(CLAIM), claim);
}

#[test]
fn a_config_edit_arrives_unless_disabled_and_ready_waits_for_the_desired_pods() {
    let mut seldon = Seldon::start();
    seldon
        .tenant
        .play("[node: {image: 'scheduler:', pods: NeverReady}]");
    seldon.home.play(CONFIG);
    seldon.put(json!({}));
    seldon.condition("EnvoyReady", "True", "");
    seldon.condition("SchedulerReady", "False", "");
    seldon.condition("Ready", "False", "seldon-scheduler");
    let events = seldon.tenant.list("Event", "");
    assert!(
        events.iter().all(|event| event["reason"] != "RuntimeReady"),
        "{events:?}"
    );

    // Neither a component that is not ready nor a stranger's claim keeps a disabled one running.
    let volume = "{name: v, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1G}}}}}}";
    let job = workload("Job", "").replace(
        "restartPolicy: Never",
        &format!("restartPolicy: Never, volumes: [{volume}]"),
    );
    create(&mut seldon.tenant, &job);
    eventually("its claim is made", || {
        (seldon.tenant.list("PersistentVolumeClaim", "").len() == 2).then_some(())
    });
    let overrides = json!([{"name": "extra", "disable": true}]);
    seldon.put(json!({"overrides": overrides}));
    seldon
        .tenant
        .play("[expect: {absent: [Deployment/extra], within: 30s}, node: {image: 'scheduler:1', pods: Ready}]");
    seldon.condition("Ready", "True", "");

    // The old revision's pods are ready, which must not count.
    seldon
        .tenant
        .play("[node: {image: 'envoy:2', pods: NeverReady}]");
    seldon.edit_config("1/podSpec/containers/0/image", "envoy:2");
    seldon.condition("EnvoyReady", "False", "");
    seldon
        .tenant
        .play("[node: {image: 'envoy:2', pods: Ready}, node: {image: 'scheduler:', pods: Ready}]");

    seldon.put(json!({"overrides": overrides, "disableAutoUpdate": true}));
    seldon.condition("Ready", "True", "");
    seldon.edit_config("0/podSpec/containers/0/image", "scheduler:2");
    seldon.tenant.play(&format!(
        "[delete: {SCHEDULER}, expect: {{present: [{SCHEDULER}], within: 60s}}]"
    ));
    seldon.operator.settle();
    assert_eq!(seldon.scheduler_image(), "scheduler:1");
    seldon.put(json!({"overrides": overrides}));
    eventually("the edit arrives", || {
        (seldon.scheduler_image() == "scheduler:2").then_some(())
    });
}
