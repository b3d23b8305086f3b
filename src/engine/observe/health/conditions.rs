//! Reading the conditions in an object's status.

use serde_json::Value;

use crate::{cluster::Live, engine::model::body::items};

pub fn conditions(live: &Live) -> &[Value] {
    items(&live["status"]["conditions"])
}

pub fn condition<'a>(live: &'a Live, name: &str) -> Option<&'a Value> {
    conditions(live)
        .iter()
        .find(|condition| condition["type"] == name)
}

pub fn true_condition<'a>(live: &'a Live, name: &str) -> Option<&'a Value> {
    condition(live, name).filter(|condition| condition["status"] == "True")
}

/// The reason and message of a condition or a container's state.
pub fn explain(state: &Value) -> String {
    let reason = state["reason"].as_str().unwrap_or_default();
    let message = state["message"].as_str().unwrap_or_default();
    match (reason, message) {
        ("", "") => "no reason given".to_owned(),
        ("", only) | (only, "") => only.to_owned(),
        _ => format!("{reason}: {message}"),
    }
}
