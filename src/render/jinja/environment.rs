//! Jinja, set up to agree with Python's Jinja2 and to keep an operator's text from becoming YAML.

use std::error::Error as _;

use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior};

use super::{
    clock, convert, documents, file_kind::FileKind, filters, mutable, printing, python, quantity,
    quoting, rewrite, secrecy,
};
use crate::charm::Charm;

/// One unit is an instruction or 64 bytes, so this bounds a template's time and memory alike.
const FUEL: u64 = 4_000_000;

/// Any mode but `None` marks the output of macros and blocks as safe, so that it may span lines.
const CHECKED_TEXT: AutoEscape = AutoEscape::Custom(std::borrow::Cow::Borrowed("text"));

/// The environment for those of a charm's templates that give this `kind` of file. It loads them on demand.
pub fn new(charm: &Charm, kind: FileKind) -> Environment<'static> {
    let mut environment = bare();
    documents::register(&mut environment);
    let autoescape = charm.spec.autoescape;
    let is_scanned = autoescape && kind != FileKind::Yaml;
    if is_scanned {
        quoting::register(&mut environment);
    }
    let templates = charm.templates.clone();
    environment.set_loader(move |name| match templates.read(name) {
        Ok(Some(source)) if is_scanned => {
            // A syntax error is to be about what the author wrote.
            rewrite::template(source.clone(), name)?;
            rewrite::template(quoting::with_quoting(&source, kind)?, name).map(Some)
        }
        Ok(source) => source
            .map(|source| rewrite::template(source, name))
            .transpose(),
        Err(error) => Err(convert::invalid(format!("{error:#}"))),
    });
    // Where a text has quotes, `indent` is no way to print it without them.
    let mode = if autoescape && kind != FileKind::Unknown {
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
    environment.set_formatter(printing::print);
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment
}

/// The environment for an interface's templates, which include none and always print JSON.
pub fn for_fragments() -> Environment<'static> {
    let mut environment = bare();
    environment.set_auto_escape_callback(|_| AutoEscape::Json);
    environment.set_formatter(printing::print);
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
    secrecy::register(&mut environment);
    python::register(&mut environment);
    mutable::register(&mut environment);
    filters::register(&mut environment);
    clock::register(&mut environment);
    quantity::register(&mut environment);
    environment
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
