//! Jinja, set up to agree with Python's Jinja2 and to keep an operator's text from becoming YAML.

use std::error::Error as _;

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, Output, State, UndefinedBehavior, Value,
};

use super::{clock, convert, documents, filters, mutable, python, quantity, rewrite};
use crate::{charm::Charm, yaml};

/// One unit is an instruction or 64 bytes, so this bounds a template's time and memory alike.
const FUEL: u64 = 4_000_000;

/// Any mode but `None` marks the output of macros and blocks as safe, so that it may span lines.
const CHECKED_TEXT: AutoEscape = AutoEscape::Custom(std::borrow::Cow::Borrowed("text"));

/// The environment for a charm's templates, which it loads on demand. `autoescape` prints values as JSON.
pub fn new(charm: &Charm, autoescape: bool) -> Environment<'static> {
    let mut environment = bare();
    documents::register(&mut environment);
    let templates = charm.templates.clone();
    environment.set_loader(move |name| match templates.read(name) {
        Ok(source) => source
            .map(|source| rewrite::template(source, name))
            .transpose(),
        Err(error) => Err(convert::invalid(format!("{error:#}"))),
    });
    let mode = if autoescape {
        AutoEscape::Json
    } else {
        CHECKED_TEXT
    };
    // Names in angle brackets are strings from charm.yaml, which never become YAML.
    environment.set_auto_escape_callback(move |name| {
        if name.starts_with('<') {
            CHECKED_TEXT
        } else {
            mode.clone()
        }
    });
    environment.set_formatter(print);
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment
}

/// The environment for an interface's templates, which include none and always print JSON.
pub fn for_fragments() -> Environment<'static> {
    let mut environment = bare();
    environment.set_auto_escape_callback(|_| AutoEscape::Json);
    environment.set_formatter(print);
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment
}

/// An environment with our filters and limits, but no templates.
pub fn bare() -> Environment<'static> {
    let mut environment = Environment::new();
    // Only then does an error name the variable that is undefined.
    environment.set_debug(true);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(200);
    python::register(&mut environment);
    mutable::register(&mut environment);
    filters::register(&mut environment);
    clock::register(&mut environment);
    quantity::register(&mut environment);
    environment
}

fn print(out: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    // The only undefined value that gets here is that of an `if` without `else`.
    if value.is_undefined() {
        return Ok(());
    }
    if value.is_safe() {
        return Ok(out.write_str(value.as_str().unwrap_or_default())?);
    }
    if *state.auto_escape() == AutoEscape::Json {
        // An apostrophe could end single quotes that a template wrongly put around the value.
        return Ok(
            out.write_str(&yaml::to_flow(&convert::to_json(value)?).replace('\'', "\\u0027"))?
        );
    }
    let text = convert::to_text(value)?;
    if text.contains(python::is_line_break) {
        return Err(convert::invalid(
            "a printed value holds a line break; remove it, or pass the value through tojson, toyaml or indent",
        ));
    }
    Ok(out.write_str(&text)?)
}

/// The innermost cause of `error`, behind its file and line. It quotes no template or variable.
pub fn describe(error: &Error) -> String {
    let mut cause = error;
    while let Some(inner) = cause.source().and_then(|source| source.downcast_ref()) {
        cause = inner;
    }
    let message = match (cause.kind(), cause.detail()) {
        (ErrorKind::OutOfFuel, _) => {
            "the template passes the limit on work (its fuel ran out)".to_owned()
        }
        (ErrorKind::InvalidOperation | ErrorKind::UndefinedError, Some(detail)) => {
            detail.to_owned()
        }
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    match [cause, error]
        .into_iter()
        .find_map(|error| error.name().zip(error.line()))
    {
        Some((name, line)) if !name.starts_with('<') => {
            format!("templates/{name}:{line}: {message}")
        }
        _ => message,
    }
}
