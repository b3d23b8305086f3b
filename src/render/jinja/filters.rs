//! The filters and functions that kubecharm adds to Jinja's.

use std::{cell::RefCell, collections::HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{
    Environment, Error, State, Value,
    value::{ArgType, Serde},
};
use regex::Regex;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::{
    convert::{Text, invalid, to_json},
    printing, secrecy,
};
use crate::{
    charm::{ImageRef, rehome},
    redact, text, x509, yaml,
};

const MOST_PATTERNS: usize = 64;

/// Adds kubecharm's own filters and tests, and the function `fail`.
pub fn register(environment: &mut Environment) {
    let b64encode = |value: &Value| text_of_block(value).map(|text| BASE64_STANDARD.encode(text));
    for (name, filter) in [
        ("toyaml", Value::from_function(toyaml)),
        // As Ansible and some Python charms spell it.
        ("to_yaml", Value::from_function(toyaml)),
        ("fromyaml", Value::from_function(fromyaml)),
        ("fromjson", Value::from_function(fromjson)),
        ("b64encode", Value::from_function(b64encode)),
        ("b64decode", Value::from_function(b64decode)),
        ("sha256", Value::from_function(sha256)),
    ] {
        secrecy::add_filter(environment, name, filter);
    }
    environment.add_filter("bcrypt", bcrypt);
    // The output of `tojson`, `toyaml` or a macro, as a string like any other.
    environment.add_filter("text", |value: &Value| {
        text_of_block(value).map(str::to_owned)
    });
    environment.add_filter("merge", |base: &Value, over: &Value| {
        combine(base, over, false)
    });
    environment.add_filter("override", |base: &Value, over: &Value| {
        combine(base, over, true)
    });
    environment.add_filter("without_nulls", |value: &Value| {
        to_json(value).map(without_nulls).map(from_json)
    });
    environment.add_filter("image_ref", image_ref);
    environment.add_filter("rehome", |Text(image): Text, registry: Option<&str>| {
        rehome(image, registry.unwrap_or_default()).map_err(invalid)
    });
    environment.add_test("matching", matches);
    environment.add_test("certifying", x509::certifies);
    environment.add_function("fail", |message: &str| Err::<Value, _>(invalid(message)));
}

/// The text of a value that a block or a macro may have printed.
fn text_of_block(value: &Value) -> Result<&str, Error> {
    printing::note_filtered(value);
    Ok(Text::from_value(Some(value))?.0)
}

fn from_json(json: Json) -> Value {
    Serde(json).into()
}

fn toyaml(value: &Value) -> Result<Value, Error> {
    let text = yaml::to_string(&to_json(value)?);
    Ok(Value::from_safe_string(
        text.strip_suffix('\n').unwrap_or(&text).to_owned(),
    ))
}

fn fromyaml(Text(text): Text, fallback: Option<Value>) -> Result<Value, Error> {
    yaml::value(text)
        .map(from_json)
        .or_else(|error| fallback.ok_or_else(|| invalid(format!("not YAML: {error}"))))
}

fn fromjson(Text(text): Text, fallback: Option<Value>) -> Result<Value, Error> {
    if text.trim().is_empty() {
        return Ok(().into());
    }
    serde_json::from_str(text)
        .map(from_json)
        .or_else(|error| fallback.ok_or_else(|| invalid(format!("not JSON: {error}"))))
}

fn b64decode(Text(text): Text) -> Result<String, Error> {
    let bytes = BASE64_STANDARD
        .decode(text.split_whitespace().collect::<String>())
        .map_err(|_| invalid("not base64"))?;
    String::from_utf8(bytes).map_err(|_| invalid("the decoded bytes are not text"))
}

/// The hex digest of a string's bytes, or of any other value's JSON with its keys sorted.
fn sha256(value: &Value) -> Result<String, Error> {
    let mut json = to_json(value)?;
    json.sort_all_objects();
    Ok(hex::encode(Sha256::digest(
        json.as_str()
            .map_or_else(|| json.to_string(), str::to_owned),
    )))
}

/// Gives the same hash in every hook, as a new one would restart the workload. The salt is no digest of
/// the password: it is published with the hash, and would be far quicker to attack.
fn bcrypt(state: &State, Text(password): Text, salt: Option<&str>) -> Result<String, Error> {
    const COST: u32 = 10;
    let mut seed = salt.unwrap_or_default().to_owned();
    for name in ["namespace", "app_name"] {
        seed += &format!("/{}", state.lookup(name).unwrap_or_default());
    }
    let mut salt = [0; 16];
    salt.copy_from_slice(&Sha256::digest(seed)[..16]);
    let hash = bcrypt::non_truncating_hash_with_salt(password, COST, salt)
        .map_err(|_| invalid("bcrypt takes at most 71 bytes"))?
        .format_for_version(bcrypt::Version::TwoB);
    redact::learn(&hash);
    Ok(hash)
}

/// Whether the whole of `text` matches a regular expression.
fn matches(Text(text): Text, pattern: &str) -> Result<bool, Error> {
    thread_local! {
        /// A controller tests the same few patterns in every pass, and compiling one takes longer than the pass.
        static COMPILED: RefCell<HashMap<String, Regex>> = RefCell::default();
    }
    COMPILED.with_borrow_mut(|compiled| {
        if !compiled.contains_key(pattern) {
            if compiled.len() == MOST_PATTERNS {
                compiled.clear();
            }
            compiled.insert(
                pattern.to_owned(),
                Regex::new(&format!("^(?:{pattern})$")).map_err(invalid)?,
            );
        }
        Ok(compiled[pattern].is_match(text))
    })
}

/// Drops every null field of a map, at any depth.
pub fn without_nulls(value: Json) -> Json {
    match value {
        Json::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Json::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

fn image_ref(Text(reference): Text) -> Result<Value, Error> {
    let parts = ImageRef::parse(reference)
        .map_err(|error| invalid(format!("not an image reference: {error}")))?;
    Ok(Serde(parts).into())
}

fn combine(base: &Value, over: &Value, are_defaults: bool) -> Result<Value, Error> {
    let mut base = to_json(base)?;
    let over = to_json(over)?;
    if !over.is_null() {
        merge(&mut base, over, are_defaults)?;
    }
    Ok(from_json(base))
}

/// Merges `over` into `base`. Over defaults, an empty value changes nothing, and an unknown key is an error.
fn merge(base: &mut Json, over: Json, are_defaults: bool) -> Result<(), Error> {
    match (base, over) {
        (_, over) if are_defaults && (over.is_null() || over == "") => {}
        (Json::Object(base), Json::Object(over)) => {
            for (key, value) in over {
                if are_defaults && !base.contains_key(&key) {
                    let hint = text::did_you_mean(&key, base.keys().map(String::as_str));
                    return Err(invalid(format!("unknown key `{key}`{hint}")));
                }
                merge(
                    base.entry(key.clone()).or_insert(Json::Null),
                    value,
                    are_defaults,
                )
                .map_err(|error| {
                    invalid(format!("`{key}`: {}", error.detail().unwrap_or_default()))
                })?;
            }
        }
        (Json::Object(_), _) if are_defaults => return Err(invalid("a map is expected")),
        (Json::String(_), over) if are_defaults && !over.is_string() => {
            return Err(invalid("a string is expected"));
        }
        (base, over) => *base = over,
    }
    Ok(())
}
