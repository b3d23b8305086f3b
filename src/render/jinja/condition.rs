//! An object's own readiness condition, which is evaluated even when its template is not at hand.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use minijinja::{Environment, UndefinedBehavior, context, value::Serde};

use super::{environment, rewrite};

/// A lenient environment, as whatever a condition looks at may well be missing, at any depth.
static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = environment::bare();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment
});

/// Whether `expression` is true of `object`.
pub fn holds(expression: &str, object: &serde_json::Value) -> Result<bool> {
    let compilable =
        rewrite::expression(expression).map_err(|error| anyhow!(environment::describe(&error)))?;
    let value = ENVIRONMENT
        .compile_expression_owned(compilable)
        .and_then(|compiled| compiled.eval(context!(object => Serde(object))));
    match value {
        Ok(value) => Ok(value.is_true()),
        // Such as the length of a list that is not there yet.
        Err(error)
            if matches!(
                error.kind(),
                minijinja::ErrorKind::InvalidOperation | minijinja::ErrorKind::UndefinedError
            ) =>
        {
            Ok(false)
        }
        Err(error) => Err(anyhow!(environment::describe(&error))),
    }
}
