//! Small objects, and charms made of them. The same text serves in a template and in a scenario.
//!
//! Every charm has the options `enabled`, `value` and `removal-policy`; `$VALUE` prints the second.

use serde_json::{Value, json};

use crate::harness::{Charm, Model};

/// The releases whose source the simulation follows.
pub const JUJUS: [&str; 2] = ["3.6.26", "4.0.15"];

pub const CRD: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: things.$MODEL.test},
  spec: {group: $MODEL.test, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [{name: v1,
    served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}";
pub const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: $MODEL-extra}}";
pub const SERVICE: &str = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {run: web}, ports: [{port: 443}]}}";
pub const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";

/// The settings of a step that the option `enabled` turns off.
pub const OPTIONAL: &str = "when: config.enabled";

const OPTIONS: &str = "options:
  enabled: {type: boolean, default: true}
  value: {type: string, default: first}
  removal-policy: {type: string, default: keep-data}";

pub fn charm(objects: &[&str]) -> Charm {
    charm_of_steps(&[("", objects)])
}

/// From each step's settings and objects. The templates are `step0.yaml` and so on.
pub fn charm_of_steps(steps: &[(&str, &[&str])]) -> Charm {
    let charm = Charm::new(&[("config.yaml", OPTIONS)]);
    let mut spec =
        "name: app\nsummary: s\ndescription: d\nautoescape: false\nprevious-managers: [predecessor]\nsteps:\n"
            .to_owned();
    for (at, (settings, objects)) in steps.iter().enumerate() {
        spec += &format!("- {{name: step{at}, templates: [step{at}.yaml], {settings}}}\n");
        write_step(&charm, at, objects);
    }
    charm.write("charm.yaml", &spec);
    charm
}

pub fn write_step(charm: &Charm, at: usize, objects: &[&str]) {
    let text = objects
        .join("\n---\n")
        .replace("$MODEL", "{{ namespace }}")
        .replace("$VALUE", "{{ config.value }}");
    charm.write(&format!("templates/step{at}.yaml"), &text);
}

/// A model in which the charm is active.
#[track_caller]
pub fn deployed(charm: &Charm) -> Model {
    deployed_with(charm, "")
}

#[track_caller]
pub fn deployed_with(charm: &Charm, settings: &str) -> Model {
    let mut model = charm.model_with(settings);
    model.play("[deploy: {trust: true}, expect: {status: active}]");
    model
}

/// Applies an object as a user would.
#[track_caller]
pub fn create(model: &mut Model, object: &str) {
    model.play(&format!("[apply: {object}]"));
}

pub fn config_map(name: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{key: '$VALUE'}}}}"
    )
}

pub fn thing(name: &str) -> String {
    format!("{{apiVersion: $MODEL.test/v1, kind: Thing, metadata: {{name: {name}}}}}")
}

pub fn deployment() -> String {
    workload("Deployment", "")
}

/// A workload named `web`, whose image is the option `value`. `spec` adds to its spec.
pub fn workload(kind: &str, spec: &str) -> String {
    let containers =
        "containers: [{name: main, image: '$VALUE', readinessProbe: {tcpSocket: {port: 80}}}]";
    let template =
        format!("template: {{metadata: {{labels: {{run: web}}}}, spec: {{{containers}}}}}");
    let (version, own) = match kind {
        "Pod" => ("v1", containers.to_owned()),
        "Job" => (
            "batch/v1",
            format!("template: {{spec: {{restartPolicy: Never, {containers}}}}}"),
        ),
        "ReplicationController" => ("v1", template),
        _ => (
            "apps/v1",
            format!("selector: {{matchLabels: {{run: web}}}}, {template}"),
        ),
    };
    format!(
        "{{apiVersion: {version}, kind: {kind}, metadata: {{name: web}}, spec: {{{own}, {spec}}}}}"
    )
}

/// Sends the creation of the model's `resource` to the Service `web`, and refuses it if that fails.
pub fn webhook(group: &str, resource: &str) -> String {
    format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: $MODEL}},
  webhooks: [{{name: check.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Fail,
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: $MODEL}}}},
    clientConfig: {{caBundle: Cg==, service: {{name: web, namespace: $MODEL}}}},
    rules: [{{apiGroups: ['{group}'], apiVersions: [v1], operations: [CREATE], resources: [{resource}]}}]}}]}}"
    )
}

/// The object with more in its metadata.
pub fn with_metadata(object: &str, metadata: &str) -> String {
    object.replacen("metadata: {", &format!("metadata: {{{metadata}, "), 1)
}

/// The object, to be garbage-collected with `owner`.
pub fn owned_by(object: &str, owner: &Value) -> String {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    let reference =
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid});
    with_metadata(object, &format!("ownerReferences: [{reference}]"))
}

/// The CRD of someone else's kind, which takes anything.
pub fn definition(group: &str, kind: &str, versions: &[&str]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": schema});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": versions.iter().map(version).collect::<Value>()},
    })
}

/// Maps within maps.
pub fn nested(levels: usize) -> Value {
    (0..levels).fold(json!("core"), |inner, _| Value::from_iter([("a", inner)]))
}
