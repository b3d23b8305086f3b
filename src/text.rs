//! Text: files as editors save them, and the wording of messages.

use std::{io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};

/// The most text that one file, or all rendered templates together, may hold.
pub const MAX_BYTES: usize = 64 << 20;
const TOO_LARGE: &str = "it is larger than the limit of 64 MiB";
/// How wide a line for a terminal may be.
const COLUMNS: usize = 80;

/// Reads a UTF-8 or UTF-16 file, dropping any byte order mark and turning CRLF into LF.
pub fn read(path: &Path) -> Result<String> {
    let read = || {
        ensure!(!path.is_dir(), "it is a folder");
        read_from(std::fs::File::open(path)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Reads all of standard input, as [`read`] does a file.
pub fn read_input() -> Result<String> {
    read_from(std::io::stdin()).context("cannot read standard input")
}

/// A pipe has no size to ask for, and may never end.
fn read_from(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, TOO_LARGE);
    decode(&bytes)
}

fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        let valid = text
            .split(char::REPLACEMENT_CHARACTER)
            .next()
            .unwrap_or_default();
        let line = count_lines(valid.as_bytes()) + 1;
        bail!(
            "line {line} is not {}; save the file as UTF-8",
            encoding.name()
        );
    }
    if text.contains('\0') {
        bail!("it holds NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8");
    }
    if text.contains('\r') {
        return Ok(text.replace("\r\n", "\n").replace('\r', "\n"));
    }
    Ok(text.into_owned())
}

/// The number of line feeds in `bytes`.
pub fn count_lines(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count()
}

/// A hint such as ``; did you mean `steps`?``, or nothing if no known name is close.
pub fn did_you_mean<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    known
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(unknown, name), name))
        .filter(|(similarity, _)| *similarity >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| format!("; did you mean `{name}`?"))
        .unwrap_or_default()
}

/// `text` without the escape codes and control characters by which a program's output could steer a terminal.
pub fn printable(text: &str) -> String {
    let mut text = console::strip_ansi_codes(text).into_owned();
    text.retain(|c| !c.is_control() || c == '\n' || c == '\t');
    text
}

/// `text` on one printable line of at most `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let text = printable(&text.replace('\r', " "));
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= limit {
        return line;
    }
    line.chars()
        .take(limit.saturating_sub(1))
        .chain(['…'])
        .collect()
}

/// `text` in lines that fit a terminal. The first starts with `lead`, and the others with `indent` spaces.
pub fn wrap(lead: &str, text: &str, indent: usize) -> String {
    let padding = " ".repeat(indent);
    let options = textwrap::Options::new(COLUMNS)
        .initial_indent(lead)
        .subsequent_indent(&padding)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(text, options) + "\n"
}

/// A string as it is, and any other value as JSON.
pub fn of_value(value: &serde_json::Value) -> String {
    match value.as_str() {
        Some(text) => text.to_owned(),
        None => value.to_string(),
    }
}

/// Such as `1 object` or `3 objects`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_saved_form_decodes_alike() {
        let utf16 =
            |unit: fn(u16) -> [u8; 2]| "\u{FEFF}é: 1\r\n".encode_utf16().flat_map(unit).collect();
        let forms: [Vec<u8>; 5] = [
            "é: 1\n".into(),
            "\u{FEFF}é: 1\r\n".into(),
            "é: 1\r".into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for form in forms {
            assert_eq!(decode(&form).unwrap(), "é: 1\n");
        }
    }

    #[test]
    fn undecodable_files_name_the_cause() {
        let cases: [(&[u8], &str); 3] = [
            (b"a\n\xE9", "line 2 is not UTF-8"),
            (b"a\0:\0", "UTF-16 without"),
            (b"\xFF\xFEa", "line 1 is not UTF-16"),
        ];
        for (bytes, cause) in cases {
            assert!(
                decode(bytes).unwrap_err().to_string().contains(cause),
                "{cause}"
            );
        }
    }
}
