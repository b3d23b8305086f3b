//! Keeping a controller's parent from taking over an object that is not its own.

use std::borrow::Cow;

use serde_json::Value;

use crate::{
    cluster::Live,
    engine::model::{Application, Host, Problem, Result},
};

/// For a parent, a body whose apply fails unless the object is the parent's or does not exist.
/// Any other application adopts what it finds, so its body stays as it is.
pub fn confine<'b>(
    app: &Application,
    body: &'b Value,
    live: Option<&Live>,
) -> Result<Cow<'b, Value>> {
    let Host::Parent(parent) = &app.host else {
        return Ok(Cow::Borrowed(body));
    };
    let mut confined = body.clone();
    let Some(Live { metadata, .. }) = live else {
        // No object has this version, and the server ignores it when it creates one.
        confined["metadata"]["resourceVersion"] = "1".into();
        return Ok(Cow::Owned(confined));
    };
    if !app.owner.has_marked(metadata) && !metadata.is_owned_by(&parent.metadata.uid) {
        return Err(Problem::blocked(format!(
            "it exists and does not belong to {}/{}; delete it or choose another name",
            parent.resource.kind, parent.metadata.name
        )));
    }
    confined["metadata"]["uid"] = metadata.uid.as_str().into();
    Ok(Cow::Owned(confined))
}
