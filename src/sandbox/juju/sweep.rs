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

impl Model {
    /// A user's cluster gets no admission policy of ours, and seldom serves that kind anyway.
    fn is_swept(&self) -> bool {
        self.settings.juju_version.sweeps() && !self.control_plane.is_users()
    }

    /// Returns once the application's writes are being labelled.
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
            self.name()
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

    pub(super) async fn sweep(&self, app: &str) -> Result<()> {
        if !self.is_swept() {
            return Ok(());
        }
        let selector = self
            .labels(app)
            .map(|(key, value)| format!("{key}={value}"))
            .join(",");
        for (kind, _) in SWEPT {
            for object in self.cluster.list(kind, &selector).await? {
                let name = object["metadata"]["name"].as_str().unwrap_or_default();
                let jujus_pattern =
                    name.starts_with(&format!("{app}-")) && name.ends_with("-secret");
                if kind != "Secret" || jujus_pattern {
                    self.cluster
                        .delete(&format!("{kind}/{name}").parse()?)
                        .await?;
                }
            }
        }
        for object in self.policy(app) {
            self.cluster
                .remove(&self.cluster.path_of(&object).await?)
                .await?;
        }
        Ok(())
    }

    fn labels<'a>(&'a self, app: &'a str) -> [(&'static str, &'a str); 4] {
        [
            (CREATED_BY, app),
            (MANAGED_BY, "juju"),
            ("model.juju.is/name", self.name()),
            ("model.juju.is/id", self.uuid()),
        ]
    }

    fn policy(&self, app: &str) -> [Value; 2] {
        let labels = self.labels(app);
        let all = labels
            .map(|(key, value)| format!("'{key}': '{value}'"))
            .join(", ");
        let each = labels.map(|(key, value)| {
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
            each.join(", ")
        );

        let resources: Vec<_> = SWEPT
            .iter()
            .map(|(_, plural)| *plural)
            .chain(["pods"])
            .collect();
        let by_app = format!("request.userInfo.username == '{}'", self.user_name(app));
        let policy = json!({
            "failurePolicy": "Ignore",
            "reinvocationPolicy": "Never",
            "matchConstraints": {
                // Cluster-scoped objects pass any namespace selector.
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name()}},
                "resourceRules": [{
                    "apiGroups": ["", "apps", "networking.k8s.io", "rbac.authorization.k8s.io",
                                  "admissionregistration.k8s.io", "apiextensions.k8s.io"],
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
            ("PolicyBinding", json!({"policyName": name})),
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
