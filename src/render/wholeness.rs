//! Checking that each text which a template printed into YAML has arrived as itself.
//!
//! Under `autoescape` a text has quotes, which protect it only where it is a whole value. Without, it has none,
//! and YAML may read it as something else. If a first look finds either possible, the template is rendered
//! again with a mark in place of each text, which shows exactly where they stand.

use std::collections::HashSet;

use minijinja::Environment;
use serde_json::Value;

use super::{
    RenderedFile,
    jinja::printing::{Marks, number_of, opening},
};
use crate::{json, redact, text, yaml};

pub const INSIDE_OTHER_TEXT: &str = "each `{{ }}` must be a whole value, with no quotes or text around it; \
    join its parts with `~`, or set `autoescape: false` for templates written for Python";
const NOT_ITS_OWN_TEXT: &str = "YAML would not read a secret that is printed here as its own text; \
    print it with `| tojson` and no quotes";

/// Fails with the line of the first text that has not arrived whole in `documents`, which `file` gave.
pub fn check(
    environment: &Environment,
    file: &RenderedFile,
    documents: &[&Value],
) -> Result<(), yaml::Error> {
    if shows_quotes(file, documents) || file.printed.needs_a_second_look {
        check_quoted(environment, file)?;
    }
    let unquoted = &file.printed.unquoted;
    let secrets = unquoted
        .iter()
        .filter(|text| redact::is_from_a_source(text));
    check_unquoted(
        environment,
        file,
        secrets.cloned().collect(),
        |document, _| document.clone(),
    )?;
    if documents
        .iter()
        .any(|document| document["kind"] == "Secret")
    {
        check_unquoted(environment, file, unquoted.clone(), data_of_secret)?;
    }
    Ok(())
}

/// Whether any string holds a quote that is followed by the start of a printed text.
fn shows_quotes(file: &RenderedFile, documents: &[&Value]) -> bool {
    let openings = &file.printed.quoted;
    let look = |_: &str, text: &str| {
        let mut after_quotes = text.split('"').skip(1);
        after_quotes
            .any(|rest| openings.contains(opening(rest)))
            .then_some(())
    };
    !openings.is_empty()
        && documents
            .iter()
            .any(|document| find_text(document, "", &look).is_some())
}

fn check_quoted(environment: &Environment, file: &RenderedFile) -> Result<(), yaml::Error> {
    let Some((marked, marks)) = file.marked(environment, HashSet::new()) else {
        return Ok(());
    };
    if marks
        .filtered
        .iter()
        .any(|text| misplaced_mark(".yaml", text).is_some())
    {
        let message =
            format!("in a block or a macro that goes through a filter, {INSIDE_OTHER_TEXT}");
        return Err(yaml::Error { line: 1, message });
    }
    let documents = yaml::of_any_dialect(&marked).map_err(|error| yaml::Error {
        message: INSIDE_OTHER_TEXT.into(),
        ..error
    })?;
    match find_text(&documents.into(), "", &misplaced_mark) {
        Some(mark) => Err(error_at(&marked, mark, INSIDE_OTHER_TEXT)),
        None => Ok(()),
    }
}

/// A mark that has kept its quote. In a file that is itself YAML or JSON, as a ConfigMap may hold, it needs that.
fn misplaced_mark(key: &str, text: &str) -> Option<char> {
    let mut after_quotes = text
        .split('"')
        .skip(1)
        .filter_map(|rest| rest.chars().next());
    let mark = after_quotes.find(|first| number_of(*first).is_some())?;
    if [".yaml", ".yml", ".json"]
        .iter()
        .any(|ending| key.ends_with(ending))
        && let Ok(inner) = yaml::of_any_dialect(text)
    {
        return find_text(&inner.into(), "", &misplaced_mark);
    }
    Some(mark)
}

/// Fails unless the `part` of each document is the same when YAML has no say over the `texts`. `part` is
/// also given that second reading.
fn check_unquoted(
    environment: &Environment,
    file: &RenderedFile,
    texts: HashSet<String>,
    part: fn(&Value, &Value) -> Value,
) -> Result<(), yaml::Error> {
    if texts.is_empty() {
        return Ok(());
    }
    let Some((marked, Marks { replaced, .. })) = file.marked(environment, texts) else {
        return Ok(());
    };
    // Otherwise a filter has taken charge of a block that holds a mark.
    if unmark(&marked, &replaced) != file.text {
        return Ok(());
    }
    let (Ok(wanted), Ok(actual)) = (yaml::documents(&marked), yaml::documents(&file.text)) else {
        return Ok(());
    };
    let parts = |documents: &[yaml::Document]| -> Value {
        let shapes = wanted
            .iter()
            .map(|document| &document.value)
            .chain(std::iter::repeat(&Value::Null));
        documents
            .iter()
            .zip(shapes)
            .map(|(document, shape)| part(&document.value, shape))
            .collect()
    };
    let (wanted, actual) = (parts(&wanted), parts(&actual));
    let Some(changed) = first_change(&wanted, &actual, &replaced) else {
        return Ok(());
    };
    let mark = changed
        .to_string()
        .chars()
        .find(|mark| number_of(*mark).is_some());
    Err(error_at(
        &marked,
        mark.unwrap_or_default(),
        NOT_ITS_OWN_TEXT,
    ))
}

/// A text that stands for all of the data, such as `{}`, is meant as YAML.
fn data_of_secret(object: &Value, marked: &Value) -> Value {
    if marked["kind"] != "Secret" {
        return Value::Null;
    }
    let maps = ["data", "stringData"]
        .into_iter()
        .filter(|field| marked[field].is_object());
    maps.map(|field| object[field].clone()).collect()
}

/// The innermost part of `marked` that differs from `actual`, once its marks are replaced.
fn first_change<'v>(marked: &'v Value, actual: &Value, replaced: &[String]) -> Option<&'v Value> {
    let keys = |value: &Value| -> Vec<_> {
        let keys = value
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys());
        keys.map(|key| unmark(key, replaced)).collect()
    };
    let is_same = match (marked, actual) {
        (Value::String(text), _) => *actual == unmark(text, replaced),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len(),
        (Value::Object(_), Value::Object(_)) => keys(marked) == keys(actual),
        _ => marked == actual,
    };
    if !is_same {
        return Some(marked);
    }
    let mut pairs = json::parts(marked).zip(json::parts(actual));
    pairs.find_map(|(marked, actual)| first_change(marked, actual, replaced))
}

fn unmark(text: &str, replaced: &[String]) -> String {
    let mut whole = String::new();
    for character in text.chars() {
        match number_of(character).and_then(|number| replaced.get(number)) {
            Some(text) => whole.push_str(text),
            None => whole.push(character),
        }
    }
    whole
}

/// The first answer that `look` has for a key or a string in `value`. It is also given the key above that.
fn find_text<T>(value: &Value, key: &str, look: &dyn Fn(&str, &str) -> Option<T>) -> Option<T> {
    match value {
        Value::String(text) => look(key, text),
        Value::Array(items) => items.iter().find_map(|item| find_text(item, "", look)),
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, value)| look("", key).or_else(|| find_text(value, key, look))),
        _ => None,
    }
}

fn error_at(marked: &str, mark: char, message: &str) -> yaml::Error {
    let before = &marked[..marked.find(mark).unwrap_or_default()];
    yaml::Error {
        line: text::count_lines(before.as_bytes()) + 1,
        message: message.into(),
    }
}
