//! A container as it is and as it would be, in a form that can be compared.

use serde_json::{Value, json};

use super::{
    client::{Client, Result},
    files,
    memory::{Memory, digest_of},
    plan,
};
use crate::render::{Container, Layer, output::describe};

/// The container as it is and as it would be, each with only the entries and files that differ.
pub async fn before_and_after(
    pebble: &Client,
    container: &Container,
    plan: &Layer,
    memory: &Memory,
) -> Result<(Value, Value)> {
    let mut before = json!({"metadata": {}});
    let mut after = before.clone();
    let layer = plan::layer_for(
        &container.layer,
        memory.image.as_ref().unwrap_or(plan),
        plan,
    );
    if memory.sent != digest_of(&layer) || memory.plan != digest_of(plan) {
        let (live, wanted) = (json!(plan), json!(layer));
        for (section, entries) in wanted.as_object().into_iter().flatten() {
            for (name, entry) in entries.as_object().into_iter().flatten() {
                let old = &live[section][name];
                let new = as_planned(section, old, entry);
                let old = as_planned(section, &Value::Null, old);
                if old != new {
                    before[section][name] = old;
                    after[section][name] = new;
                }
            }
        }
    }

    let dropped = memory
        .files
        .keys()
        .filter(|path| !container.files.contains_key(*path));
    let outdated = files::outdated(pebble, container).await?;
    for path in outdated.into_iter().chain(dropped.map(String::as_str)) {
        let wanted = container.files.get(path);
        let mut live = Value::Null;
        if let Some(info) = pebble.file_info(path).await? {
            let content = pebble.pull(path).await?.unwrap_or_default();
            live = json!({"mode": info.permissions, "content": describe(&content)});
        }
        before["files"][path] = without_private_content(live, "*** (before)");
        let wanted = wanted.map(|file| file.to_json()).unwrap_or_default();
        after["files"][path] = without_private_content(wanted, "*** (after)");
    }
    Ok((before, after))
}

/// An entry as the plan would have it, but for the spelling of its durations.
fn as_planned(section: &str, old: &Value, entry: &Value) -> Value {
    let Some(fields) = entry.as_object() else {
        return Value::Null;
    };
    let mut planned = match old {
        Value::Object(old) if entry["override"] == "merge" => old.clone(),
        _ => Default::default(),
    };
    planned.extend(fields.clone());
    planned.retain(|key, value| key != "override" && *value != "" && *value != json!([]));
    if section == "checks" {
        planned.entry("threshold").or_insert(3.into());
    }
    planned.into()
}

/// Masks the content of a file that others may not read, as it may hold a secret that we no longer know.
fn without_private_content(mut file: Value, mask: &str) -> Value {
    if file["mode"]
        .as_str()
        .is_some_and(|mode| mode.ends_with('0'))
    {
        file["content"] = mask.into();
    }
    file
}
