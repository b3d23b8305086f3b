//! Bounds that keep a small or endless input from taking all time or memory.

use std::cell::Cell;

use super::error::Error;

/// How deep lists and maps may nest. The deepest published CRDs reach 35.
pub const MAX_DEPTH: usize = 100;
const MAX_NODES: usize = 2_000_000;
const MAX_SEPARATORS_PER_DOCUMENT: usize = 500_000;
const MAX_OPEN_BRACKETS: usize = 5_000;
const ALIAS_NODES: usize = 100_000;
const ALIAS_BYTES: usize = 8 << 20;

/// Refuses what the parser could not even scan quickly. It holds a whole document's tokens before
/// we see the first, and its time is quadratic in the depth of brackets.
pub fn scan(text: &str) -> Result<(), Error> {
    let bytes = text.as_bytes();
    let mut line = 1;
    let mut separators = 0;
    let mut open = 0_usize;
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            b'\n' => {
                line += 1;
                if bytes[at..].starts_with(b"\n---") {
                    (separators, open) = (0, 0);
                }
            }
            b'[' | b'{' => open += 1,
            b']' | b'}' => open = open.saturating_sub(1),
            b',' => {}
            b'-' | b'?' if bytes.get(at + 1) == Some(&b' ') => {}
            _ => continue,
        }
        separators += 1;
        if open > MAX_OPEN_BRACKETS {
            return Err(Error {
                line,
                // This scan cannot tell what is inside a string.
                message: format!("{}, or a text has over 5,000 unclosed brackets", too_deep()),
            });
        }
        if separators > MAX_SEPARATORS_PER_DOCUMENT {
            return Err(Error {
                line,
                message: "one document passes the limit of 500,000 lines and items".into(),
            });
        }
    }
    Ok(())
}

/// The message for a document that nests deeper than [`MAX_DEPTH`].
pub fn too_deep() -> String {
    format!("nesting passes the limit of {MAX_DEPTH} levels")
}

/// What parsing one text has produced so far. Only aliases can produce more than the text holds.
pub struct Budget {
    source_bytes: usize,
    nodes: Cell<usize>,
    bytes: Cell<usize>,
}

impl Budget {
    /// An unspent budget, whose limits grow with the length of `text`.
    pub fn new(text: &str) -> Self {
        Self {
            source_bytes: text.len(),
            nodes: Cell::new(0),
            bytes: Cell::new(0),
        }
    }

    /// Counts parsed values and their bytes of text. Fails with a message once a limit is passed.
    pub fn spend(&self, nodes: usize, bytes: usize) -> Result<(), &'static str> {
        self.nodes.update(|spent| spent + nodes);
        self.bytes.update(|spent| spent + bytes);
        if self.nodes.get() > 2 * self.source_bytes + ALIAS_NODES
            || self.bytes.get() > 2 * self.source_bytes + ALIAS_BYTES
        {
            Err("alias expansion passes its limit")
        } else if self.nodes.get() > MAX_NODES {
            Err("the file passes the limit of 2,000,000 values")
        } else {
            Ok(())
        }
    }
}
