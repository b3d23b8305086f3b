//! Passwords, and where the first one may come from.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use crate::{
    charm::{Expression, Initial},
    cluster::{View, kinds::SECRET},
    engine::model::{Application, Problem, Result},
    render::{Renderer, missing_computed},
    text,
};

/// Makes a password: the initial value if there is one, or else `length` random letters and digits.
pub async fn make(
    app: &Application,
    renderer: &Renderer<'_>,
    length: usize,
    initial: Option<&Initial>,
) -> Result<String> {
    let seed = match initial {
        None => String::new(),
        Some(Initial::Value(expression)) => text_of(renderer, expression)?,
        Some(Initial::Secret { secret, key }) => {
            read(app, &text_of(renderer, secret)?, key).await?
        }
    };
    if seed.is_empty() {
        return random(length);
    }
    tracing::info!("a generated password takes its initial value");
    Ok(seed)
}

/// The expression's value as text, or empty if it gives nothing.
fn text_of(renderer: &Renderer, expression: &Expression) -> Result<String> {
    match evaluate(renderer, expression).map_err(|problem| problem.about("`initial`"))? {
        Value::Null => Ok(String::new()),
        value => Ok(text::of_value(&value)),
    }
}

async fn read(app: &Application, name: &str, key: &str) -> Result<String> {
    if name.is_empty() {
        return Ok(String::new());
    }
    let secrets = app.cluster.api_of(SECRET, Some(&app.owner.namespace));
    let Some(secret) = secrets.view(View::Whole).get(name).await? else {
        return Ok(String::new());
    };
    // A random value would replace the one that is in use under its right name.
    let Some(encoded) = secret["data"][key].as_str() else {
        let keys = secret["data"]
            .as_object()
            .into_iter()
            .flat_map(|data| data.keys());
        let hint = text::did_you_mean(key, keys.map(String::as_str));
        return Err(Problem::blocked(format!(
            "`initial`: Secret/{name} has no key `{key}`{hint}"
        )));
    };
    String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap_or_default())
        .map_err(|_| Problem::blocked(format!("`{key}` of Secret/{name} is not text")))
}

fn random(length: usize) -> Result<String> {
    let mut password = String::new();
    while password.len() < length {
        let mut bytes = [0; 128];
        getrandom::fill(&mut bytes)
            .map_err(|error| Problem::pending(format!("there are no random numbers: {error}")))?;
        // Dropping the rest, and not mapping them, keeps each character as likely as any other.
        let characters = bytes.map(|byte| char::from(byte & 0x7f));
        password.extend(characters.iter().filter(|c| c.is_ascii_alphanumeric()));
    }
    password.truncate(length);
    Ok(password)
}

/// The expression's value, or null if it is undefined. It fails if a computed value is missing, as what is
/// stored for good must not take a value that failed for one that is absent.
pub(super) fn evaluate(renderer: &Renderer, expression: &Expression) -> Result<Value> {
    if let Some(name) = missing_computed(renderer, expression) {
        return Err(Problem::pending(format!(
            "`computed.{name}` has no value yet"
        )));
    }
    let value = renderer.optional_value_in(renderer.scope(), expression);
    value
        .with_context(|| format!("`{}`", expression.0))
        .map_err(Problem::in_charm)
}
