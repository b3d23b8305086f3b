//! The fields in which two outcomes differ, and how they are shown.

use std::collections::{BTreeMap, BTreeSet};

use console::style;
use regex::Regex;
use serde_json::Value;
use similar::TextDiff;

use crate::{redact, text, yaml};

/// Of what only one side has, more lines than this are only counted.
const MOST_LINES: usize = 12;

pub struct Difference {
    pub subject: String,
    /// The keys that lead to it, joined by dots. Empty if only one side has the subject.
    pub path: String,
    old: Value,
    new: Value,
}

/// Every field that is not the same on both sides. A missing one, a null and an empty list or map are alike.
pub fn between(old: &BTreeMap<String, Value>, new: &BTreeMap<String, Value>) -> Vec<Difference> {
    let mut found = Vec::new();
    for subject in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let [old, new] = [old, new].map(|side| side.get(subject).unwrap_or_default());
        compare(subject, String::new(), old, new, &mut found);
    }
    found
}

fn compare(subject: &str, path: String, old: &Value, new: &Value, found: &mut Vec<Difference>) {
    if old == new || (is_blank(old) && is_blank(new)) {
        return;
    }
    let is_lone_subject = path.is_empty() && (old.is_null() || new.is_null());
    match (fields(old), fields(new)) {
        (Some(olds), Some(news)) if !is_lone_subject && can_be_paired(old, new) => {
            for key in BTreeSet::from_iter(olds.keys().chain(news.keys())) {
                let [old, new] =
                    [&olds, &news].map(|side| side.get(key).copied().unwrap_or_default());
                let path = if path.is_empty() {
                    key.clone()
                } else {
                    format!("{path}.{key}")
                };
                compare(subject, path, old, new, found);
            }
        }
        _ => found.push(Difference {
            subject: subject.into(),
            path,
            old: old.clone(),
            new: new.clone(),
        }),
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|map| map.is_empty())
}

/// A map's values by key, or those of a list of maps by name, or else by position.
fn fields(value: &Value) -> Option<BTreeMap<String, &Value>> {
    match value {
        Value::Object(map) => Some(
            map.iter()
                .map(|(key, value)| (key.clone(), value))
                .collect(),
        ),
        Value::Array(items) if has_names(value) => Some(
            items
                .iter()
                .map(|item| (text::of_value(&item["name"]), item))
                .collect(),
        ),
        Value::Array(items) if items.iter().all(Value::is_object) => {
            Some((0..).map(|at: usize| at.to_string()).zip(items).collect())
        }
        _ => None,
    }
}

/// Lists without names are shown whole unless they are equally long, as one more item would shift all the others.
fn can_be_paired(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Array(olds), Value::Array(news)) => {
            has_names(old) == has_names(new) && (has_names(old) || olds.len() == news.len())
        }
        _ => old.is_object() && new.is_object(),
    }
}

fn has_names(list: &Value) -> bool {
    list.as_array().is_some_and(|items| {
        let names: BTreeSet<_> = items
            .iter()
            .filter_map(|item| item["name"].as_str())
            .collect();
        names.len() == items.len()
    })
}

impl Difference {
    /// What a scenario's `accept` calls it.
    pub fn name(&self) -> String {
        format!("{} {}", self.subject, self.path)
            .trim_end()
            .to_owned()
    }

    /// The lines that only the old side has, and those that only the new one has, with secrets masked.
    pub fn lines(&self) -> Vec<String> {
        if self.path.is_empty() && self.subject != "Ports" {
            return vec![match self.old.is_null() {
                true => line('+', "all of it"),
                false => line('-', "all of it"),
            }];
        }
        let is_secret = self.subject.starts_with("Secret/") && self.path.starts_with("data");
        let [old, new] = [&self.old, &self.new].map(|value| match value {
            Value::Null => String::new(),
            _ if is_secret => "***\n".to_owned(),
            Value::String(text) if text.trim_end().contains('\n') => redact::hide(text),
            Value::String(_) => format!("{}\n", redact::hide(&value.to_string())),
            _ => redact::hide(&yaml::to_string(&sorted(value))),
        });
        if old == new {
            let last = old
                .lines()
                .find(|line| line.contains("***"))
                .unwrap_or("***");
            return vec![
                line('-', last),
                line('+', &format!("{last}  (another value)")),
            ];
        }
        let diff = TextDiff::from_lines(&old, &new);
        let mut lines = Vec::new();
        for hunk in diff.unified_diff().context_radius(1).iter_hunks() {
            lines.extend((!lines.is_empty()).then(|| line(' ', "…")));
            for change in hunk.iter_changes() {
                let end = if change.missing_newline() && old.trim_end() == new.trim_end() {
                    "  (no line break)"
                } else {
                    ""
                };
                let sign = change.tag().to_string().chars().next().unwrap_or(' ');
                lines.push(line(
                    sign,
                    &format!("{}{end}", change.value().trim_end_matches('\n')),
                ));
            }
        }
        if (old.is_empty() || new.is_empty()) && lines.len() > MOST_LINES {
            let rest = lines.split_off(MOST_LINES - 1).len();
            lines.push(line(' ', &format!("and {rest} more lines")));
        }
        lines
    }
}

/// Whether `pattern` names this difference, or something above it. In it, `*` stands for any text.
pub fn is_named(pattern: &str, name: &str) -> bool {
    let pattern = regex::escape(pattern).replace(r"\*", ".*");
    Regex::new(&format!("^{pattern}($|[ ./])")).is_ok_and(|pattern| pattern.is_match(name))
}

fn sorted(value: &Value) -> Value {
    let mut value = value.clone();
    value.sort_all_objects();
    value
}

fn line(sign: char, content: &str) -> String {
    let line = style(format!(
        "{sign}   {}",
        console::truncate_str(&text::printable(content), 200, "…")
    ));
    match sign {
        '-' => line.red(),
        '+' => line.green(),
        _ => line.dim(),
    }
    .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_has_the_path_of_its_field() {
        let cases = "
- [{A: {a: 1, b: []}}, {A: {a: 1}}, []]
- [{A: {a: 1}}, {A: {a: '1'}, B: {b: 1}}, [A a, B]]
- [{A: {env: [{name: x, v: 1}, {name: z}]}}, {A: {env: [{name: z}, {name: x, v: 2}]}}, [A env.x.v]]
- [{A: {rules: [{a: 1}, {a: 2}]}}, {A: {rules: [{a: 1}, {a: 3}]}}, [A rules.1.a]]
- [{A: {rules: [{a: 1}]}}, {A: {rules: [{a: 0}, {a: 1}]}}, [A rules]]
- [{A: {args: [a, b]}}, {A: {args: [b, a]}}, [A args]]
";
        for (old, new, expected) in yaml::from_str::<Vec<(_, _, Vec<String>)>>(cases).unwrap() {
            assert_eq!(
                Vec::from_iter(between(&old, &new).iter().map(Difference::name)),
                expected
            );
        }
    }

    #[test]
    fn a_pattern_names_whole_keys() {
        let name = "Container/db files./etc/tls.key.mode";
        for (pattern, expected) in [
            ("Container/db", true),
            ("Container/d", false),
            ("* files.*.mode", true),
            ("Container/db files./etc", true),
            ("files", false),
        ] {
            assert_eq!(is_named(pattern, name), expected, "{pattern}");
        }
    }
}
