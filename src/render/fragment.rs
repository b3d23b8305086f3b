//! The small templates of an interface, each of which gives a YAML map.

use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail};
use minijinja::{Environment, Value, value::Serde};
use serde_json::{Map, Value as Json};

use super::{
    jinja::{environment, rewrite},
    watchdog,
};
use crate::yaml;

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(environment::for_fragments);

/// Renders one of an interface's templates to a map. It sees only `names`.
pub fn render_fragment(source: &str, names: &Json) -> Result<Map<String, Json>> {
    render(source, Serde(names).into())
}

/// Renders `source` and parses it as a YAML map, leaving out each key whose value is null.
pub(super) fn render(source: &str, context: Value) -> Result<Map<String, Json>> {
    let _watched = watchdog::watch("an interface's template");
    let text = rewrite::template(source.to_owned(), "<interface>")
        .and_then(|source| ENVIRONMENT.render_str(&source, context))
        .map_err(|error| anyhow!(environment::describe(&error)))?;
    match yaml::value(&text) {
        Ok(Json::Null) => Ok(Map::new()),
        Ok(Json::Object(mut fields)) => {
            fields.retain(|_, value| !value.is_null());
            Ok(fields)
        }
        // Not the parser's message, which could quote a password.
        _ => bail!("the interface's template does not give a YAML map"),
    }
}
