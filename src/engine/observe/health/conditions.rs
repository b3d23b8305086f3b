//! Reading the conditions in an object's status.

use serde_json::Value;

use crate::{cluster::Live, engine::model::body::items};

/// The items of `status.conditions`, or none if that is no list.
pub fn conditions(live: &Live) -> &[Value] {
    items(&live["status"]["conditions"])
}

/// The condition of the type `name`, whatever its status.
pub fn condition<'a>(live: &'a Live, name: &str) -> Option<&'a Value> {
    conditions(live)
        .iter()
        .find(|condition| condition["type"] == name)
}

/// The condition of the type `name`, if its status is `True`.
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
