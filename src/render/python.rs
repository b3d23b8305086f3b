//! The filters and methods where minijinja's own differ from Jinja2's in ways that change objects.

use std::fmt::Write;

use minijinja::{
    AutoEscape, Environment, Error, State, Value,
    value::{Kwargs, Rest, ValueOrKwargs, from_args},
};
use serde_json::Value as Json;

use super::convert;

pub fn register(environment: &mut Environment) {
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_filter("tojson", tojson);
    environment.add_filter("indent", indent);
    environment.add_filter("escape", escape);
    environment.add_filter("e", escape);
    environment.add_filter("truncate", minijinja_contrib::filters::truncate);
    // The Kubernetes namespace shadows Jinja's function of that name.
    environment.add_function("scope", minijinja::functions::namespace);
}

/// Whether YAML ends a line at `c`.
pub fn is_line_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Indents after every kind of line break, so that no line can leave its block scalar.
fn indent(state: &State, value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    let (width, first, blank, named): (Option<usize>, Option<bool>, Option<bool>, Kwargs) = from_args(&arguments)?;
    let width = width.or(named.get("width")?).unwrap_or(4);
    let first = first.or(named.get("first")?).unwrap_or(false);
    let blank = blank.or(named.get("blank")?).unwrap_or(false);
    named.assert_all_used()?;
    if value.is_undefined() {
        return Err(minijinja::ErrorKind::UndefinedError.into());
    }
    let text = convert::to_text(value)?.replace("\r\n", "\n");
    let lines = || text.split(is_line_break);
    state.consume_fuel((width as u64).saturating_mul(lines().count() as u64) / 64)?;
    let mut out = String::new();
    for (position, line) in lines().enumerate() {
        let padded = if position == 0 { first } else { blank || !line.is_empty() };
        out.push_str(if position == 0 { "" } else { "\n" });
        out.extend(std::iter::repeat_n(' ', if padded { width } else { 0 }));
        out.push_str(line);
    }
    let takes_charge = value.is_safe() || *state.auto_escape() != AutoEscape::Json;
    Ok(if takes_charge { Value::from_safe_string(out) } else { out.into() })
}

fn escape(text: String) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\'', "&#39;").replace('"', "&#34;")
}

/// JSON as Jinja2 writes it: sorted, spaced and escaped. Inside a block scalar, every byte counts.
fn tojson(value: &Value, indent: Option<usize>, named: Kwargs) -> Result<Value, Error> {
    let indent = indent.or(named.get("indent")?).map(|width| width.min(16));
    named.assert_all_used()?;
    let mut json = convert::to_json(value)?;
    json.sort_all_objects();
    let mut out = String::new();
    write_json(&mut out, &json, indent, 0);
    Ok(Value::from_safe_string(out))
}

fn write_json(out: &mut String, value: &Json, indent: Option<usize>, depth: usize) {
    let (brackets, members): (_, Vec<_>) = match value {
        Json::Array(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
        Json::Object(map) => (['{', '}'], map.iter().map(|(key, value)| (Some(key.as_str()), value)).collect()),
        scalar => return write_scalar(out, scalar),
    };
    let line_break = |depth: usize| indent.map(|width| format!("\n{}", " ".repeat(width * depth)));
    out.push(brackets[0]);
    for (position, (key, member)) in members.iter().enumerate() {
        let (comma, space) = if position == 0 { ("", "") } else { (",", " ") };
        out.extend([comma, line_break(depth + 1).as_deref().unwrap_or(space)]);
        if let Some(key) = key {
            write_scalar(out, &(*key).into());
            out.push_str(": ");
        }
        write_json(out, member, indent, depth + 1);
    }
    out.extend(line_break(depth).filter(|_| !members.is_empty()));
    out.push(brackets[1]);
}

fn write_scalar(out: &mut String, scalar: &Json) {
    for c in scalar.to_string().chars() {
        // Beyond U+FFFF Python writes surrogate pairs, which YAML cannot read.
        let is_escaped = matches!(c, '<' | '>' | '&' | '\'' | '\u{7f}'..='\u{ffff}');
        let _ = if is_escaped { write!(out, "\\u{:04x}", u32::from(c)) } else { out.write_char(c) };
    }
}
