//! Simulates a volume provisioner.

use anyhow::Result;
use serde_json::{Value, json};

use super::object::{NAME, items, metadata, path_beside};
use crate::sandbox::Cluster;

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// Makes a volume for the claim. The real controller manager then binds the two.
pub(super) async fn provision(cluster: &Cluster, claim: &Value) -> Result<()> {
    let spec = &claim["spec"];
    let uid = metadata(claim, "uid");
    if spec["volumeName"].is_string() || awaits_a_consumer(cluster, claim).await? {
        return Ok(());
    }
    let volume = json!({
        "metadata": {"name": format!("pvc-{uid}")},
        "spec": {
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
            "csi": {"driver": NAME, "volumeHandle": uid},
            "claimRef": {
                "namespace": metadata(claim, "namespace"),
                "name": metadata(claim, "name"),
                "uid": uid,
            },
        },
    });
    cluster.post("/api/v1/persistentvolumes", &volume).await?;
    Ok(())
}

/// Deletes the volume that was made for a claim that is gone, whatever its class's reclaim policy.
pub(super) async fn reclaim(cluster: &Cluster, claim: &Value) -> Result<()> {
    let volume = format!("/api/v1/persistentvolumes/pvc-{}", metadata(claim, "uid"));
    cluster.remove(&volume).await?;
    Ok(())
}

/// As the scheduler does, tells the pod's claims that wait for a consumer that they have one.
pub(super) async fn announce_consumer(cluster: &Cluster, pod: &Value) -> Result<()> {
    for volume in items(&pod["spec"]["volumes"]) {
        let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str() else {
            continue;
        };
        let path = path_beside(pod, "persistentvolumeclaims", name);
        if let Some(claim) = cluster.read(&path).await?
            && awaits_a_consumer(cluster, &claim).await?
        {
            let selection = json!({"metadata": {"annotations": {SELECTED_NODE: NAME}}});
            cluster.merge(&path, &selection).await?;
        }
    }
    Ok(())
}

async fn awaits_a_consumer(cluster: &Cluster, claim: &Value) -> Result<bool> {
    let name = claim["spec"]["storageClassName"]
        .as_str()
        .unwrap_or_default();
    if name.is_empty() || claim["metadata"]["annotations"][SELECTED_NODE].is_string() {
        return Ok(false);
    }
    let path = format!("/apis/storage.k8s.io/v1/storageclasses/{name}");
    let class = cluster.read(&path).await?;
    Ok(class.is_some_and(|class| class["volumeBindingMode"] == "WaitForFirstConsumer"))
}
