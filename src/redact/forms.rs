//! The forms in which a message may give a value.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::text;

/// Shorter values are only hidden in quotes: hiding every `a` would garble a message and reveal it.
pub const SHORTEST_BARE_VALUE: usize = 4;

/// The value as it is, as programs quote it, and each part of it that is a secret by itself.
pub fn of(value: &str) -> Vec<String> {
    let quoted = Value::from(value).to_string();
    let bytes: Vec<_> = value.bytes().map(|byte| format!("{byte:#x}")).collect();
    let mut forms = vec![
        value.to_owned(),
        text::printable(value),
        quoted[1..quoted.len() - 1].to_owned(),
        quoted[1..quoted.len() - 1].replace('\'', r"\u0027"),
        BASE64_STANDARD.encode(value),
        bytes.join(", "),
        as_part_of_url(value),
        // As a word of a command, and as Python prints it.
        value.replace('\'', r"'\''"),
        value.replace('\\', r"\\").replace('\'', r"\'"),
    ];
    // The API server is written in Go, and may quote what it has quoted already.
    for escape in [as_go_json, as_go_string] {
        let escaped = escape(value);
        forms.extend([as_go_json(&escaped), as_go_string(&escaped), escaped]);
    }
    forms.extend(value.lines().map(|line| line.trim().to_owned()));
    forms.extend(password_in(value).map(str::to_owned));
    forms.retain(|form| form.len() >= SHORTEST_BARE_VALUE);
    if value.len() < SHORTEST_BARE_VALUE {
        forms.push(quoted);
        forms.extend([as_go_json, as_go_string].map(|escape| format!("\"{}\"", escape(value))));
    }
    forms
}

/// The `PASSWORD` of an address such as `mysql://user:PASSWORD@host` or `user:PASSWORD@tcp(host)`.
pub fn password_in(text: &str) -> Option<&str> {
    let (before, _) = text
        .rsplit_once('@')
        .filter(|(_, host)| !host.starts_with("sha256:"))?;
    let login = before.split_once("://").map_or(before, |(_, login)| login);
    let (user, password) = login.split_once(':')?;
    let is_one_word = !login.contains(char::is_whitespace) && !user.contains('/');
    is_one_word.then_some(password)
}

fn as_part_of_url(text: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/.-_".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    text.bytes().map(escape).collect()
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
