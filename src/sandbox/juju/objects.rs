//! The objects that Juju itself makes for an application. Trust decides the rules of its roles.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::Model;
use crate::sandbox::{
    pebble::Image,
    poll::{PATIENCE, until_ok},
};

const RBAC: &str = "rbac.authorization.k8s.io";

impl Model {
    /// Creates Juju's own objects for an application, and returns a token for its service account.
    pub(super) async fn create_own_objects(
        &self,
        app: &str,
        workloads: &[Image],
        trusted: bool,
    ) -> Result<String> {
        let objects = self.own_objects(app, workloads);
        try_join_all(objects.iter().map(|object| self.apply(object, "juju"))).await?;
        self.set_permissions(app, trusted).await?;
        self.token_of(app).await
    }

    /// A token of one of the model's service accounts.
    pub async fn token_of(&self, account: &str) -> Result<String> {
        let path = format!(
            "/api/v1/namespaces/{}/serviceaccounts/{account}/token",
            self.namespace()
        );
        let request = json!({"spec": {"expirationSeconds": 7 * 24 * 3600}});
        let issued = self.cluster.post(&path, &request).await?;
        Ok(issued["status"]["token"]
            .as_str()
            .context("no token was issued")?
            .into())
    }

    /// Deletes the StatefulSet, Services, Secret, account and RBAC objects that Juju made for an application.
    pub(super) async fn delete_own_objects(&self, app: &str) -> Result<()> {
        for object in self
            .own_objects(app, &[])
            .iter()
            .chain(&self.roles(app, false))
        {
            self.cluster
                .remove(&self.cluster.path_of(object).await?)
                .await?;
        }
        Ok(())
    }

    /// Gives the application's roles the rules of its trust, and waits until the authoriser has caught up.
    pub(super) async fn set_permissions(&self, app: &str, trusted: bool) -> Result<()> {
        for role in self.roles(app, trusted) {
            self.apply(&role, "juju").await?;
        }
        let namespace = self.namespace();
        for (verb, resource, namespace, allowed) in [
            ("list", "namespaces", "", true),
            ("list", "pods", namespace, true),
            ("create", "secrets", "", trusted),
            ("create", "secrets", namespace, trusted),
        ] {
            let review = json!({"spec": {
                "user": self.user_name(app),
                "resourceAttributes": {"verb": verb, "resource": resource, "namespace": namespace},
            }});
            let decided = until_ok(PATIENCE / 12, || async {
                let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
                let review = self.cluster.post(path, &review).await?;
                ensure!(
                    review["status"]["allowed"] == allowed,
                    "the roles are not in effect"
                );
                Ok(())
            });
            // The charm may have bound roles of its own to the account, so a lasting yes is fine.
            decided
                .await
                .or_else(|error| if allowed { Err(error) } else { Ok(()) })?;
        }
        Ok(())
    }

    /// Scales Juju's StatefulSet, ignoring errors: hooks must run while a scenario has the API server down.
    pub(super) async fn set_replicas(&self, app: &str, replicas: usize) {
        // Hooks run on this machine, so on a real node a unit's pod would only fail to pull its image.
        if self.control_plane.is_users() {
            return;
        }
        let path = format!(
            "/apis/apps/v1/namespaces/{}/statefulsets/{app}",
            self.namespace()
        );
        let _ = self
            .cluster
            .merge(&path, &json!({"spec": {"replicas": replicas}}))
            .await;
    }

    /// The user name under which the API server knows the application's service account.
    pub(super) fn user_name(&self, app: &str) -> String {
        format!("system:serviceaccount:{}:{app}", self.namespace())
    }

    fn own_objects(&self, app: &str, workloads: &[Image]) -> Vec<Value> {
        let selector = json!({"app.kubernetes.io/name": app});
        let endpoints = format!("{app}-endpoints");
        let binding = |kind: &str, name: &str| {
            let fields = json!({
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": app, "namespace": self.namespace()}],
            });
            object(app, &format!("{kind}Binding"), name, fields)
        };
        let mut containers = vec![json!({"name": "charm", "image": "charm-base"})];
        containers.extend(
            workloads
                .iter()
                .map(|image| json!({"name": image.name, "image": "workload"})),
        );
        let stateful_set = json!({"spec": {
            "replicas": 0,
            "serviceName": endpoints,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": selector},
            "template": {
                "metadata": {"labels": selector},
                "spec": {
                    "serviceAccountName": app,
                    "containers": containers,
                },
            },
        }});
        let placeholder = json!([{"name": "placeholder", "port": 65535}]);
        let service = json!({"spec": {"selector": selector, "ports": placeholder}});
        let headless = json!({"spec": {"selector": selector, "clusterIP": "None"}});
        vec![
            object(app, "ServiceAccount", app, json!({})),
            object(
                app,
                "Secret",
                &format!("{app}-application-config"),
                json!({}),
            ),
            object(app, "Service", app, service),
            object(app, "Service", &endpoints, headless),
            object(app, "StatefulSet", app, stateful_set),
            binding("Role", app),
            binding("ClusterRole", &format!("{}-{app}", self.name())),
        ]
    }

    fn roles(&self, app: &str, trusted: bool) -> [Value; 2] {
        let rule = |resources: &[&str], verbs: &[&str]| json!({"apiGroups": [""], "resources": resources, "verbs": verbs});
        let (namespaced, cluster_wide) = if trusted {
            let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
            (everything.clone(), everything)
        } else {
            let namespaces = rule(&["namespaces"], &["get", "list"]);
            let pods = rule(&["pods", "services"], &["get", "list", "patch"]);
            (
                json!([namespaces, pods, rule(&["pods/exec"], &["create"])]),
                json!([namespaces]),
            )
        };
        let cluster_role = format!("{}-{app}", self.name());
        [
            object(app, "Role", app, json!({"rules": namespaced})),
            object(
                app,
                "ClusterRole",
                &cluster_role,
                json!({"rules": cluster_wide}),
            ),
        ]
    }
}

fn object(app: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    fields["apiVersion"] = match kind {
        "StatefulSet" => "apps/v1".into(),
        _ if kind.contains("Role") => format!("{RBAC}/v1").into(),
        _ => "v1".into(),
    };
    fields["kind"] = kind.into();
    fields["metadata"] = json!({
        "name": name,
        "labels": {"app.kubernetes.io/name": app, "app.kubernetes.io/managed-by": "juju"},
    });
    fields
}
