//! Keeps confidential values out of text, including text that the API server wrote.
//!
//! Whoever meets a confidential value calls [`learn`], and passes messages on as they are. Only the
//! code that lets text out of the process calls [`hide`]: a log, a status, a report, an event.

use std::{
    collections::{BTreeSet, HashSet},
    ops::Bound,
    sync::{LazyLock, Mutex, PoisonError},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// Shorter values are only hidden in quotes: hiding every `a` would garble a message and reveal it.
const SHORTEST_BARE_VALUE: usize = 4;

static OF_PROCESS: LazyLock<Mutex<Redactor>> = LazyLock::new(Mutex::default);

tokio::task_local! {
    static OF_TASK: Mutex<Redactor>;
}

/// Hides `value` from now on, in each form that a message may give it.
pub fn learn(value: &str) {
    with_redactor(|redactor| redactor.learn(value));
}

/// Learns each value of a map, such as the content of a Juju secret.
pub fn learn_values(map: &Value) {
    strings_in(map).for_each(learn);
}

/// Learns the values of `object`, if it is a Secret.
pub fn learn_secret(object: &Value) {
    if object["kind"] != "Secret" {
        return;
    }
    learn_values(&object["stringData"]);
    for encoded in strings_in(&object["data"]) {
        learn(encoded);
        if let Ok(decoded) = BASE64_STANDARD.decode(encoded) {
            learn(&String::from_utf8_lossy(&decoded));
        }
    }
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

/// Whether `text` holds a confidential value, even one that is also a name.
pub fn is_in(text: &str) -> bool {
    with_redactor(|redactor| {
        let mut starts = text.char_indices().map(|(at, _)| &text[at..]);
        starts.any(|rest| redactor.longest_form_at_start_of(rest) > 0)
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

fn strings_in(map: &Value) -> impl Iterator<Item = &str> {
    let values = map.as_object().into_iter().flat_map(|map| map.values());
    values.filter_map(Value::as_str)
}

#[derive(Clone, Default)]
struct Redactor {
    /// Every form of every confidential value.
    forms: BTreeSet<String>,
    names: HashSet<String>,
}

impl Redactor {
    fn learn(&mut self, value: &str) {
        if value.is_empty() {
            return;
        }
        let quoted = Value::from(value).to_string();
        let bytes: Vec<_> = value.bytes().map(|byte| format!("{byte:#x}")).collect();
        let mut forms = vec![
            value.to_owned(),
            quoted[1..quoted.len() - 1].to_owned(),
            BASE64_STANDARD.encode(value),
            bytes.join(", "),
            // As a word of a command.
            value.replace('\'', r"'\''"),
        ];
        // The API server is written in Go, and may quote what it has quoted already.
        for escape in [as_go_json, as_go_string] {
            let escaped = escape(value);
            forms.extend([as_go_json(&escaped), as_go_string(&escaped), escaped]);
        }
        forms.extend(value.lines().map(|line| line.trim().to_owned()));
        forms.retain(|form| form.len() >= SHORTEST_BARE_VALUE);
        if value.len() < SHORTEST_BARE_VALUE {
            forms.push(quoted);
            forms.extend([as_go_json, as_go_string].map(|escape| format!("\"{}\"", escape(value))));
        }
        self.forms.extend(forms);
    }

    fn hide(&self, text: &str) -> String {
        if self.forms.is_empty() {
            return text.to_owned();
        }
        let mut shown = String::new();
        let mut hidden_until = 0;
        for (at, character) in text.char_indices() {
            let length = self.longest_form_at_start_of(&text[at..]);
            if length > 0 && !self.is_within_name(text, at, at + length) {
                if at >= hidden_until {
                    shown.push_str("***");
                }
                hidden_until = hidden_until.max(at + length);
            }
            if at >= hidden_until {
                shown.push(character);
            }
        }
        shown
    }

    /// Its length, or 0. The cost hardly depends on how many forms there are.
    fn longest_form_at_start_of(&self, mut text: &str) -> usize {
        loop {
            let up_to_text = (Bound::Unbounded, Bound::Included(text));
            let Some(nearest) = self.forms.range::<str, _>(up_to_text).next_back() else {
                return 0;
            };
            if text.starts_with(nearest) {
                return nearest.len();
            }
            // A form that `text` starts with sorts before `nearest`, so it lies in what the two share.
            let pairs = text.bytes().zip(nearest.bytes());
            let shared = pairs.take_while(|(a, b)| a == b).count();
            text = &text[..text.floor_char_boundary(shared)];
        }
    }

    fn is_within_name(&self, text: &str, start: usize, end: usize) -> bool {
        // The names of roles may hold more characters, which elsewhere end a name.
        ["-.", "-.:_"].iter().any(|marks| {
            let word = word_around(text, start, end, marks);
            self.names.contains(word.trim_end_matches(':'))
        })
    }
}

/// As between the quotes of Go's `encoding/json`.
fn as_go_json(text: &str) -> String {
    let mut quoted = Value::from(text).to_string();
    for special in ['&', '<', '>', '\u{2028}', '\u{2029}'] {
        quoted = quoted.replace(special, &format!("\\u{:04x}", u32::from(special)));
    }
    quoted[1..quoted.len() - 1].to_owned()
}

/// As between the quotes of Go's `%q`.
fn as_go_string(text: &str) -> String {
    const NAMED: [(char, char); 9] = [
        ('\x07', 'a'),
        ('\x08', 'b'),
        ('\x0c', 'f'),
        ('\n', 'n'),
        ('\r', 'r'),
        ('\t', 't'),
        ('\x0b', 'v'),
        ('"', '"'),
        ('\\', '\\'),
    ];
    let mut escaped = String::new();
    for character in text.chars() {
        let code = u32::from(character);
        // Rust agrees with Go on what is printable, but for a combining mark at the start of a text.
        let is_printable = character == '\'' || format!(" {character}").escape_debug().count() == 2;
        match NAMED.iter().find(|(named, _)| *named == character) {
            Some((_, name)) => escaped.extend(['\\', *name]),
            None if is_printable => escaped.push(character),
            None if code < 0x80 => escaped += &format!("\\x{code:02x}"),
            None if code < 0x10000 => escaped += &format!("\\u{code:04x}"),
            None => escaped += &format!("\\U{code:08x}"),
        }
    }
    escaped
}

fn word_around<'t>(text: &'t str, start: usize, end: usize, marks: &str) -> &'t str {
    const LONGEST_NAME: usize = 253;
    let is_part_of_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || marks.as_bytes().contains(byte);
    let before = text[..start].bytes().rev().take(LONGEST_NAME);
    let after = text[end..].bytes().take(LONGEST_NAME);
    let word_start = start - before.take_while(is_part_of_name).count();
    let word_end = end + after.take_while(is_part_of_name).count();
    &text[word_start..word_end]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_hidden_and_names_are_not() {
        let mut redactor = Redactor::default();
        for value in [
            "hunter2",
            "hunter22x",
            "2024-key",
            "pin",
            "minio",
            "é\nzwei",
        ] {
            redactor.learn(value);
        }
        redactor.names.insert("minio-setup".into());
        redactor.names.insert("minio:reader".into());
        let cases = [
            ("Role/minio:reader: minio:x", "Role/minio:reader: ***:x"),
            ("a hunter2 b", "a *** b"),
            ("hunter22y hunter22x", "***2y ***"),
            ("hunter2024-key!", "***!"),
            ("aHVudGVyMg==", "***"),
            ("pinned \"pin\"", "pinned ***"),
            ("\"é\\nzwei\" or zwei", "\"***\" or ***"),
            ("Job/minio-setup: user minio", "Job/minio-setup: user ***"),
            ("minio-setup-2", "***-setup-2"),
        ];
        for (text, shown) in cases {
            assert_eq!(redactor.hide(text), shown);
        }
    }

    #[test]
    fn a_value_is_hidden_as_go_escapes_it() {
        let mut redactor = Redactor::default();
        redactor.learn("a&b<\x01\x0b\u{a0}\"é");
        for text in [
            "a\\u0026b\\u003c\\u0001\\u000b\u{a0}\\\"é",
            r#"a&b<\x01\v\u00a0\"é"#,
            r#"a&b<\\x01\\v\\u00a0\\\"é"#,
        ] {
            assert_eq!(redactor.hide(text), "***", "{text}");
        }
    }

    #[test]
    fn no_learnt_value_survives_whatever_else_is_known() {
        let mut rng = fastrand::Rng::with_seed(11);
        let mut word = |lengths| -> String {
            let length = rng.usize(lengths);
            (0..length)
                .map(|_| ['a', 'b', 'é'][rng.usize(..3)])
                .collect()
        };
        for _ in 0..500 {
            let values: Vec<_> = (0..6).map(|_| word(4..8)).collect();
            let mut redactor = Redactor::default();
            for value in &values {
                redactor.learn(value);
            }
            let text = word(0..40);
            let shown = redactor.hide(&text);
            let is_affected = values.iter().any(|value| text.contains(value));
            assert_eq!(shown != text, is_affected, "{values:?} in {text}");
            assert!(!values.iter().any(|value| shown.contains(value)), "{shown}");
        }
    }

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
