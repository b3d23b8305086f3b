//! The methods of Python's strings, lists and maps that minijinja-contrib lacks.

use minijinja::{
    Error, State, Value,
    value::{Tuple, ValueKind, from_args},
};
use minijinja_contrib::pycompat::unknown_method_callback;

use super::{convert::invalid, mutable, secrecy};

/// Calls a Python method that minijinja does not know.
pub fn call(
    state: &mut State,
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let result = ours_or_contribs(state, value, method, arguments)?;
    if value.as_str().is_some() {
        secrecy::pass_on(value, &result);
    }
    Ok(result)
}

fn ours_or_contribs(
    state: &mut State,
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let known = match (value.as_str(), value.kind(), method, arguments) {
        // Only a mutable list needs one.
        (_, _, "_snapshot", []) => return Ok(value.clone()),
        (Some(text), ..) => of_string(state, text, method, arguments)?,
        (_, ValueKind::Seq | ValueKind::Map, "copy", []) => Some(mutable::copy(value)?),
        (_, ValueKind::Seq, "index", [wanted]) => {
            let at = value.try_iter()?.position(|item| item == *wanted);
            Some(
                at.ok_or_else(|| invalid("the list has no such item"))?
                    .into(),
            )
        }
        _ => None,
    };
    let Some(result) = known else {
        return unknown_method_callback(state, value, method, arguments);
    };
    // Each takes time and memory in proportion to its value.
    state.consume_fuel(value.len().unwrap_or(0) as u64)?;
    Ok(result)
}

fn of_string(
    state: &State,
    text: &str,
    method: &str,
    arguments: &[Value],
) -> Result<Option<Value>, Error> {
    let argument = || from_args::<(&str,)>(arguments).map(|(argument,)| argument);
    let tuple = |parts: [&str; 3]| Value::from(Tuple::new(parts.map(Value::from).into()));
    Ok(Some(match method {
        "removeprefix" => text.strip_prefix(argument()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(argument()?).unwrap_or(text).into(),
        "partition" => {
            let separator = argument()?;
            tuple(
                text.split_once(separator)
                    .map_or([text, "", ""], |(head, tail)| [head, separator, tail]),
            )
        }
        "rpartition" => {
            let separator = argument()?;
            tuple(
                text.rsplit_once(separator)
                    .map_or(["", "", text], |(head, tail)| [head, separator, tail]),
            )
        }
        "rsplit" => {
            let (separator, most): (&str, Option<i64>) = from_args(arguments)?;
            let most = most
                .and_then(|most| usize::try_from(most).ok())
                .unwrap_or(text.len());
            text.rsplitn(most.saturating_add(1), separator)
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
                .collect()
        }
        "format" => return check_format(state, text, arguments).map(|()| None),
        "zfill" => {
            let (width,): (u8,) = from_args(arguments)?;
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            format!(
                "{sign}{digits:0>width$}",
                width = usize::from(width).saturating_sub(sign.len())
            )
            .into()
        }
        _ => return Ok(None),
    }))
}

/// Refuses a `format` with vast widths or undefined arguments. minijinja-contrib would pad before it
/// charges any fuel, and print an undefined value as nothing.
fn check_format(state: &State, text: &str, arguments: &[Value]) -> Result<(), Error> {
    let fields = text
        .split('{')
        .skip(1)
        .filter_map(|rest| rest.split('}').next()?.split_once(':'));
    let numbers = fields.flat_map(|(_, spec)| spec.split(|c: char| !c.is_ascii_digit()));
    if numbers
        .map(|digits| digits.parse::<f64>().unwrap_or(0.0))
        .sum::<f64>()
        > 1e6
    {
        return Err(invalid("a format's widths pass the limit of 1,000,000"));
    }
    let named = arguments.last().filter(|last| last.is_kwargs()).into_iter();
    let named = named.flat_map(|named| {
        named
            .try_iter()
            .into_iter()
            .flatten()
            .filter_map(|name| named.get_item(&name).ok())
    });
    refuse_undefined(state, arguments.iter().cloned().chain(named))
}

/// Fails on an undefined value as printing would, which spares the result of an `if` without `else`.
pub fn refuse_undefined(state: &State, values: impl Iterator<Item = Value>) -> Result<(), Error> {
    values
        .filter(Value::is_undefined)
        .try_for_each(|value| minijinja::filters::string(state, &value).map(drop))
}
