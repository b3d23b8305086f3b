//! Keeps confidential values out of text, including text that the API server wrote.
//!
//! A value is confidential by where it came from ([`learn`]) or where it went ([`learn_written`]), and so is
//! whatever a filter makes of it ([`learn_derived`]). Its `traces` tell a later process.
//!
//! Messages are passed on as they are. Only the code that lets text out of the process calls [`hide`]: a log,
//! a status, a report, an event.

mod forms;
mod redactor;
pub mod traces;

use std::sync::{LazyLock, Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

pub use self::forms::password_in;
use self::{forms::SHORTEST_BARE_VALUE, redactor::Redactor};
use crate::{json, text};

/// How much of a program's line a message quotes.
pub const LONGEST_LAST_WORDS: usize = 200;

static OF_PROCESS: LazyLock<Mutex<Redactor>> = LazyLock::new(Mutex::default);

tokio::task_local! {
    static OF_TASK: Mutex<Redactor>;
}

/// Hides a `value` that comes from a secret source from now on, in each form that a message may give it.
pub fn learn(value: &str) {
    learn_written(value);
    with_redactor(|redactor| redactor.sources.insert(value.to_owned()));
}

/// Hides a `value` that has gone into a Secret, wherever it came from.
pub fn learn_written(value: &str) {
    with_redactor(|redactor| redactor.learn(value));
}

/// Learns each text in a secret source, such as the content of a Juju secret.
pub fn learn_values(content: &Value) {
    json::strings(content).into_iter().for_each(learn);
}

/// Learns the texts of `data` that lie under a key such as `password`. It is for a source that holds secrets
/// among other things, and does not say which they are.
pub fn learn_by_name(data: &Value) {
    match data {
        Value::String(text) => password_in(text).into_iter().for_each(learn),
        Value::Array(items) => items.iter().for_each(learn_by_name),
        Value::Object(fields) => {
            for (name, value) in fields {
                match value {
                    Value::String(text) if names_a_secret(name) => learn(text),
                    Value::Number(number) if names_a_secret(name) => learn(&number.to_string()),
                    Value::Object(_) if name == "secrets" || name == "password" => {
                        let texts = json::strings(value).into_iter();
                        texts
                            .filter(|text| text.len() >= SHORTEST_BARE_VALUE)
                            .for_each(learn);
                    }
                    _ => learn_by_name(value),
                }
            }
        }
        _ => {}
    }
}

/// Whether people would give a secret this name.
pub fn names_a_secret(name: &str) -> bool {
    const ENDINGS: [&str; 10] = [
        "auth",
        "cookie",
        "credential",
        "credentials",
        "key",
        "pass",
        "passwd",
        "pwd",
        "secret",
        "token",
    ];
    let name = name.to_lowercase();
    // In S3 that is the user's name.
    if name.replace(['-', '_'], "") == "accesskey" {
        return false;
    }
    name.contains("password") || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The values of `object` if it is a Secret, both encoded and decoded.
pub fn values_of_secret(object: &Value) -> Vec<String> {
    if object["kind"] != "Secret" {
        return Vec::new();
    }
    let plain = json::strings(&object["stringData"]).into_iter();
    let mut values: Vec<_> = plain.map(str::to_owned).collect();
    for encoded in json::strings(&object["data"]) {
        values.push(encoded.to_owned());
        if let Ok(decoded) = BASE64_STANDARD.decode(encoded) {
            values.push(String::from_utf8_lossy(&decoded).into_owned());
        }
    }
    values
}

/// Learns the values of `object`, if it is a Secret that we write.
pub fn learn_secret(object: &Value) {
    for value in values_of_secret(object) {
        // A switch is no secret, and hiding its words would garble every message.
        if !matches!(&*value, "true" | "false") {
            learn_written(&value);
        }
    }
}

/// Learns the `outputs` of a filter, if a confidential value in its `inputs` no longer shows in them.
pub fn learn_derived(inputs: &[&str], outputs: &[&str]) {
    let count = |texts: &[&str]| -> usize {
        with_redactor(|redactor| {
            texts
                .iter()
                .map(|text| redactor.forms.find_in(text).count())
                .sum()
        })
    };
    let is_short_secret =
        |text: &&str| text.len() < SHORTEST_BARE_VALUE && is_in(&format!("\"{text}\""));
    let before = count(inputs) + inputs.iter().copied().filter(is_short_secret).count();
    if before == 0 || count(outputs) >= before {
        return;
    }
    let is_of_a_source = inputs.iter().any(|input| is_from_a_source(input));
    for output in outputs
        .iter()
        .filter(|output| output.len() >= SHORTEST_BARE_VALUE)
    {
        if is_of_a_source {
            learn(output)
        } else {
            learn_written(output)
        }
    }
}

/// Whether nothing is confidential so far.
pub fn knows_nothing() -> bool {
    with_redactor(|redactor| redactor.forms.is_empty())
}

/// Leaves the name of an object, a namespace or an application readable, although a Secret may hold
/// it too, as one with a user's name often does.
pub fn allow_name(name: &str) {
    with_redactor(|redactor| redactor.names.insert(name.to_owned()));
}

/// `text` with `***` in place of each confidential value.
pub fn hide(text: &str) -> String {
    with_redactor(|redactor| redactor.hide(text))
}

/// What a program printed, fit to be quoted. Colours go first, as they may lie within a value.
pub fn hide_in_output(output: &str) -> String {
    hide(&text::printable(output))
}

/// `: ` and the last line that a program printed, which is where it says why it ends. Empty if it printed nothing.
pub fn last_words(output: &str) -> String {
    match hide_in_output(output).trim().lines().next_back() {
        Some(line) => format!(": {}", text::one_line(line, LONGEST_LAST_WORDS)),
        None => String::new(),
    }
}

/// Relation data or the like, fit to be shown: what is named like a secret counts as one, and long texts are cut.
pub fn for_display(data: &Value) -> Value {
    learn_by_name(data);
    hide_each(data)
}

fn hide_each(data: &Value) -> Value {
    match data {
        Value::Array(items) => items.iter().map(hide_each).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (hide(key), hide_each(value)))
            .collect(),
        // In quotes, as a very short value is only recognised so.
        _ if hide(&format!("\"{}\"", text::of_value(data))) == "\"***\"" => "***".into(),
        Value::String(text) => text::one_line(&hide(text), LONGEST_LAST_WORDS).into(),
        other => other.clone(),
    }
}

/// Whether `text` holds a confidential value, even one that is also a name.
pub fn is_in(text: &str) -> bool {
    with_redactor(|redactor| redactor.forms.find_in(text).next().is_some())
}

/// Whether `text` is a value from a secret source, or holds one that is too long to be there by chance.
pub fn is_from_a_source(text: &str) -> bool {
    with_redactor(|Redactor { sources, .. }| {
        sources.contains(text)
            || sources
                .find_in(text)
                .any(|found| found.len() >= SHORTEST_BARE_VALUE)
    })
}

/// Runs `work` so that what it learns is forgotten afterwards. One tenant of a controller must not
/// be able to garble another's status, nor to find out from its own what another's Secrets hold.
pub async fn apart<F: Future>(work: F) -> F::Output {
    let known = with_redactor(|redactor| redactor.clone());
    OF_TASK.scope(Mutex::new(known), work).await
}

fn with_redactor<T>(act: impl Fn(&mut Redactor) -> T) -> T {
    let locked = |redactor: &Mutex<Redactor>| {
        act(&mut redactor.lock().unwrap_or_else(PoisonError::into_inner))
    };
    OF_TASK
        .try_with(locked)
        .unwrap_or_else(|_| locked(&OF_PROCESS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_is_learnt_apart_stays_apart() {
        learn("known to all");
        apart(async {
            learn("of one tenant");
            assert_eq!(hide("known to all, of one tenant"), "***, ***");
        })
        .await;
        assert_eq!(hide("known to all, of one tenant"), "***, of one tenant");
    }
}
