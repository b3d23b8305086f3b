//! Keeps the values of Secrets out of messages, including those that the API server writes.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// Shorter values are only hidden in quotes: hiding every `a` would garble a message and reveal it.
const SHORTEST_BARE_VALUE: usize = 4;

/// The confidential values seen so far. Clones share them.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Mutex<LongestFirst>>);

type LongestFirst = BTreeSet<(Reverse<usize>, String)>;

impl Redactor {
    /// A redactor that knows what this one does, and keeps what it learns to itself.
    pub fn fork(&self) -> Self {
        Self(Arc::new(Mutex::new(
            self.0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone(),
        )))
    }

    /// Hides `value` from now on, in each form that a message may give it.
    pub fn learn(&self, value: &str) {
        let quoted = Value::from(value).to_string();
        let bytes = value
            .bytes()
            .map(|byte| format!("{byte:#x}"))
            .collect::<Vec<_>>()
            .join(", ");
        let bare = [
            value,
            &quoted[1..quoted.len() - 1],
            &BASE64_STANDARD.encode(value),
            &bytes,
        ]
        .map(str::to_owned);
        let forms = bare
            .into_iter()
            .chain(value.lines().map(|line| line.trim().to_owned()));
        let forms = forms.filter(|form| form.len() >= SHORTEST_BARE_VALUE && !value.is_empty());
        let short = (1..SHORTEST_BARE_VALUE)
            .contains(&value.len())
            .then(|| quoted.clone());
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.extend(forms.chain(short).map(|form| (Reverse(form.len()), form)));
    }

    /// Learns the values of `object`, if it is a Secret.
    pub fn learn_secret(&self, object: &Value) {
        if object["kind"] != "Secret" {
            return;
        }
        let values = |field: &str| {
            object[field]
                .as_object()
                .into_iter()
                .flat_map(|map| map.values())
        };
        values("stringData")
            .filter_map(Value::as_str)
            .for_each(|value| self.learn(value));
        for encoded in values("data").filter_map(Value::as_str) {
            self.learn(encoded);
            if let Ok(decoded) = BASE64_STANDARD.decode(encoded) {
                self.learn(&String::from_utf8_lossy(&decoded));
            }
        }
    }

    pub fn redact(&self, message: &str) -> String {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known
            .iter()
            .fold(message.to_owned(), |message, (_, value)| {
                message.replace(value, "***")
            })
    }
}
