//! The filter `documents`, by which an expression reads a file under `templates/`.

use minijinja::{Environment, Error, State, Value, value::Serde};

use super::convert::invalid;
use crate::{redact, yaml};

/// Adds the filter `documents`, which needs an environment that can load templates.
pub fn register(environment: &mut Environment) {
    environment.add_filter("documents", documents);
}

/// The YAML documents that a template gives, with the names that the expression has.
fn documents(state: &State, name: &str) -> Result<Value, Error> {
    // Each render starts its count of depth anew, so one that names itself would never end.
    if !state.name().starts_with('<') {
        return Err(invalid(
            "`documents` is for expressions in charm.yaml; in a template, use `include`",
        ));
    }
    let mut names = Vec::new();
    for known in state.known_variables() {
        names.extend(
            state
                .lookup(&known)
                .map(|value| (known.into_owned(), value)),
        );
    }
    let text = state.get_template(name)?.render(Value::from_pairs(names))? + "\n";
    let documents =
        yaml::documents(&text).map_err(|error| invalid(format!("templates/{name}: {error:#}")))?;
    let values: Vec<_> = documents
        .into_iter()
        .map(|document| document.value)
        .collect();
    values.iter().for_each(redact::learn_secret);
    Ok(Serde(values).into())
}
