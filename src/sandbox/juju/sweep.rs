//! Juju's habit, from 3.6.11, of labelling what a charm writes and deleting it with the application.
//!
//! Juju labels from a webhook. No webhook can run here, so an admission policy does the same.

use anyhow::{Result, ensure};
use http::{Request, header::CONTENT_TYPE};
use serde_json::{Value, json};

use super::Model;
use crate::sandbox::poll::{PATIENCE, until_ok};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const CREATED_BY: &str = "app.juju.is/created-by";
const APP_NAME: &str = "app.kubernetes.io/name";
const OPT_OUT: &str = "model.juju.is/disable-webhook";

/// Kinds, and their plurals.
const SWEPT: [(&str, &str); 15] = [
    ("StatefulSet", "statefulsets"),
    ("Deployment", "deployments"),
    ("DaemonSet", "daemonsets"),
    ("Service", "services"),
    ("ConfigMap", "configmaps"),
    ("Secret", "secrets"),
    ("Role", "roles"),
    ("RoleBinding", "rolebindings"),
    ("ServiceAccount", "serviceaccounts"),
    ("Ingress", "ingresses"),
    ("ClusterRole", "clusterroles"),
    ("ClusterRoleBinding", "clusterrolebindings"),
    (
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    ),
    (
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
    ),
    ("CustomResourceDefinition", "customresourcedefinitions"),
];

/// What `destroy-model` looks for outside the namespace.
const OF_THE_CLUSTER: [&str; 6] = [
    "ClusterRoleBinding",
    "ClusterRole",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
    "CustomResourceDefinition",
    "StorageClass",
];

impl Model {
    /// A user's cluster gets no admission policy of ours, and seldom serves that kind anyway.
    fn is_swept(&self) -> bool {
        self.settings.juju_version.sweeps() && !self.control_plane.is_users()
    }

    /// Installs the policy that labels the application's writes, if Juju sweeps, and waits until it works.
    pub(super) async fn start_labelling(&self, app: &str, token: &str) -> Result<()> {
        if !self.is_swept() {
            return Ok(());
        }
        for object in self.policy(app) {
            self.apply(&object, "juju").await?;
        }
        // Even an untrusted application may patch its own Service.
        let path = format!(
            "/api/v1/namespaces/{}/services/{app}?dryRun=All",
            self.namespace()
        );
        let client = self.control_plane.endpoint().client(Some(token))?;
        until_ok(PATIENCE, || async {
            let probe = Request::patch(&path).header(CONTENT_TYPE, "application/merge-patch+json");
            let service: Value = client.request(probe.body(b"{}".to_vec())?).await?;
            let labelled = service["metadata"]["labels"][CREATED_BY] == app;
            ensure!(
                labelled,
                "the policy that labels as Juju does is not in effect"
            );
            Ok(())
        })
        .await
    }

    /// Deletes what Juju has labelled as the application's, and then the policy, if this Juju sweeps.
    pub(super) async fn sweep(&self, app: &str) -> Result<()> {
        if !self.is_swept() {
            return Ok(());
        }
        self.delete_labelled(&selector(&self.labels(app))).await?;
        for object in self.policy(app) {
            self.cluster
                .remove(&self.cluster.path_of(&object).await?)
                .await?;
        }
        Ok(())
    }

    /// Deletes the objects of the swept kinds that match a selector, in the namespace or cluster-scoped.
    pub(super) async fn delete_labelled(&self, selector: &str) -> Result<()> {
        for (kind, _) in SWEPT {
            for object in self.cluster.list(kind, selector).await? {
                let name = object["metadata"]["name"].as_str().unwrap_or_default();
                self.cluster
                    .delete(&format!("{kind}/{name}").parse()?)
                    .await?;
            }
        }
        Ok(())
    }

    /// Deletes the model's cluster-scoped objects and its namespace, as `destroy-model` does at its end.
    pub(super) async fn sweep_model(&self) -> Result<()> {
        let mut labels = self.model_labels();
        labels.push(("model.juju.is/name", self.name()));
        for kind in OF_THE_CLUSTER {
            for object in self.cluster.list(kind, &selector(&labels)).await? {
                let metadata = &object["metadata"];
                let name = metadata["name"].as_str().unwrap_or_default();
                if kind == "CustomResourceDefinition" {
                    if metadata["labels"]["juju-resource-lifecycle"] == "persistent" {
                        continue;
                    }
                    let path =
                        format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
                    self.cluster.release_instances(&path).await?;
                }
                self.cluster
                    .delete(&format!("{kind}/{name}").parse()?)
                    .await?;
            }
        }
        self.cluster
            .delete(&format!("Namespace/{}", self.namespace()).parse()?)
            .await?;
        Ok(())
    }

    /// The labels by which Juju marks an object as this model's. An older model has none of these.
    pub(super) fn model_labels(&self) -> Vec<(&'static str, &str)> {
        if self.state.with(|state| state.quirks.older) == Some(true) {
            return Vec::new();
        }
        let id = match self.name() {
            "controller" => "controller.juju.is/id",
            _ => "model.juju.is/id",
        };
        vec![
            (MANAGED_BY, "juju"),
            ("model.juju.is/name", self.name()),
            (id, self.uuid()),
        ]
    }

    fn labels<'a>(&'a self, app: &'a str) -> Vec<(&'static str, &'a str)> {
        let mut labels = self.model_labels();
        labels.push((CREATED_BY, app));
        labels
    }

    fn policy(&self, app: &str) -> [Value; 2] {
        let labels = self.labels(app);
        let all: Vec<_> = labels
            .iter()
            .map(|(key, value)| format!("'{key}': '{value}'"))
            .collect();
        let all = all.join(", ");
        let each = labels.into_iter().map(|(key, value)| {
            let mut value = format!("'{value}'");
            if key == MANAGED_BY && !self.settings.juju_version.overwrites_managed_by() {
                value = format!("string(object.metadata.labels[?'{key}'].orValue({value}))");
            }
            let path = format!("/metadata/labels/{}", key.replace('/', "~1"));
            format!("JSONPatch{{op: 'add', path: '{path}', value: {value}}}")
        });
        let patch = format!(
            "has(object.metadata.labels) ? [{}] \
             : [JSONPatch{{op: 'add', path: '/metadata/labels', value: {{{all}}}}}]",
            each.collect::<Vec<_>>().join(", ")
        );

        // Kubernetes shows a webhook configuration to no webhook, so Juju never labels one.
        let resources: Vec<_> = SWEPT
            .iter()
            .map(|(_, plural)| *plural)
            .filter(|plural| !plural.ends_with("webhookconfigurations"))
            .chain(["pods"])
            .collect();
        // It acts for every account that has the application's name as a label, a workload's too.
        let by_app = format!(
            "request.userInfo.username == '{}' + params.metadata.name",
            self.user_name("")
        );
        let accounts = json!({
            "namespace": self.namespace(),
            "selector": {"matchLabels": {APP_NAME: app}},
            "parameterNotFoundAction": "Allow",
        });
        let policy = json!({
            "paramKind": {"apiVersion": "v1", "kind": "ServiceAccount"},
            "failurePolicy": "Ignore",
            "reinvocationPolicy": "Never",
            "matchConstraints": {
                // Cluster-scoped objects pass any namespace selector.
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace()}},
                "resourceRules": [{
                    "apiGroups": ["", "apps", "networking.k8s.io", "rbac.authorization.k8s.io",
                                  "apiextensions.k8s.io"],
                    "apiVersions": ["*"],
                    "operations": ["CREATE", "UPDATE"],
                    "resources": resources,
                }],
                "objectSelector": {"matchExpressions": [{"key": OPT_OUT, "operator": "DoesNotExist"}]},
            },
            "matchConditions": [{"name": "by-the-application", "expression": by_app}],
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        });
        let name = format!("juju.{}.{app}", self.name());
        [
            ("Policy", policy),
            (
                "PolicyBinding",
                json!({"policyName": name, "paramRef": accounts}),
            ),
        ]
        .map(|(kind, spec)| {
            json!({
                "apiVersion": "admissionregistration.k8s.io/v1beta1",
                "kind": format!("MutatingAdmission{kind}"),
                "metadata": {"name": name},
                "spec": spec,
            })
        })
    }
}

fn selector(labels: &[(&str, &str)]) -> String {
    let terms: Vec<_> = labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    terms.join(",")
}
