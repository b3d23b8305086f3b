//! Finds the line of a key, by walking to it and letting the parser place an error there.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_path_to_error::{Path, Segment};

/// The line where `path` starts, or else where the part of it that exists does.
pub fn line_of(text: &str, path: &Path) -> Option<usize> {
    walk_to(text, &path.iter().collect::<Vec<_>>())
}

/// The line where a path such as `steps[0].when` starts, or else the part of it that exists.
pub fn line_at(text: &str, path: &str) -> Option<usize> {
    let segment = |part: &str| match part.strip_suffix(']').and_then(|index| index.parse().ok()) {
        Some(index) => Segment::Seq { index },
        None => Segment::Map { key: part.into() },
    };
    let segments: Vec<_> = path
        .split(['.', '['])
        .filter(|part| !part.is_empty())
        .map(segment)
        .collect();
    walk_to(text, &segments.iter().collect::<Vec<_>>())
}

fn walk_to(text: &str, segments: &[&Segment]) -> Option<usize> {
    if segments.is_empty() {
        return None;
    }
    let error = Walk(segments)
        .deserialize(serde_yaml::Deserializer::from_str(text))
        .err()?;
    error.location().map(|at| at.line())
}

struct Walk<'a>(&'a [&'a Segment]);

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        if let [Segment::Seq { index }, rest @ ..] = self.0 {
            for _ in 0..*index {
                access.next_element::<IgnoredAny>()?;
            }
            access.next_element_seed(Walk(rest))?;
        }
        Err(de::Error::custom("here"))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        if let [
            Segment::Map { key: wanted } | Segment::Enum { variant: wanted },
            rest @ ..,
        ] = self.0
        {
            while let Some(found) = access.next_key_seed(KeyTest {
                wanted,
                is_last: rest.is_empty(),
            })? {
                if found {
                    return access.next_value_seed(Walk(rest));
                }
                access.next_value::<IgnoredAny>()?;
            }
        }
        Err(de::Error::custom("here"))
    }
}

struct KeyTest<'a> {
    wanted: &'a str,
    is_last: bool,
}

impl<'de> DeserializeSeed<'de> for KeyTest<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyTest<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        let found = key == self.wanted;
        if found && self.is_last {
            Err(E::custom("here"))
        } else {
            Ok(found)
        }
    }
}
