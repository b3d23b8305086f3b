//! What `{{ }}` prints, and a record of it by which the result can be checked.

use std::{cell::RefCell, collections::HashSet};

use minijinja::{AutoEscape, Error, Output, State, Value};
use serde_json::Value as Json;

use super::{convert, python};
use crate::yaml;

/// Each mark is this plus its number. No text has these characters, which Unicode leaves for private use.
const FIRST_MARK: u32 = 0xF_0000;
const MOST_MARKS: usize = 0xFFFE;

thread_local! {
    static OBSERVER: RefCell<Option<Observer>> = const { RefCell::new(None) };
}

enum Observer {
    Record(Printed),
    /// Prints a mark in place of every quoted text, or else of these unquoted ones.
    Mark {
        unquoted: HashSet<String>,
        marks: Marks,
    },
}

/// The texts that a template has printed.
#[derive(Default)]
pub struct Printed {
    /// The [`opening`] of each that was printed in quotes.
    pub quoted: HashSet<String>,
    /// Those that were printed as they are, and that YAML could read as something else.
    pub unquoted: HashSet<String>,
    /// Whether a text may be misplaced although no quote of its own shows in the result.
    pub needs_a_second_look: bool,
}

/// What a rendering with marks has found.
#[derive(Default)]
pub struct Marks {
    /// What the marks stand for, by their numbers.
    pub replaced: Vec<String>,
    /// The output of blocks and macros that went on through a filter, where its marks no longer show.
    pub filtered: Vec<String>,
}

/// Runs `render`, and also returns what it printed.
pub fn recording<T>(render: impl FnOnce() -> T) -> (T, Printed) {
    match observing(Observer::Record(Printed::default()), render) {
        (result, Some(Observer::Record(printed))) => (result, printed),
        (result, _) => (result, Printed::default()),
    }
}

/// Runs `render` with a mark in place of each quoted text, and of each of the `unquoted`.
pub fn marking<T>(unquoted: HashSet<String>, render: impl FnOnce() -> T) -> (T, Marks) {
    let marks = Marks::default();
    match observing(Observer::Mark { unquoted, marks }, render) {
        (result, Some(Observer::Mark { marks, .. })) => (result, marks),
        (result, _) => (result, Marks::default()),
    }
}

/// Notes that a filter takes a value for text. If a block or a macro printed it, its quotes go along.
pub fn note_filtered(value: &Value) {
    let Some(text) = value
        .as_str()
        .filter(|text| value.is_safe() && text.contains('"'))
    else {
        return;
    };
    OBSERVER.with_borrow_mut(|observer| match observer {
        Some(Observer::Record(printed)) => {
            printed.needs_a_second_look |= !printed.quoted.is_empty()
        }
        Some(Observer::Mark { marks, .. }) => marks.filtered.push(text.to_owned()),
        None => {}
    });
}

/// The number of a mark. `None` for any other character.
pub fn number_of(mark: char) -> Option<usize> {
    Some(u32::from(mark).checked_sub(FIRST_MARK)? as usize)
}

/// The letters and digits that a text starts with. YAML leaves them together, wherever they stand.
pub fn opening(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .next()
        .unwrap_or_default()
}

fn observing<T>(observer: Observer, render: impl FnOnce() -> T) -> (T, Option<Observer>) {
    let outer = OBSERVER.replace(Some(observer));
    let result = render();
    (result, OBSERVER.replace(outer))
}

/// Prints a value: as JSON under `autoescape`, and otherwise as Python would, unless it has a line break.
pub fn print(out: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    // The only undefined value that gets here is that of an `if` without `else`.
    if value.is_undefined() {
        return Ok(());
    }
    if value.is_safe() {
        return Ok(out.write_str(value.as_str().unwrap_or_default())?);
    }
    if *state.auto_escape() == AutoEscape::Json {
        return Ok(out.write_str(&quoted(&convert::to_json(value)?))?);
    }
    let mut text = convert::to_text(value)?;
    if text.contains(python::is_line_break) {
        return Err(convert::invalid(
            "a printed value holds a line break; remove it, or pass the value through tojson, toyaml or indent",
        ));
    }
    if value.as_str().is_some() && !is_plain(&text) {
        text = OBSERVER.with_borrow_mut(|observer| match observer {
            Some(Observer::Record(printed)) => {
                printed.unquoted.insert(text.clone());
                text
            }
            Some(Observer::Mark { unquoted, marks }) if unquoted.contains(&text) => {
                mark(&mut marks.replaced, &text).map_or(text, String::from)
            }
            _ => text,
        });
    }
    Ok(out.write_str(&text)?)
}

fn quoted(value: &Json) -> String {
    // An apostrophe could end single quotes that a template wrongly put around the value.
    let json = yaml::to_flow(value).replace('\'', "\\u0027");
    let Some((_, first_text)) = json.split_once('"') else {
        return json;
    };
    let marked = OBSERVER.with_borrow_mut(|observer| match observer.as_mut()? {
        Observer::Record(printed) => {
            // Between a template's own double quotes, these would still make valid YAML.
            printed.needs_a_second_look |= first_text.starts_with([' ', ',', ']', '}', ':', '#']);
            if !printed.quoted.contains(opening(first_text)) {
                printed.quoted.insert(opening(first_text).into());
            }
            None
        }
        Observer::Mark { marks, .. } => mark(&mut marks.replaced, ""),
    });
    match (marked, value) {
        (None, _) => json,
        (Some(mark), Json::Object(_)) => format!("{{\"{mark}\":0}}"),
        (Some(mark), Json::Array(_)) => format!("[\"{mark}\"]"),
        (Some(mark), _) => format!("\"{mark}\""),
    }
}

fn mark(replaced: &mut Vec<String>, text: &str) -> Option<char> {
    let number = Some(replaced.len()).filter(|number| *number < MOST_MARKS)?;
    replaced.push(text.to_owned());
    char::from_u32(FIRST_MARK + number as u32)
}

/// Whether YAML reads the text as itself, in quotes or out of them.
fn is_plain(text: &str) -> bool {
    let is_harmless = |c: char| c.is_ascii_alphanumeric() || "-_./=+".contains(c);
    text.is_empty() || (text.chars().all(is_harmless) && yaml::is_text(text))
}
