//! Quoting for pushed files that are not YAML.
//!
//! Before such a template is compiled, its own text is scanned for where each `{{ }}` stands, such as between
//! double quotes. The value then passes a filter that quotes it for that place, or refuses it.

use minijinja::{
    Environment, Error, Value,
    machinery::{Token, tokenize},
};
use serde_json::Value as Json;

use super::{
    convert::{self, invalid},
    python,
};
use crate::{redact, yaml};

#[derive(Clone, Copy, PartialEq)]
pub enum FileKind {
    Yaml,
    Json,
    Toml,
    Shell,
    Xml,
    Unknown,
}

impl FileKind {
    /// The kind of a pushed file, by the ending of its path or else of its template's name.
    pub fn of(path: &str, template: &str) -> Self {
        let by_name = |name: &str| match name.rsplit_once('.')?.1 {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            "sh" | "bash" => Some(Self::Shell),
            "xml" => Some(Self::Xml),
            _ => None,
        };
        let template = template.strip_suffix(".j2").unwrap_or(template);
        by_name(path).or(by_name(template)).unwrap_or(Self::Unknown)
    }

    /// Whether the text has syntax that the scan does not follow, so that no place in it is certain.
    fn is_beyond_the_scan(self, text: &str) -> bool {
        let signs: &[&str] = match self {
            Self::Shell => &["<<", "$(", "`", "$'", "eval ", " -c "],
            Self::Xml => &["<![CDATA["],
            _ => &[],
        };
        signs.iter().any(|sign| text.contains(sign))
    }
}

/// Follows quotes and comments through a template's own text.
#[derive(Clone, Copy, Default)]
struct Scan {
    /// What ends the string or the comment that is open. Empty if there is none.
    closer: &'static str,
    /// Whether it stands within a word, where a shell's `#` starts no comment.
    is_in_word: bool,
}

impl Scan {
    fn read(&mut self, kind: FileKind, mut text: &str) {
        let openers: &[&'static str] = match kind {
            FileKind::Json => &["\""],
            FileKind::Toml => &["\"\"\"", "'''", "\"", "'", "#"],
            FileKind::Shell => &["\"", "'", "#"],
            _ => &[],
        };
        while let Some(first) = text.chars().next() {
            let mut length = first.len_utf8();
            let takes_escapes =
                self.closer.starts_with('"') || (kind == FileKind::Shell && self.closer.is_empty());
            if first == '\\' && takes_escapes {
                length += text[1..].chars().next().map_or(0, char::len_utf8);
            } else if !self.closer.is_empty() && text.starts_with(self.closer) {
                length = std::mem::take(&mut self.closer).len();
            } else if self.closer.is_empty()
                && let Some(opener) = openers.iter().find(|opener| text.starts_with(**opener))
                && !(*opener == "#" && kind == FileKind::Shell && self.is_in_word)
            {
                length = opener.len();
                self.closer = if *opener == "#" { "\n" } else { opener };
            }
            self.is_in_word = !first.is_whitespace() && first != ';';
            text = &text[length..];
        }
    }

    /// The name of the quoting that a value needs here.
    fn quoting(self, kind: FileKind) -> &'static str {
        match (kind, self.closer.chars().next()) {
            (FileKind::Json, None) => "json",
            (FileKind::Toml, None) => "toml",
            (FileKind::Json | FileKind::Toml, Some('"')) => "in-string",
            (FileKind::Shell, None) => "word",
            (FileKind::Shell, Some('"')) => "in-double-quotes",
            (FileKind::Shell, Some('\'')) => "in-single-quotes",
            (FileKind::Xml, _) => "xml",
            _ => "none",
        }
    }
}

/// The source with each printed value passed through the filter that quotes it. Every line keeps its number.
pub fn with_quoting(source: &str, kind: FileKind) -> String {
    let is_uncertain = kind.is_beyond_the_scan(source);
    let mut scan = Scan::default();
    // Each branch of an `if` starts where the `if` did.
    let mut before_branches = Vec::new();
    let mut starts_tag = false;
    let mut rewritten = String::new();
    let mut done = 0;
    for (token, span) in tokenize(source, false, Default::default()).map_while(Result::ok) {
        let is_tag = std::mem::replace(&mut starts_tag, matches!(token, Token::BlockStart));
        let (at, insertion) = match token {
            Token::VariableStart => (span.end_offset, "(".to_owned()),
            Token::VariableEnd => {
                scan.is_in_word = true;
                let quoting = match kind {
                    FileKind::Shell if is_uncertain => "plain-word",
                    _ if is_uncertain => "none",
                    _ => scan.quoting(kind),
                };
                (span.start_offset, format!(")|_quoted('{quoting}')"))
            }
            other => {
                match other {
                    Token::TemplateData(text) => scan.read(kind, text),
                    Token::Ident("if" | "for") if is_tag => before_branches.push(scan),
                    Token::Ident("elif" | "else") if is_tag => {
                        scan = *before_branches.last().unwrap_or(&scan)
                    }
                    Token::Ident("endif" | "endfor") if is_tag => drop(before_branches.pop()),
                    _ => {}
                }
                continue;
            }
        };
        rewritten.extend([&source[done..at as usize], &insertion]);
        done = at as usize;
    }
    rewritten + &source[done..]
}

/// Adds the filter that [`with_quoting`] puts in.
pub fn register(environment: &mut Environment) {
    environment.add_filter("_quoted", |value: Value, quoting: &str| {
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

fn quote(value: &Value, quoting: &str) -> Result<String, Error> {
    let text = convert::to_text(value)?;
    let has_control = text.contains(|c: char| c.is_control() && c != '\n' && c != '\t');
    Ok(match quoting {
        "json" => yaml::to_flow(&convert::to_json(value)?),
        "toml" => as_toml(&convert::to_json(value)?)?,
        "in-string" => {
            let json = yaml::to_flow(&text.into());
            json[1..json.len() - 1].to_owned()
        }
        "word" if text.is_empty() || !is_plain_word(&text) => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        "in-single-quotes" => text.replace('\'', r"'\''"),
        "in-double-quotes" => ['\\', '"', '$', '`']
            .iter()
            .fold(text, |text, sign| text.replace(*sign, &format!("\\{sign}"))),
        "xml" if !has_control => python::escape(text)
            .replace('\n', "&#10;")
            .replace('\t', "&#9;"),
        "plain-word" if !is_plain_word(&text) => return Err(unquotable()),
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
    text.chars()
        .all(|c| c.is_alphanumeric() || "-_./:=,@%+".contains(c))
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
