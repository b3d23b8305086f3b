//! Finding any of many known values in a text.

use std::{
    collections::{BTreeSet, HashSet},
    ops::{Bound, Range},
};

use super::forms;

#[derive(Clone, Default)]
pub struct Redactor {
    /// Every form of every confidential value.
    pub forms: Needles,
    /// The values that came from a secret source, as they are. The others only went into a Secret.
    pub sources: Needles,
    /// What stays readable although it is confidential too.
    pub names: HashSet<String>,
}

/// Texts to look for. The cost of a search hardly depends on how many there are.
#[derive(Clone, Default)]
pub struct Needles {
    texts: BTreeSet<String>,
    /// For each first byte, the second bytes that follow it, as bits. This rules out most places at a glance.
    starts: Vec<u128>,
}

impl Redactor {
    pub fn learn(&mut self, value: &str) {
        if !value.is_empty() {
            forms::of(value)
                .into_iter()
                .for_each(|form| self.forms.insert(form));
        }
    }

    pub fn hide(&self, text: &str) -> String {
        let mut shown = String::new();
        let mut done = 0;
        for found in self.forms.find_in(text) {
            if self.is_within_name(text, &found) {
                continue;
            }
            if found.start >= done {
                shown.extend([&text[done..found.start], "***"]);
            }
            done = done.max(found.end);
        }
        shown + &text[done..]
    }

    fn is_within_name(&self, text: &str, found: &Range<usize>) -> bool {
        // The names of roles may hold more characters, which elsewhere end a name.
        ["-.", "-.:_"].iter().any(|marks| {
            let word = word_around(text, found.start, found.end, marks);
            self.names.contains(word.trim_end_matches(':'))
        })
    }
}

impl Needles {
    /// Adds a text. One of a single byte is only ever found by [`Self::contains`].
    pub fn insert(&mut self, text: String) {
        if let [first, second, ..] = *text.as_bytes() {
            self.starts.resize(256, 0);
            self.starts[usize::from(first)] |= bit_of(second);
        }
        self.texts.insert(text);
    }

    pub fn contains(&self, text: &str) -> bool {
        self.texts.contains(text)
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    /// The longest of them at each place in `text` where any starts. They may overlap.
    pub fn find_in(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let searched = if self.starts.is_empty() { "" } else { text };
        let pairs = searched.as_bytes().windows(2).enumerate();
        pairs
            .filter(|(_, pair)| self.starts[usize::from(pair[0])] & bit_of(pair[1]) != 0)
            .map(|(at, _)| at..at + self.longest_at_start_of(&text[at..]))
            .filter(|found| !found.is_empty())
    }

    /// Its length, or 0.
    fn longest_at_start_of(&self, mut text: &str) -> usize {
        loop {
            let up_to_text = (Bound::Unbounded, Bound::Included(text));
            let Some(nearest) = self.texts.range::<str, _>(up_to_text).next_back() else {
                return 0;
            };
            if text.starts_with(nearest) {
                return nearest.len();
            }
            // One that `text` starts with sorts before `nearest`, so it lies in what the two share.
            let pairs = text.bytes().zip(nearest.bytes());
            let shared = pairs.take_while(|(a, b)| a == b).count();
            text = &text[..text.floor_char_boundary(shared)];
        }
    }
}

fn bit_of(byte: u8) -> u128 {
    1 << (byte % 128)
}

fn word_around<'t>(text: &'t str, start: usize, end: usize, marks: &str) -> &'t str {
    const LONGEST_NAME: usize = 253;
    let is_part_of_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || marks.as_bytes().contains(byte);
    let before = text[..start].bytes().rev().take(LONGEST_NAME);
    let after = text[end..].bytes().take(LONGEST_NAME);
    let word_start = start - before.take_while(is_part_of_name).count();
    let word_end = end + after.take_while(is_part_of_name).count();
    &text[word_start..word_end]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_hidden_and_names_are_not() {
        let mut redactor = Redactor::default();
        for value in [
            "hunter2",
            "hunter22x",
            "2024-key",
            "pin",
            "minio",
            "é\nzwei",
        ] {
            redactor.learn(value);
        }
        redactor.names.insert("minio-setup".into());
        redactor.names.insert("minio:reader".into());
        let cases = [
            ("Role/minio:reader: minio:x", "Role/minio:reader: ***:x"),
            ("a hunter2 b", "a *** b"),
            ("hunter22y hunter22x", "***2y ***"),
            ("hunter2024-key!", "***!"),
            ("aHVudGVyMg==", "***"),
            ("pinned \"pin\"", "pinned ***"),
            ("\"é\\nzwei\" or zwei", "\"***\" or ***"),
            ("Job/minio-setup: user minio", "Job/minio-setup: user ***"),
            ("minio-setup-2", "***-setup-2"),
        ];
        for (text, shown) in cases {
            assert_eq!(redactor.hide(text), shown);
        }
    }

    #[test]
    fn a_value_is_hidden_as_go_escapes_it() {
        let mut redactor = Redactor::default();
        redactor.learn("a&b<\x01\x0b\u{a0}\"é");
        for text in [
            "a\\u0026b\\u003c\\u0001\\u000b\u{a0}\\\"é",
            r#"a&b<\x01\v\u00a0\"é"#,
            r#"a&b<\\x01\\v\\u00a0\\\"é"#,
        ] {
            assert_eq!(redactor.hide(text), "***", "{text}");
        }
    }

    #[test]
    fn no_learnt_value_survives_whatever_else_is_known() {
        let mut rng = fastrand::Rng::with_seed(11);
        let mut word = |lengths| -> String {
            let length = rng.usize(lengths);
            (0..length)
                .map(|_| ['a', 'b', 'é'][rng.usize(..3)])
                .collect()
        };
        for _ in 0..500 {
            let values: Vec<_> = (0..6).map(|_| word(4..8)).collect();
            let mut redactor = Redactor::default();
            for value in &values {
                redactor.learn(value);
            }
            let text = word(0..40);
            let shown = redactor.hide(&text);
            let is_affected = values.iter().any(|value| text.contains(value));
            assert_eq!(shown != text, is_affected, "{values:?} in {text}");
            assert!(!values.iter().any(|value| shown.contains(value)), "{shown}");
        }
    }
}
