//! Template values to JSON and text, within bounds: a value that shares its parts can be vast.

use std::fmt::{self, Write};

use minijinja::{
    Error, ErrorKind, Value,
    value::{ArgType, ValueKind},
};

const MAX_VALUE_BYTES: usize = 32 << 20;
const BYTES_PER_NODE: usize = 64;
pub const MAX_DEPTH: usize = 100;

/// The error that a filter or a function gives for a value that it cannot take.
pub fn invalid(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

/// A filter's text. Unlike `&str`, it tells an undefined value, which a step may wait for, from a wrong one.
pub struct Text<'a>(pub &'a str);

impl<'a> ArgType<'a> for Text<'_> {
    type Output = Text<'a>;

    fn from_value(value: Option<&'a Value>) -> Result<Text<'a>, Error> {
        if value.is_some_and(Value::is_undefined) {
            return Err(ErrorKind::UndefinedError.into());
        }
        <&str>::from_value(value).map(Text)
    }
}

/// The error for a value that passes the limit on size or depth.
pub fn too_large() -> Error {
    invalid("one value passes the limit of 32 MiB or 100 levels")
}

/// The value as JSON. Unlike serialising it, this refuses undefined parts.
pub fn to_json(value: &Value) -> Result<serde_json::Value, Error> {
    convert(value, 0, &mut MAX_VALUE_BYTES.clone())
}

fn convert(value: &Value, depth: usize, room: &mut usize) -> Result<serde_json::Value, Error> {
    let size = BYTES_PER_NODE + value.as_str().map_or(0, str::len);
    *room = room
        .checked_sub(size)
        .filter(|_| depth <= MAX_DEPTH)
        .ok_or_else(too_large)?;
    match value.kind() {
        ValueKind::Undefined => Err(Error::new(
            ErrorKind::UndefinedError,
            "a value, or a part of it, is undefined",
        )),
        ValueKind::Seq | ValueKind::Iterable => value
            .try_iter()?
            .checked()
            .map(|item| convert(&item?, depth + 1, room))
            .collect(),
        ValueKind::Map => {
            let entry = |key: Value| {
                Ok((
                    key.to_string(),
                    convert(&value.get_item(&key)?, depth + 1, room)?,
                ))
            };
            value.try_iter()?.map(entry).collect()
        }
        _ => serde_json::to_value(value).map_err(invalid),
    }
}

/// About how many bytes the value holds. Counting stops once it has passed `limit`.
pub fn size_up_to(value: &Value, limit: usize) -> usize {
    let mut size = 0;
    let mut uncounted = vec![value.clone()];
    while let Some(value) = uncounted.pop().filter(|_| size <= limit) {
        size += value.as_str().map_or(0, str::len);
        // Other iterables hold nothing yet, and some can be read only once.
        if !matches!(value.kind(), ValueKind::Seq | ValueKind::Map) {
            continue;
        }
        for part in value.try_iter().into_iter().flatten() {
            size += size_of::<Value>();
            if size > limit {
                break;
            }
            if value.kind() == ValueKind::Map {
                uncounted.extend(value.get_item(&part));
            }
            uncounted.push(part);
        }
    }
    size
}

/// The value as Python would print it.
pub fn to_text(value: &Value) -> Result<String, Error> {
    struct Bounded(String);
    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            if self.0.len() + text.len() > MAX_VALUE_BYTES {
                Err(fmt::Error)
            } else {
                self.0.write_str(text)
            }
        }
    }
    if matches!(value.kind(), ValueKind::Seq | ValueKind::Map) {
        to_json(value)?;
    }
    let mut text = Bounded(String::new());
    write!(text, "{value}").map_err(|_| too_large())?;
    Ok(text.0)
}
