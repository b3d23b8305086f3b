//! YAML that another program will read by its own rules, such as Pebble or a workload.

use std::fmt;

use serde::{
    Deserialize,
    de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_yaml::{Mapping, Value as Yaml};

use super::{Error, limits};

/// The documents of a text that may have tags and keys of any type. A tag is dropped.
pub fn of_any_dialect(text: &str) -> Result<Vec<Value>, Error> {
    limits::scan(text)?;
    let documents = serde_yaml::Deserializer::from_str(text);
    documents
        .map(|document| Ok(to_json(Yaml::deserialize(document)?)))
        .collect()
}

/// The first document that is not empty, with each scalar but null as the text that it was written as. That is
/// how Go reads `027` or `off` into a string.
pub fn all_as_text(text: &str) -> Result<Value, Error> {
    let twice =
        serde_yaml::Deserializer::from_str(text).zip(serde_yaml::Deserializer::from_str(text));
    for (first, second) in twice {
        // serde gives a scalar's text only to one who asks for a string, so the first reading finds the scalars.
        let shape = Yaml::deserialize(first)?;
        let mut written = AsText(&shape).deserialize(second)?;
        if !written.is_null() {
            written.apply_merge()?;
            return Ok(to_json(written));
        }
    }
    Ok(Value::Null)
}

fn to_json(value: Yaml) -> Value {
    match value {
        Yaml::Sequence(items) => items.into_iter().map(to_json).collect(),
        Yaml::Mapping(entries) => {
            let entry = |(key, value)| (crate::text::of_value(&to_json(key)), to_json(value));
            entries.into_iter().map(entry).collect()
        }
        Yaml::Tagged(tagged) => to_json(tagged.value),
        scalar => serde_json::to_value(scalar).unwrap_or_default(),
    }
}

/// Reads a value of a known shape.
struct AsText<'a>(&'a Yaml);

impl<'de> DeserializeSeed<'de> for AsText<'_> {
    type Value = Yaml;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Yaml, D::Error> {
        match self.0 {
            Yaml::Sequence(_) | Yaml::Mapping(_) => from.deserialize_any(self),
            Yaml::Bool(_) | Yaml::Number(_) => String::deserialize(from).map(Yaml::String),
            _ => Yaml::deserialize(from),
        }
    }
}

impl<'de> Visitor<'de> for AsText<'_> {
    type Value = Yaml;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Yaml, A::Error> {
        let mut items = Vec::new();
        for shape in self.0.as_sequence().into_iter().flatten() {
            items.extend(access.next_element_seed(AsText(shape))?);
        }
        Ok(Yaml::Sequence(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Yaml, A::Error> {
        let mut entries = Mapping::new();
        for (key, value) in self.0.as_mapping().into_iter().flatten() {
            let entry = access.next_entry_seed(AsText(key), AsText(value))?;
            entries.extend([entry.ok_or_else(|| A::Error::custom("the map ends early"))?]);
        }
        Ok(Yaml::Mapping(entries))
    }
}
