//! The Secrets and ConfigMaps without which a pod cannot start.

use anyhow::Result;
use serde_json::Value;

use super::object::{containers, items, path_beside};
use crate::sandbox::Cluster;

/// A Secret or ConfigMap that a pod needs and that does not exist, with the kubelet's message for it.
pub(super) enum Missing {
    /// A volume needs it, which shows only as an event.
    Mount(String),
    /// An environment variable needs it, which shows in the container's state.
    Variable(String),
}

/// The first Secret or ConfigMap that the pod requires and that does not exist; volumes come first.
pub(super) async fn first_missing(cluster: &Cluster, pod: &Value) -> Result<Option<Missing>> {
    for volume in items(&pod["spec"]["volumes"]) {
        for (kind, reference) in [
            ("secret", &volume["secret"]),
            ("configmap", &volume["configMap"]),
        ] {
            if let Some(why) = why_missing(cluster, pod, kind, reference).await? {
                let message = format!(
                    "MountVolume.SetUp failed for volume {} : {why}",
                    volume["name"]
                );
                return Ok(Some(Missing::Mount(message)));
            }
        }
    }
    let mut references = Vec::new();
    for container in containers(pod) {
        for variable in items(&container["env"]) {
            references.push(("secret", &variable["valueFrom"]["secretKeyRef"]));
            references.push(("configmap", &variable["valueFrom"]["configMapKeyRef"]));
        }
        for source in items(&container["envFrom"]) {
            references.push(("secret", &source["secretRef"]));
            references.push(("configmap", &source["configMapRef"]));
        }
    }
    for (kind, reference) in references {
        if let Some(why) = why_missing(cluster, pod, kind, reference).await? {
            return Ok(Some(Missing::Variable(why)));
        }
    }
    Ok(None)
}

async fn why_missing(
    cluster: &Cluster,
    pod: &Value,
    kind: &str,
    reference: &Value,
) -> Result<Option<String>> {
    let name = reference["name"]
        .as_str()
        .or(reference["secretName"].as_str());
    let Some(name) = name.filter(|_| reference["optional"] != true) else {
        return Ok(None);
    };
    let found = cluster
        .read(&path_beside(pod, &format!("{kind}s"), name))
        .await?;
    Ok(found
        .is_none()
        .then(|| format!("{kind} \"{name}\" not found")))
}
