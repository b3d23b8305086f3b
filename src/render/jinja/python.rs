//! The filters, tests and functions where minijinja's own differ from Jinja2's in ways that change objects.

use std::fmt::Write;

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, State, Value, context,
    value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args},
};
use minijinja_contrib::filters as contrib;
use serde_json::Value as Json;

use super::{convert, methods, methods::refuse_undefined, secrecy};

/// Replaces minijinja's versions with ones that act as Jinja2's, and adds Python's methods.
pub fn register(environment: &mut Environment) {
    environment.set_unknown_method_callback(methods::call);
    for (name, filter) in [
        ("tojson", Value::from_function(tojson)),
        ("escape", Value::from_function(escape)),
        ("e", Value::from_function(escape)),
        ("truncate", Value::from_function(truncate)),
        ("wordwrap", Value::from_function(wordwrap)),
        ("striptags", Value::from_function(contrib::striptags)),
    ] {
        secrecy::add_filter(environment, name, filter);
    }
    environment.add_filter("indent", indent);
    environment.add_filter("center", center);
    environment.add_filter("default", default);
    environment.add_filter("d", default);
    environment.add_filter("join", join);
    environment.add_filter("wordcount", contrib::wordcount);
    environment.add_filter("filesizeformat", contrib::filesizeformat);
    environment.add_test("sequence", |value: &Value| {
        matches!(
            value.kind(),
            ValueKind::Seq | ValueKind::String | ValueKind::Map
        )
    });
    environment.add_function("joiner", minijinja_contrib::globals::joiner);
    environment.add_function("dict", dict);
    // What `rewrite` turns `namespace()` and the operator `%` into.
    environment.add_function("_namespace", minijinja::functions::namespace);
    environment.add_function("_percent", percent);
}

/// Builds a map from maps, or, as Python's `dict` does, from lists of pairs.
fn dict(arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let mut entries = Vec::new();
    for argument in arguments.into_values() {
        for item in argument.try_iter()? {
            if argument.kind() == ValueKind::Map {
                entries.push((item.clone(), argument.get_item(&item)?));
            } else if item.len() == Some(2) {
                entries.push((item.get_item_by_index(0)?, item.get_item_by_index(1)?));
            } else {
                return Err(convert::invalid("dict() takes a map, or a list of pairs"));
            }
        }
    }
    Ok(Value::from_pairs(entries))
}

/// Gives positional arguments their `names`. Python takes by position what these filters only take by name.
fn by_name(names: &[&'static str], arguments: Rest<ValueOrKwargs>) -> Result<Kwargs, Error> {
    let arguments = arguments.into_values();
    let (placed, named): (&[Value], Kwargs) = from_args(&arguments)?;
    if placed.len() > names.len() {
        return Err(ErrorKind::TooManyArguments.into());
    }
    let named = named.args().map(|name| Ok((name, named.peek(name)?)));
    names
        .iter()
        .copied()
        .zip(placed.iter().cloned())
        .map(Ok)
        .chain(named)
        .collect()
}

fn truncate(
    state: &mut State,
    value: &Value,
    arguments: Rest<ValueOrKwargs>,
) -> Result<Value, Error> {
    let named = by_name(&["length", "killwords", "end", "leeway"], arguments)?;
    contrib::truncate(state, value, named)
}

fn wordwrap(value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let names = [
        "width",
        "break_long_words",
        "wrapstring",
        "break_on_hyphens",
    ];
    contrib::wordwrap(value, by_name(&names, arguments)?)
}

fn default(value: Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let named = by_name(&["default_value", "boolean"], arguments)?;
    // Asking for an `Option` would turn a fallback of `none` into the empty string.
    let fallback = if named.has("default_value") {
        named.get("default_value")?
    } else {
        Value::from("")
    };
    let replaces_false = named
        .get::<Option<Value>>("boolean")?
        .is_some_and(|boolean| boolean.is_true());
    named.assert_all_used()?;
    Ok(
        if value.is_undefined() || (replaces_false && !value.is_true()) {
            fallback
        } else {
            value
        },
    )
}

fn join(state: &mut State, items: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let items = if items.is_undefined() {
        items.clone()
    } else {
        items.try_iter()?.collect()
    };
    refuse_undefined(state, items.try_iter()?)?;
    Value::from_function(minijinja::filters::join)
        .call(state, &[vec![items], arguments.into_values()].concat())
}

fn percent(state: &mut State, left: Value, right: Value) -> Result<Value, Error> {
    if left.as_str().is_none() {
        return state
            .env()
            .compile_expression("left % right")?
            .eval(context!(left, right));
    }
    let values = if right.is_tuple() {
        right.try_iter()?.collect()
    } else {
        vec![right]
    };
    state.apply_filter("format", &[vec![left], values].concat())
}

fn center(state: &State, text: &str, width: Option<u16>) -> Result<String, Error> {
    let width = usize::from(width.unwrap_or(80));
    state.consume_fuel(width as u64 / 64)?;
    let room = width.saturating_sub(text.chars().count());
    // Python gives an odd space to the left if the width is odd.
    let left = room / 2 + (room & width & 1);
    Ok(format!(
        "{:left$}{text}{:right$}",
        "",
        "",
        right = room - left
    ))
}

/// Whether YAML ends a line at `c`.
pub fn is_line_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Indents after every kind of line break, so that no line can leave its block scalar.
fn indent(state: &State, value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    let (width, first, blank, named): (Option<usize>, Option<bool>, Option<bool>, Kwargs) =
        from_args(&arguments)?;
    let width = width.or(named.get("width")?).unwrap_or(4);
    let first = first.or(named.get("first")?).unwrap_or(false);
    let blank = blank.or(named.get("blank")?).unwrap_or(false);
    named.assert_all_used()?;
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    let text = convert::to_text(value)?.replace("\r\n", "\n");
    let lines = || text.split(is_line_break);
    state.consume_fuel((width as u64).saturating_mul(lines().count() as u64) / 64)?;
    let mut out = String::new();
    for (position, line) in lines().enumerate() {
        let padded = if position == 0 {
            first
        } else {
            blank || !line.is_empty()
        };
        out.push_str(if position == 0 { "" } else { "\n" });
        out.extend(std::iter::repeat_n(' ', if padded { width } else { 0 }));
        out.push_str(line);
    }
    let takes_charge = value.is_safe() || *state.auto_escape() != AutoEscape::Json;
    Ok(if takes_charge {
        Value::from_safe_string(out)
    } else {
        out.into()
    })
}

/// Escapes text for HTML and XML.
pub fn escape(text: String) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('\'', "&#39;")
        .replace('"', "&#34;")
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
        Json::Object(map) => (
            ['{', '}'],
            map.iter()
                .map(|(key, value)| (Some(key.as_str()), value))
                .collect(),
        ),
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
        let _ = if is_escaped {
            write!(out, "\\u{:04x}", u32::from(c))
        } else {
            out.write_char(c)
        };
    }
}
