//! Reads a document past its mistakes, so that all of them can be reported at once.

use anyhow::Error;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::{describe, value};

const MOST_ERRORS: usize = 100;

/// Like [`super::from_str`], but drops each faulty key and tries again. Each error comes with its key.
pub fn salvage<T: DeserializeOwned>(text: &str) -> (Option<T>, Vec<(String, Error)>) {
    let mut document = match value(text) {
        Ok(Value::Null) => Map::new().into(),
        Ok(document) => document,
        Err(error) => return (None, vec![(String::new(), error)]),
    };
    let mut errors: Vec<(String, Error)> = Vec::new();
    while errors.len() < MOST_ERRORS {
        let error = match serde_path_to_error::deserialize(document.clone()) {
            Ok(read) => return (Some(read), errors),
            Err(error) => error,
        };
        let key = error.path().to_string().trim_start_matches('.').to_owned();
        let cause = error.inner().to_string();
        let missing = cause
            .strip_prefix("missing field `")
            .map(|name| format!("{key}.{}", name.trim_end_matches('`')));
        let was_dropped = missing.is_some_and(|name| {
            errors
                .iter()
                .any(|(key, _)| key == name.trim_start_matches('.'))
        });
        if !was_dropped {
            errors.push((key, describe(&error, Some(text))));
        }
        if remove(&mut document, &error.path().iter().collect::<Vec<_>>()).is_none() {
            break;
        }
    }
    (None, errors)
}

/// An item of a list stays, or the places of later ones would be wrong.
fn remove(value: &mut Value, path: &[&Segment]) -> Option<Value> {
    match path {
        [Segment::Map { key }] => value.as_object_mut()?.shift_remove(key),
        [Segment::Map { key }, rest @ ..] => remove(value.get_mut(key)?, rest),
        [Segment::Seq { index }, rest @ ..] => remove(value.get_mut(index)?, rest),
        _ => None,
    }
}
