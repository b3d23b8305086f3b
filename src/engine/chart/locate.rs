//! Where an object that Helm rendered lies in the cluster.

use serde_json::Value;

use crate::{
    cluster::{Api, View},
    engine::model::{Application, ObjectId, Result},
};

/// Its identity, and the API that reads it whole. `None` if the cluster does not serve its kind.
pub async fn locate(app: &Application, object: &Value) -> Result<Option<(ObjectId, Api)>> {
    let text = |pointer| {
        object
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let discovery = app.cluster.discovery().await?;
    let Some(kind) = discovery.resolve(text("/apiVersion"), text("/kind")) else {
        return Ok(None);
    };
    let namespace = match text("/metadata/namespace") {
        _ if !kind.namespaced => None,
        "" => Some(app.owner.namespace.as_str()),
        namespace => Some(namespace),
    };
    let id = ObjectId::new(kind.group_kind(), namespace, text("/metadata/name"));
    Ok(Some((
        id,
        app.cluster.api(kind, namespace).view(View::Whole),
    )))
}
