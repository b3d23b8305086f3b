//! What every stage of an import knows about a release's objects.

use serde_json::Value;

use crate::render::Manifest;

/// The folder under `templates/` that is the release's.
pub(super) const FOLDER: &str = "upstream";

/// Stands for the application's namespace until the templates are written.
pub(super) const HOME: &str = "zkcnsz";

/// A name such as `Service/web`, with the namespace if that is another than the application's.
pub(super) fn name_of(manifest: &Manifest) -> String {
    let name = match manifest.namespace().filter(|namespace| *namespace != HOME) {
        Some(namespace) => format!("{}/{namespace}/{}", manifest.kind(), manifest.name()),
        None => format!("{}/{}", manifest.kind(), manifest.name()),
    };
    name.replace(HOME, "$MODEL")
}

/// Calls `visit` with each string of a value, and the key that it lies under. For a variable's value
/// that is the variable's name, and for a selector's values their key.
pub(super) fn each_string(value: &mut Value, key: &str, visit: &mut dyn FnMut(&str, &mut String)) {
    match value {
        Value::String(text) => visit(key, text),
        Value::Array(items) => {
            let mut flag = None;
            for item in items {
                each_string(item, flag.as_deref().unwrap_or(key), visit);
                let text = item
                    .as_str()
                    .filter(|text| text.starts_with('-') && !text.contains('='));
                flag = text.map(str::to_owned);
            }
        }
        Value::Object(fields) => {
            let subject = fields.get("name").or(fields.get("key"));
            let subject = subject.and_then(Value::as_str).map(str::to_owned);
            for (key, field) in fields {
                match (key.as_str(), &subject) {
                    ("description", _) => {}
                    ("value" | "values", Some(subject)) => each_string(field, subject, visit),
                    _ => each_string(field, key, visit),
                }
            }
        }
        _ => {}
    }
}
