//! Text to JSON values, with merges resolved and duplicate keys refused.

use std::{cell::Cell, fmt};

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value};

use super::{
    error::{Error, OURS},
    limits::{self, Budget},
    scalar,
};
use crate::text::count_lines;

/// One document of a YAML stream.
#[derive(Debug)]
pub struct Document {
    /// The line of its first key or string, from 1.
    pub line: usize,
    pub value: Value,
}

fn refuse<E: de::Error>(message: impl fmt::Display) -> E {
    E::custom(format_args!("{OURS}{message}"))
}

/// Parses documents one at a time, skipping empty ones and ending after the first error.
pub fn stream(text: &str) -> impl Iterator<Item = Result<Document, Error>> {
    stream_with(text, Duplicates::Refused)
}

/// What becomes of a key that a map has twice.
#[derive(Clone, Copy, PartialEq)]
pub enum Duplicates {
    Refused,
    /// As under Helm.
    LastWins,
}

/// As [`stream`], with a choice on duplicate keys.
pub fn stream_with(
    text: &str,
    duplicates: Duplicates,
) -> impl Iterator<Item = Result<Document, Error>> {
    let text = text.strip_prefix('\u{FEFF}').unwrap_or(text);
    let source = Source {
        text,
        duplicates,
        budget: Budget::new(text),
        first_offset: Cell::new(None),
    };
    let mut refusal = limits::scan(text).err();
    let mut parsers = refusal
        .is_none()
        .then(|| serde_yaml::Deserializer::from_str(text));
    let mut line = 1;
    let mut counted_to = 0;
    std::iter::from_fn(move || {
        if let Some(error) = refusal.take() {
            return Some(Err(error));
        }
        loop {
            let parsed = Node {
                source: &source,
                depth: 0,
            }
            .deserialize(parsers.as_mut()?.next()?);
            if let Some(offset) = source.first_offset.take() {
                line += count_lines(text.as_bytes().get(counted_to..offset).unwrap_or_default());
                counted_to = offset;
            }
            match parsed {
                Ok(Value::Null) => {}
                Ok(value) => return Some(Ok(Document { line, value })),
                Err(error) => {
                    parsers = None;
                    return Some(Err(Error::from(error).with_invisible_cause(text)));
                }
            }
        }
    })
}

struct Source<'a> {
    text: &'a str,
    duplicates: Duplicates,
    budget: Budget,
    first_offset: Cell<Option<usize>>,
}

impl Source<'_> {
    /// serde hides a scalar's style, but lends us a slice of the source, whose surroundings tell.
    fn is_plain(&self, scalar: &str) -> bool {
        let start = scalar
            .as_ptr()
            .addr()
            .wrapping_sub(self.text.as_ptr().addr());
        let Some((before, rest)) = self.text.split_at_checked(start) else {
            return false;
        };
        if self.first_offset.get().is_none() {
            self.first_offset.set(Some(start));
        }
        !matches!(rest.as_bytes().get(scalar.len()), Some(b'"' | b'\''))
            && !before.ends_with("!!str ")
    }
}

#[derive(Clone, Copy)]
struct Node<'a> {
    source: &'a Source<'a>,
    depth: usize,
}

impl Node<'_> {
    fn child<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == limits::MAX_DEPTH {
            return Err(refuse(limits::too_deep()));
        }
        Ok(Self {
            depth: self.depth + 1,
            ..self
        })
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.source.budget.spend(1, 0).map_err(refuse)?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_as_is {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_as_is!(visit_bool: bool, visit_i64: i64, visit_u64: u64);

    fn visit_i128<E: de::Error>(self, value: i128) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        Number::from_f64(value)
            .map(Value::Number)
            .ok_or_else(|| refuse("JSON has no infinity or NaN; quote it"))
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.source.budget.spend(0, value.len()).map_err(refuse)?;
        Ok(value.into())
    }

    fn visit_borrowed_str<E: de::Error>(self, value: &'de str) -> Result<Value, E> {
        let is_plain = self.source.is_plain(value);
        match is_plain.then(|| scalar::retype(value)).flatten() {
            Some(typed) => Ok(typed),
            None => self.visit_str(value),
        }
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Value, A::Error> {
        Err(refuse(
            "a value starts with `!`, which YAML reads as a tag; quote it",
        ))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let child = self.child()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(child)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let child = self.child()?;
        let mut map = Map::new();
        let mut merged = Vec::new();
        while let Some(key) = access.next_key_seed(Key {
            node: child,
            siblings: &map,
        })? {
            match (key, access.next_value_seed(child)?) {
                (Some(key), value) => {
                    map.insert(key, value);
                }
                (None, Value::Array(maps)) => merged.extend(maps),
                (None, map) => merged.push(map),
            }
        }
        for defaults in merged {
            let Value::Object(defaults) = defaults else {
                return Err(refuse("`<<` takes a map or a list of maps"));
            };
            for (key, value) in defaults {
                map.entry(key).or_insert(value);
            }
        }
        Ok(Value::Object(map))
    }
}

/// A map's key, or `None` for `<<`. Checking it inside the visitor gives errors the key's own line.
struct Key<'a> {
    node: Node<'a>,
    siblings: &'a Map<String, Value>,
}

impl Key<'_> {
    fn accept<E: de::Error>(&self, key: Value) -> Result<Option<String>, E> {
        let key = match key {
            Value::String(key) => key,
            other => other.to_string(),
        };
        if self.siblings.contains_key(&key) && self.node.source.duplicates == Duplicates::Refused {
            return Err(refuse(format_args!("duplicate key `{key}`")));
        }
        Ok(Some(key))
    }
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = Option<String>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_as_node {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, key: $type) -> Result<Self::Value, E> {
            self.accept(self.node.$method(key)?)
        }
    )*};
}

impl<'de> Visitor<'de> for Key<'_> {
    type Value = Option<String>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string as the key")
    }

    visit_as_node!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_borrowed_str<E: de::Error>(self, key: &'de str) -> Result<Self::Value, E> {
        if key == "<<" && self.node.source.is_plain(key) {
            return Ok(None);
        }
        self.accept(self.node.visit_borrowed_str(key)?)
    }
}
