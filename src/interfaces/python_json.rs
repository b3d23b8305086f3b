//! JSON as Python writes it.

use std::io;

use serde::Serialize;
use serde_json::ser::Formatter;

/// JSON spaced as Python's, so that after a refresh from a Python charm equal data is no change.
pub fn python_json(value: &impl Serialize) -> String {
    struct Spaced;
    impl Formatter for Spaced {
        fn begin_array_value<W: ?Sized + io::Write>(
            &mut self,
            out: &mut W,
            first: bool,
        ) -> io::Result<()> {
            out.write_all(if first { b"" } else { b", " })
        }

        fn begin_object_key<W: ?Sized + io::Write>(
            &mut self,
            out: &mut W,
            first: bool,
        ) -> io::Result<()> {
            self.begin_array_value(out, first)
        }

        fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
            out.write_all(b": ")
        }
    }
    let mut bytes = Vec::new();
    // Neither plain data nor writing to memory can fail.
    let _ = value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut bytes, Spaced,
    ));
    String::from_utf8_lossy(&bytes).into_owned()
}
