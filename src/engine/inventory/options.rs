//! The options that a run from the command line was given. Nothing else remembers them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{redact, render::Renderer, text};

/// An option with one of these in its name may hold a secret, whatever its type.
const SECRET_WORDS: [&str; 7] = [
    "auth",
    "credential",
    "key",
    "pass",
    "pwd",
    "secret",
    "token",
];
const LONGEST_VALUE: usize = 50;

/// Each option that is not at its default, with as much of its value as anyone may see.
pub fn given(renderer: &Renderer) -> BTreeMap<String, String> {
    let defaults = renderer.charm.options.defaults();
    let mut given = BTreeMap::new();
    for (name, value) in renderer.config.iter() {
        if defaults.get(name) != Some(value) {
            given.insert(name.clone(), shown(name, value));
        }
    }
    given
}

fn shown(name: &str, value: &Value) -> String {
    let text = text::of_value(value);
    let name = name.to_lowercase();
    let has_login = text.contains("://") && text.contains('@');
    let may_be_secret = has_login
        || SECRET_WORDS
            .iter()
            .any(|word| format!("{name} {}", text.to_lowercase()).contains(word));
    // In quotes, as a very short value is only recognised so.
    if value.is_object()
        || (value.is_string() && may_be_secret)
        || redact::is_in(&format!("\"{text}\""))
    {
        return "***".into();
    }
    text::one_line(&text, LONGEST_VALUE)
}

/// Warns of each option that was given `before`, and is not now.
pub fn warn_of_defaults(before: &BTreeMap<String, String>, renderer: &Renderer) {
    for (name, value) in before {
        let is_declared = renderer.charm.options.get(name).is_ok();
        if is_declared && !given(renderer).contains_key(name) {
            tracing::warn!("option `{name}` was {value}, and falls back to its default");
        }
    }
}
