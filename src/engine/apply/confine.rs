//! Keeping an apply to the object that was read and judged.

use std::borrow::Cow;

use serde_json::Value;

use crate::{
    cluster::Live,
    engine::model::{Application, Host, Problem, Result},
};

/// A body whose apply fails if the object has appeared since `live` was read. For a controller's parent,
/// it also fails unless the object is the parent's own.
pub fn confine<'b>(
    app: &Application,
    body: &'b Value,
    live: Option<&Live>,
) -> Result<Cow<'b, Value>> {
    let Some(Live { metadata, .. }) = live else {
        let mut confined = body.clone();
        // No object has this version, and the server ignores it when it creates one.
        confined["metadata"]["resourceVersion"] = "1".into();
        return Ok(Cow::Owned(confined));
    };
    let Host::Parent(parent) = &app.host else {
        return Ok(Cow::Borrowed(body));
    };
    if !app.owner.has_marked(metadata) && !metadata.is_owned_by(&parent.metadata.uid) {
        return Err(Problem::blocked(format!(
            "it exists and does not belong to {}/{}; delete it or choose another name",
            parent.resource.kind, parent.metadata.name
        )));
    }
    let mut confined = body.clone();
    confined["metadata"]["uid"] = metadata.uid.as_str().into();
    Ok(Cow::Owned(confined))
}
