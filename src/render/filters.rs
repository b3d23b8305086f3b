//! The filters that kubecharm adds to Jinja's.

use minijinja::{Environment, Error, Value, value::Serde};

use super::convert::{invalid, to_json};
use crate::{charm::ImageRef, yaml};

pub fn register(environment: &mut Environment) {
    environment.add_filter("toyaml", toyaml);
    environment.add_filter("image_ref", image_ref);
}

fn toyaml(value: &Value) -> Result<Value, Error> {
    let json = to_json(value)?;
    let text = yaml::to_string(&json);
    Ok(Value::from_safe_string(text.strip_suffix('\n').unwrap_or(&text).to_owned()))
}

fn image_ref(reference: &str) -> Result<Value, Error> {
    let parts = ImageRef::parse(reference).map_err(|error| invalid(format!("not an image reference: {error}")))?;
    Ok(Serde(parts).into())
}
