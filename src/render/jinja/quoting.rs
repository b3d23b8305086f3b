//! Quoting for pushed files that are not YAML.
//!
//! Before such a template is compiled, its own text is scanned for where each `{{ }}` stands, such as between
//! double quotes. The value then passes a filter that quotes it for that place, or refuses it.

use minijinja::{
    Environment, Error, State, Value,
    machinery::{Token, tokenize},
    value::{Rest, ValueOrKwargs},
};
use serde_json::{Value as Json, json};

use super::{
    convert::{self, invalid},
    file_kind::{FileKind, Quoting, Scan},
    python,
};
use crate::{redact, yaml};

/// The filters whose output prints as it is, each with the quotings that it satisfies. Anywhere else it is text.
const ENCODERS: [(&str, &[Quoting]); 3] = [
    ("tojson", &[Quoting::Json, Quoting::Toml, Quoting::Unknown]),
    ("toyaml", &[Quoting::Unknown]),
    ("to_yaml", &[Quoting::Unknown]),
];
const AS_TEXT: &str = "_text_of_";

/// The source with each printed value passed through the filter that quotes it. Every line keeps its number.
pub fn with_quoting(source: &str, kind: FileKind) -> Result<String, Error> {
    let mut scan = Scan::new(kind);
    let mut insertions = Vec::new();
    let (mut starts_tag, mut starts_filter, mut is_vouched_for) = (false, false, false);
    for (token, span) in tokenize(source, false, Default::default()).map_while(Result::ok) {
        let quoting = scan.quoting();
        match &token {
            Token::TemplateData(text) => scan.read(text),
            Token::VariableStart => insertions.push((span.end_offset, "(".to_owned())),
            Token::VariableEnd if is_vouched_for => {
                insertions.push((span.start_offset, ")|safe".into()))
            }
            Token::VariableEnd => {
                insertions.push((span.start_offset, format!(")|_quoted({})", json!(quoting))));
                scan.read("x");
            }
            Token::Ident("include") if starts_tag && quoting.is_within_something() => {
                return Err(invalid(format!(
                    "line {} includes a template between quotes or in a here-document, where its values cannot be quoted",
                    span.start_line
                )));
            }
            Token::Ident(tag) if starts_tag => scan.follow(tag),
            Token::Ident(name) if starts_filter => {
                let mut encoders = ENCODERS.iter();
                if encoders.any(|(encoder, fits)| encoder == name && !fits.contains(&quoting)) {
                    insertions.push((span.start_offset, AS_TEXT.into()));
                }
            }
            _ => {}
        }
        is_vouched_for = match token {
            Token::Ident("safe") => starts_filter,
            Token::Ident("e" | "escape") => starts_filter && quoting == Quoting::Xml,
            _ => false,
        };
        starts_tag = matches!(token, Token::BlockStart);
        starts_filter = matches!(token, Token::Pipe);
    }
    let mut rewritten = String::new();
    let mut done = 0;
    for (at, insertion) in insertions {
        rewritten.extend([&source[done..at as usize], &insertion]);
        done = at as usize;
    }
    Ok(rewritten + &source[done..])
}

/// Adds the filters that [`with_quoting`] puts in.
pub fn register(environment: &mut Environment) {
    for (name, _) in ENCODERS {
        let as_text = move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
            let encoded = state.apply_filter(name, &arguments.into_values())?;
            Ok::<_, Error>(encoded.to_string())
        };
        environment.add_filter(format!("{AS_TEXT}{name}"), as_text);
    }
    environment.add_filter("_quoted", |value: Value, quoting: &str| {
        let quoting: Quoting = serde_json::from_value(quoting.into()).map_err(|_| unquotable())?;
        // A macro or a block has quoted its values as if it stood by itself.
        let is_misplaced = quoting.is_within_something() && value.as_str().is_some_and(has_a_sign);
        if value.is_safe() && is_misplaced {
            return Err(unquotable());
        }
        if value.is_undefined() || value.is_safe() {
            return Ok(value);
        }
        let quoted = quote(&value, quoting)?;
        if let Some(text) = value.as_str() {
            redact::learn_derived(&[text], &[&quoted]);
        }
        Ok::<_, Error>(Value::from_safe_string(quoted))
    });
}

fn quote(value: &Value, quoting: Quoting) -> Result<String, Error> {
    let text = convert::to_text(value)?;
    let has_control = text.contains(|c: char| c.is_control() && c != '\n' && c != '\t');
    Ok(match quoting {
        Quoting::Json => yaml::to_flow(&convert::to_json(value)?),
        Quoting::Toml => as_toml(&convert::to_json(value)?)?,
        Quoting::InString => {
            let json = yaml::to_flow(&text.into());
            json[1..json.len() - 1].to_owned()
        }
        Quoting::Word if !is_plain_word(&text) => format!("'{}'", text.replace('\'', r"'\''")),
        Quoting::InSingleQuotes => text.replace('\'', r"'\''"),
        Quoting::InDoubleQuotes => ['\\', '"', '$', '`']
            .iter()
            .fold(text, |text, sign| text.replace(*sign, &format!("\\{sign}"))),
        Quoting::Xml if !has_control => python::escape(text)
            .replace('\n', "&#10;")
            .replace('\t', "&#9;"),
        Quoting::PlainWord if !is_plain_word(&text) => {
            return Err(invalid(
                "only one plain word can be printed at this place in a script; set a variable to the value \
                 at the script's start, and use that here",
            ));
        }
        _ if has_a_sign(&text) => return Err(unquotable()),
        _ => text,
    })
}

fn unquotable() -> Error {
    invalid(
        "a printed value holds a line break, a quote or a shell's sign, and nothing says how this place needs it \
         quoted; remove that, or pass the value through a filter such as tojson, b64encode or safe",
    )
}

/// Whether the text could end a line, a string or a command in a file whose syntax we do not know.
pub fn has_a_sign(text: &str) -> bool {
    let is_sign =
        |c: char| c.is_control() || python::is_line_break(c) || "\"'`$\\;&|<>(){}#".contains(c);
    // The filter `bcrypt` has taken charge of its own text.
    let rest = text.strip_prefix("$2b$10$").unwrap_or(text);
    rest.contains(is_sign)
}

fn is_plain_word(text: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=,@%+".contains(c);
    !text.is_empty() && text.chars().all(is_plain)
}

fn as_toml(value: &Json) -> Result<String, Error> {
    Ok(match value {
        Json::Null => return Err(invalid("TOML has no null")),
        Json::Array(items) => {
            let items: Result<Vec<_>, _> = items.iter().map(as_toml).collect();
            format!("[{}]", items?.join(", "))
        }
        Json::Object(fields) => {
            let mut entries = Vec::new();
            for (key, value) in fields {
                entries.push(format!(
                    "{} = {}",
                    yaml::to_flow(&key.as_str().into()),
                    as_toml(value)?
                ));
            }
            format!("{{{}}}", entries.join(", "))
        }
        scalar => yaml::to_flow(scalar),
    })
}
