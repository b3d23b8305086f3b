//! The kinds of pushed file, and following their syntax far enough to know how a value must be quoted.

use serde::{Deserialize, Serialize};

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
            "xml" | "html" => Some(Self::Xml),
            _ => None,
        };
        let template = template.strip_suffix(".j2").unwrap_or(template);
        by_name(path).or(by_name(template)).unwrap_or(Self::Unknown)
    }
}

/// How a value must be written at some place in a file.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub enum Quoting {
    Json,
    Toml,
    /// Between the double quotes of JSON or TOML.
    InString,
    /// As one word of a shell.
    Word,
    InDoubleQuotes,
    InSingleQuotes,
    /// Where a shell may read the text twice, or the scan has lost track of it.
    PlainWord,
    Xml,
    Unknown,
}

impl Quoting {
    /// Whether the place is not one where a file of its kind could start.
    pub fn is_within_something(self) -> bool {
        matches!(
            self,
            Self::InString | Self::InDoubleQuotes | Self::InSingleQuotes | Self::PlainWord
        )
    }
}

/// Follows quotes and comments through a template's own text.
pub struct Scan {
    kind: FileKind,
    place: Place,
    /// For each open `if` or `for`: where it started, and what was open at the end of its branches so far.
    branches: Vec<(Place, Vec<&'static str>)>,
    /// Whether it has met syntax that it does not follow, so that no later place is certain.
    is_lost: bool,
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// What ends the string or the comment that is open. Empty if there is none.
    closer: &'static str,
    /// Whether it stands within a word, where a shell's `#` starts no comment.
    is_in_word: bool,
    /// How many parentheses are open since a `$(`.
    depth: usize,
    awaits_parenthesis: bool,
    /// Whether this command hands its arguments to another shell.
    is_read_twice: bool,
}

const COMMENT: &str = "\n";

impl Scan {
    /// A scan at the start of a file.
    pub fn new(kind: FileKind) -> Self {
        Self {
            kind,
            place: Place::default(),
            branches: Vec::new(),
            is_lost: false,
        }
    }

    /// Moves past some of the template's own text.
    pub fn read(&mut self, mut text: &str) {
        self.is_lost |= self.kind == FileKind::Xml && text.contains("<![CDATA[");
        while let Some(first) = text.chars().next() {
            let closer = self.place.closer;
            let takes_escapes =
                closer.starts_with('"') || (self.kind == FileKind::Shell && closer.is_empty());
            let length = if first == '\\' && takes_escapes {
                1 + text[1..].chars().next().map_or(0, char::len_utf8)
            } else {
                if self.kind == FileKind::Shell {
                    self.note_shell_syntax(text);
                }
                self.open_or_close(text).unwrap_or(first.len_utf8())
            };
            self.place.is_in_word = !first.is_whitespace() && first != ';';
            text = &text[length..];
        }
    }

    /// The length of the quote or the comment's sign that `text` starts with, if it does.
    fn open_or_close(&mut self, text: &str) -> Option<usize> {
        let place = &mut self.place;
        if place.depth > 0 {
            return None;
        }
        if !place.closer.is_empty() {
            return text
                .starts_with(place.closer)
                .then(|| std::mem::take(&mut place.closer).len());
        }
        let openers: &[&'static str] = match self.kind {
            FileKind::Json => &["\""],
            FileKind::Toml => &["\"\"\"", "'''", "\"", "'", "#"],
            FileKind::Shell if place.is_in_word => &["\"", "'"],
            FileKind::Shell => &["\"", "'", "#"],
            _ => &[],
        };
        let opener = *openers.iter().find(|opener| text.starts_with(**opener))?;
        place.closer = if opener == "#" { COMMENT } else { opener };
        Some(opener.len())
    }

    fn note_shell_syntax(&mut self, text: &str) {
        let place = &mut self.place;
        let starts_with = |signs: &[&str]| signs.iter().any(|sign| text.starts_with(sign));
        if text.starts_with('\n') && matches!(place.closer, "" | COMMENT) {
            place.is_read_twice = false;
        }
        if matches!(place.closer, "'" | COMMENT) {
            return;
        }
        if text.starts_with("$(") {
            place.awaits_parenthesis = true;
        } else if text.starts_with('(') && (place.depth > 0 || place.awaits_parenthesis) {
            place.awaits_parenthesis = false;
            place.depth += 1;
        } else if text.starts_with(')') {
            place.depth = place.depth.saturating_sub(1);
        }
        self.is_lost |= text.starts_with('`');
        if place.closer.is_empty() {
            self.is_lost |= starts_with(&["<<", "$'"]);
            place.is_read_twice |= starts_with(&["eval ", "sh -", "ssh ", "su ", "trap "]);
        }
    }

    /// Moves past a tag. Each branch of an `if` starts where the `if` did, and all must end alike.
    pub fn follow(&mut self, tag: &str) {
        match (tag, self.branches.last_mut()) {
            ("if" | "for", _) => self.branches.push((self.place, Vec::new())),
            ("elif" | "else", Some((start, ends))) => {
                ends.push(self.place.closer);
                self.place = *start;
            }
            ("endif" | "endfor", Some((start, ends))) => {
                if ends.is_empty() {
                    ends.push(start.closer);
                }
                self.is_lost |= ends.iter().any(|closer| *closer != self.place.closer);
                self.branches.pop();
            }
            _ => {}
        }
    }

    /// The quoting that a value needs here.
    pub fn quoting(&self) -> Quoting {
        let Place {
            closer,
            depth,
            is_read_twice,
            ..
        } = self.place;
        match (self.kind, closer.chars().next()) {
            (FileKind::Shell, _) if self.is_lost || depth > 0 || is_read_twice => {
                Quoting::PlainWord
            }
            _ if self.is_lost => Quoting::Unknown,
            (FileKind::Json, None) => Quoting::Json,
            (FileKind::Toml, None) => Quoting::Toml,
            (FileKind::Json | FileKind::Toml, Some('"')) => Quoting::InString,
            (FileKind::Shell, None) => Quoting::Word,
            (FileKind::Shell, Some('"')) => Quoting::InDoubleQuotes,
            (FileKind::Shell, Some('\'')) => Quoting::InSingleQuotes,
            (FileKind::Xml, _) => Quoting::Xml,
            _ => Quoting::Unknown,
        }
    }
}
