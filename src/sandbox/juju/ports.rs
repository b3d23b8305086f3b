//! The ports that units have opened, and how Juju puts them on the application's Service.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::Model;
use crate::sandbox::PatchKind;

impl Model {
    /// The ports that a unit has opened, such as `80/tcp`.
    pub fn opened_ports(&self, app: &str, unit: u32) -> Result<BTreeSet<String>> {
        self.state
            .with(|state| Ok(state.app(app)?.unit(unit)?.ports.clone()))
    }

    /// Replaces the ports that Juju named with those of all units. Kubernetes refuses a list that is
    /// empty or has a port twice, and the Service then stays as it is.
    pub(super) async fn update_service(&self, app: &str) -> Result<()> {
        let opened: BTreeSet<_> = self.state.with(|state| {
            let units = state.app(app)?.units.values();
            anyhow::Ok(units.flat_map(|unit| unit.ports.clone()).collect())
        })?;
        let object = format!("Service/{app}").parse()?;
        let Ok(Some(service)) = self.cluster.get(&object).await else {
            return Ok(());
        };
        let mut ports = service["spec"]["ports"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let name = |port: &Value| port["name"].as_str().unwrap_or_default().to_owned();
        ports.retain(|port| {
            !name(port).starts_with("juju-") && (opened.is_empty() || name(port) != "placeholder")
        });
        for port in &opened {
            let (number, protocol) = port.split_once('/').unwrap_or_default();
            let number: u16 = number.parse()?;
            ports.push(json!({
                "name": format!("juju-{number}-{protocol}"),
                "port": number,
                "targetPort": number,
                "protocol": protocol.to_uppercase(),
            }));
        }
        let patch = json!({"spec": {"ports": ports}});
        let patched = self
            .cluster
            .patch(&object, None, PatchKind::Merge, &patch, "juju");
        if let Err(error) = patched.await {
            tracing::debug!("Juju could not update the ports of {object}: {error:#}");
        }
        Ok(())
    }
}
