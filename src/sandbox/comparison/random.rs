//! Telling which values a charm makes up: they are those that differ between two runs of it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{redact, x509};

/// A block of PEM, a word, or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)-----BEGIN [A-Z ]+-----.*?-----END [A-Z ]+-----\s*|[\w+/$.-]+=*|.")
        .expect("the pattern is valid")
});

/// Replaces what differs from `again` with a word for it. It may be a password, so it is hidden from now on.
pub fn blank_out(value: &mut Value, again: &Value) {
    match (value, again) {
        (value, again) if value == again => {}
        (Value::Object(fields), again) => fields
            .iter_mut()
            .for_each(|(key, value)| blank_out(value, &again[key])),
        (Value::Array(items), again) => items
            .iter_mut()
            .enumerate()
            .for_each(|(at, item)| blank_out(item, &again[at])),
        (Value::String(text), Value::String(again)) => *text = blank_out_words(text, again),
        (value @ Value::Number(_), Value::Number(_)) => *value = "<random>".into(),
        _ => {}
    }
}

fn blank_out_words(text: &str, again: &str) -> String {
    let [words, others] =
        [text, again].map(|text| Vec::from_iter(TOKEN.find_iter(text).map(|word| word.as_str())));
    if words.len() != others.len() {
        return describe(text);
    }
    let pairs = words.into_iter().zip(others);
    pairs
        .map(|(word, other)| {
            if word == other {
                word.to_owned()
            } else {
                describe(word)
            }
        })
        .collect()
}

/// A certificate is random, but the names in it are not.
fn describe(random: &str) -> String {
    redact::learn(random);
    match x509::names_in(random).filter(|_| !x509::is_authority(random)) {
        Some(names) => format!("<random, for {}>", names.join(", ")),
        None => "<random>".into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_words_that_differ_are_random() {
        let mut value = json!({"dsn": "root:Xk29aQzp@tcp(db)", "port": 80, "ports": [31000]});
        blank_out(
            &mut value,
            &json!({"dsn": "root:77bWq0Lm@tcp(db)", "port": 80, "ports": [32000]}),
        );
        assert_eq!(
            value,
            json!({"dsn": "root:<random>@tcp(db)", "port": 80, "ports": ["<random>"]})
        );
    }
}
