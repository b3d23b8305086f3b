//! From any revision to any other, with hand edits between, the result is that of a fresh install.
//!
//! `KUBECHARM_REVISIONS` says how many steps to take for each kind, and `KUBECHARM_SEED` is the seed.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    fixtures::{self, CRD},
    harness::Model,
    histories::number,
    shell::Shell,
};

/// A kind's template has a `?` for each list of choices. The edits are another manager's merge patches.
struct Family {
    object: &'static str,
    template: String,
    choices: Vec<&'static [&'static str]>,
    edits: &'static [&'static str],
}

const POD: &str = "template: {metadata: {labels: {run: web} }, spec: {? containers: [{name: main, image: 'web:1', ?, ?, ?}]} }";
const POD_CHOICES: [&[&str]; 4] = [
    &[
        "",
        "serviceAccountName: default,",
        "volumes: [{name: v, emptyDir: {} }],",
        "volumes: [{name: v, secret: {secretName: s} }],",
    ],
    &[
        "env: [{name: A, value: a}]",
        "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name} } }]",
        "args: [a]",
    ],
    &[
        "ports: [{name: http, containerPort: 80}]",
        "ports: [{name: http, containerPort: 81}]",
        "workingDir: /a",
    ],
    &[
        "readinessProbe: {tcpSocket: {port: 80} }",
        "readinessProbe: {httpGet: {port: 80} }",
        "readinessProbe: {exec: {command: [a]} }",
    ],
];
const POD_EDITS: &[&str] = &[
    "{template: {spec: {containers: [{name: main, image: 'edited:1', ports: [{name: http, containerPort: 99}], readinessProbe: {grpc: {port: 1}}}]}}}",
    "{replicas: 2}",
];

fn workload(object: &'static str, version: &str, own: &'static [&'static str]) -> Family {
    let kind = object.split_once('/').unwrap().0;
    let (selector, pod, edits) = match kind {
        "Job" => (
            "",
            POD.replace("{? ", "{? restartPolicy: Never, "),
            &["{parallelism: 2}"][..],
        ),
        _ => (
            "selector: {matchLabels: {run: web} },",
            POD.to_owned(),
            POD_EDITS,
        ),
    };
    let mut choices = vec![own];
    choices.extend(POD_CHOICES);
    Family {
        object,
        template: format!(
            "{{apiVersion: {version}, kind: {kind}, metadata: {{name: web}}, spec: {{? {selector} {pod} }} }}"
        ),
        choices,
        edits,
    }
}

#[test]
fn a_deployment_converges() {
    let strategies = &[
        "replicas: 1,",
        "replicas: 1, strategy: {type: Recreate},",
        "replicas: 1, strategy: {rollingUpdate: {maxSurge: 2} },",
    ];
    workload("Deployment/web", "apps/v1", strategies).explore();
}

#[test]
fn a_stateful_set_converges() {
    let strategies = &[
        "replicas: 0,",
        "replicas: 0, updateStrategy: {type: OnDelete},",
        "replicas: 0, serviceName: other,",
    ];
    workload("StatefulSet/web", "apps/v1", strategies).explore();
}

#[test]
fn a_job_converges() {
    workload(
        "Job/web",
        "batch/v1",
        &["parallelism: 1,", "parallelism: 1, backoffLimit: 1,"],
    )
    .explore();
}

#[test]
fn a_service_converges() {
    Family {
        object: "Service/web",
        template: "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {run: web}, ?, ?, ports: [?]} }".into(),
        choices: vec![
            &["type: ClusterIP", "type: NodePort", "type: NodePort, externalTrafficPolicy: Local", "type: ClusterIP, clusterIP: None"],
            &["sessionAffinity: None", "sessionAffinity: ClientIP"],
            &["{name: http, port: 80}", "{name: http, port: 81}", "{name: dns, port: 80, protocol: UDP}, {name: http, port: 80}"],
        ],
        edits: &["{ports: [{name: http, port: 8080}]}", "{ports: [{name: http, port: 80, protocol: SCTP}]}", "{sessionAffinity: ClientIP}"],
    }
    .explore();
}

#[test]
fn a_definition_converges() {
    Family {
        object: "CustomResourceDefinition/things.$MODEL.test",
        template: CRD.replace("scope:", "? scope:").replace("plural: things", "plural: things, ?"),
        choices: vec![
            &["conversion: {strategy: None},", "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {name: web, namespace: a} } } },"],
            &["singular: thing", "shortNames: [th]"],
        ],
        edits: &["{conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: null, url: 'https://127.0.0.1:1'}}}}"],
    }
    .explore();
}

#[test]
fn a_custom_resource_converges() {
    let schema =
        "properties: {spec: {type: object, oneOf: [required: [a], required: [b]], properties: {
        a: {type: string}, b: {type: string}, size: {type: integer, default: 1} } } }";
    let crd = CRD.replace("x-kubernetes-preserve-unknown-fields: true", schema);
    Family {
        object: "Thing.$MODEL.test/web",
        template: format!("{crd}\n---\n{{apiVersion: $MODEL.test/v1, kind: Thing, metadata: {{name: web}}, spec: {{? ?}} }}"),
        choices: vec![&["a: x,", "b: x,"], &["", "size: 2"]],
        edits: &["{a: null, b: edited}", "{a: edited, b: null}"],
    }
    .explore();
}

impl Family {
    fn explore(self) {
        let mut rng = Rng::with_seed(number("KUBECHARM_SEED", 1));
        let charm = fixtures::charm(&[]);
        let mut model = charm.model();
        let fresh = model.sibling();
        let [shell, fresh_shell] = [&model, &fresh].map(|model| Shell::new(charm.path(), model));
        let mut is_edited = false;
        for _ in 0..number("KUBECHARM_REVISIONS", 5) {
            let mut template = self.template.clone();
            for choices in &self.choices {
                template = template.replacen('?', rng.choice(*choices).unwrap(), 1);
            }
            println!("{template}");
            fixtures::write_step(&charm, 0, &[&template]);
            let mut output = shell.run("up").output().unwrap();
            if String::from_utf8_lossy(&output.stderr).contains("(set by kubectl)")
                && !output.status.success()
            {
                assert!(is_edited);
                output = shell.run("up --adopt").output().unwrap();
            }
            if !output.status.success() {
                let errors = String::from_utf8_lossy(&output.stderr);
                assert!(
                    errors.contains("error: ") && errors.contains(" is immutable;"),
                    "{errors}"
                );
                shell.report("down --yes", 0);
                continue;
            }
            fresh_shell.report("up", 0);
            let mut found = self.spec_in(&model);
            let expected = self.spec_in(&fresh);
            drop_harmless_additions(&mut found, &expected);
            assert_eq!(found, expected);
            fresh_shell.report("down --yes", 0);
            assert_eq!(shell.writes_during(|| shell.report("up", 0)), [""; 0]);

            if rng.bool() {
                is_edited = true;
                let edit = rng.choice(self.edits).unwrap();
                model.play(&format!(
                    "[patch: {{object: {}, merge: {{spec: {edit}}}}}]",
                    self.object
                ));
            }
        }
    }

    /// Without what the server allocates or derives from the namespace.
    fn spec_in(&self, model: &Model) -> Value {
        let mut spec = model.get(self.object)["spec"].take();
        let is_headless = spec["clusterIP"] == "None";
        let fields = spec.as_object_mut().unwrap();
        fields.retain(|name, _| !matches!(name.as_str(), "clusterIP" | "clusterIPs" | "group"));
        fields.insert("headless".into(), is_headless.into());
        if self.object == "Job/web" {
            spec["selector"].take();
            spec["template"]["metadata"].take();
        }
        for port in spec
            .get_mut("ports")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            port["nodePort"] = json!(port["nodePort"].is_number());
        }
        spec
    }
}

/// The edits add a container's port, which is in nobody's way if the template has none.
fn drop_harmless_additions(found: &mut Value, expected: &Value) {
    let container = "/template/spec/containers/0";
    if let Some(Value::Object(fields)) = found.pointer_mut(container)
        && expected.pointer(container).unwrap()["ports"].is_null()
        && fields
            .get("ports")
            .is_some_and(|ports| ports[0]["containerPort"] == 99)
    {
        fields.shift_remove("ports");
    }
}
