//! What a controller does of its own accord, and how models differ.

use anyhow::Result;
use serde_json::json;

use super::{Model, state::Quirks};
use crate::sandbox::ObjectRef;

/// What Juju 3 takes for the remains of a pod-spec charm: kinds, and what follows the application's name.
const OLD_OBJECTS: [(&str, &str); 9] = [
    ("StatefulSet", "-operator"),
    ("Deployment", "-operator"),
    ("Service", "-operator"),
    ("ConfigMap", "-operator-config"),
    ("ConfigMap", "-configurations-config"),
    ("Secret", "-juju-operator-secret"),
    ("ServiceAccount", "-operator"),
    ("Role", "-operator"),
    ("RoleBinding", "-operator"),
];
/// The kinds among those that Juju fails to delete, so that it starts over for ever.
const UNDELETED: [&str; 3] = ["ServiceAccount", "Role", "RoleBinding"];

impl Model {
    /// Applies a scenario's step `model`. Fails if `older` is given after an application was deployed.
    pub(in crate::sandbox) async fn set_quirks(&self, quirks: Quirks) -> Result<()> {
        let apps: Vec<_> = self.state.with(|state| {
            state.quirks.older = quirks.older.or(state.quirks.older);
            state.quirks.remove_hook = quirks.remove_hook.or(state.quirks.remove_hook);
            state.apps.keys().cloned().collect()
        });
        if quirks.older.is_some() {
            anyhow::ensure!(apps.is_empty(), "`older` must come before any `deploy`");
            self.label_namespace().await?;
        }
        Ok(())
    }

    /// Gives the namespace the labels that Juju would, which for an older model is only the model's name.
    pub(super) async fn label_namespace(&self) -> Result<()> {
        let mut labels = json!({"model.juju.is/name": self.name()});
        for (key, value) in self.model_labels() {
            labels[key] = value.into();
        }
        let namespace = json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": self.namespace(), "labels": labels},
        });
        self.cluster.apply(&namespace, "juju").await?;
        Ok(())
    }

    /// Simulates a restart of the controller, after which each application's provisioner starts anew.
    /// No hook runs, unless Juju 3 finds what looks like a pod-spec charm's remains and replaces the pods.
    pub async fn restart_controller(&self) -> Result<()> {
        let apps: Vec<_> = self.state.with(|state| {
            let units = state.apps.values_mut().flat_map(|app| app.live_units());
            units.for_each(|unit| unit.has_restarted = true);
            state.apps.keys().cloned().collect()
        });
        if !self.settings.juju_version.is_4() {
            for app in apps {
                self.upgrade_pod_spec(&app).await?;
            }
        }
        Ok(())
    }

    async fn upgrade_pod_spec(&self, app: &str) -> Result<()> {
        let mut found: Vec<ObjectRef> = Vec::new();
        for (kind, suffix) in OLD_OBJECTS {
            let object = format!("{kind}/{app}{suffix}").parse()?;
            if self.cluster.get(&object).await?.is_some() {
                found.push(object);
            }
        }
        if found.is_empty() {
            return Ok(());
        }
        self.delete_own_objects(app).await?;
        self.delete_labelled(&format!(
            "app.kubernetes.io/name={app},app.kubernetes.io/managed-by=juju"
        ))
        .await?;
        found.push(format!("Deployment/{app}").parse()?);
        let (undeleted, deleted): (Vec<_>, Vec<_>) = found
            .iter()
            .partition(|object| UNDELETED.contains(&object.kind.as_str()));
        for object in deleted {
            self.cluster.delete(object).await?;
        }

        let (is_trusted, workloads) = self.state.with(|state| {
            let application = state.app(app)?;
            let charm = application.charm.clone();
            for unit in application.live_units() {
                unit.is_lost = !undeleted.is_empty();
                unit.replace_pod(true, &charm);
            }
            anyhow::Ok((application.is_trusted, charm.containers()))
        })?;
        if undeleted.is_empty() {
            let token = self.create_own_objects(app, &workloads, is_trusted).await?;
            self.state
                .with(|state| state.app(app).map(|app| app.token = token))?;
            self.settle(app).await?;
        }
        Ok(())
    }
}
