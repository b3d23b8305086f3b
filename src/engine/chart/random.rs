//! Keeping what a chart makes at random.
//!
//! The chart is rendered twice, and a word that differs is random. It gives way to the word that an earlier
//! release had at the same place, after the same word. So a password outlasts a change to the file around it.

use std::{collections::HashMap, ops::Range, sync::LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::Timestamp;
use regex::bytes::Regex;

use super::{fields::Fields, record::Made};
use crate::x509;

/// A shorter word may be in another field by chance.
const SHORTEST_UNIQUE: usize = 5;
const SHORTEST_SECRET: usize = 8;

/// The ways to cut a text into words, from the finest. A key or a certificate is always one word.
static CUTS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [r"[\w+/.$-]+=*", r"[^\n]+", r"(?s:.)+"].map(|word| {
        let pem = r"-----BEGIN [A-Z ]+-----(?:[\w+/=\s]|\\n)+-----END [A-Z ]+-----";
        let pattern = if word.starts_with("(?s") {
            word.to_owned()
        } else {
            format!("{pem}|{word}")
        };
        Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid")
    })
});

/// A field that differs between two renders.
pub struct RandomField {
    pub place: String,
    text: Vec<u8>,
    cut: &'static Regex,
    /// Where in the text the random words are.
    words: Vec<Range<usize>>,
}

/// The fields of one object that differ in its `second` render, but for those that are only in another order.
pub fn between(first: Fields, second: &Fields) -> Vec<RandomField> {
    let mut random = Vec::new();
    for (place, text) in first {
        let Some(other) = second.get(&place) else {
            continue;
        };
        if *other == text || second.values().any(|moved| *moved == text) {
            continue;
        }
        let sorted = |text| {
            let mut words: Vec<&[u8]> = CUTS[0]
                .find_iter(text)
                .map(|word| word.as_bytes())
                .collect();
            words.sort_unstable();
            words
        };
        if sorted(&text) == sorted(other) && sorted(&text).len() > 1 {
            continue;
        }
        let is_alike = |cut: &&Regex| cut.split(&text).eq(cut.split(other));
        let cut = CUTS.iter().find(is_alike).unwrap_or(&CUTS[2]);
        let pairs = cut.find_iter(&text).zip(cut.find_iter(other));
        let words = pairs.filter(|(one, other)| one.as_bytes() != other.as_bytes());
        let words = words.map(|(word, _)| word.range()).collect();
        random.push(RandomField {
            place,
            text,
            cut,
            words,
        });
    }
    random
}

impl RandomField {
    /// Whether it is there to roll pods, as a checksum is. It has to follow its subject.
    pub fn is_digest(&self) -> bool {
        let key = self
            .place
            .rsplit(".annotations.")
            .next()
            .unwrap_or_default();
        self.place.contains(".template.metadata.annotations.")
            || (key != self.place && (key.contains("checksum") || key.contains("hash")))
    }

    fn object(&self) -> &str {
        self.place.split(' ').next().unwrap_or_default()
    }

    /// Each random word, with the word that `earlier` has in its stead.
    fn pairs<'a>(&'a self, earlier: &'a [u8]) -> Vec<(&'a [u8], &'a [u8])> {
        if self.words.first() == Some(&(0..self.text.len())) {
            return vec![(&self.text, earlier)];
        }
        let [ours, theirs] = [&self.text[..], earlier].map(|text| surroundings(self.cut, text));
        let mut pairs: Vec<(&[u8], &[u8])> = Vec::new();
        for (position, word) in ours
            .iter()
            .enumerate()
            .filter(|(_, word)| self.words.contains(&word.range))
        {
            // The word before it may be random too.
            let known = pairs.iter().find(|(new, _)| *new == word.previous);
            let previous = known.map_or(word.previous, |(_, old)| old);
            let turn = ours[..position]
                .iter()
                .filter(|other| other.lies_as(word, word.previous))
                .count();
            if let Some(old) = theirs
                .iter()
                .filter(|other| other.lies_as(word, previous))
                .nth(turn)
            {
                pairs.push((&self.text[word.range.clone()], &earlier[old.range.clone()]));
            }
        }
        pairs
    }

    /// The text, with each word that has a replacement replaced.
    fn with(&self, replacements: &HashMap<&[u8], &[u8]>) -> Vec<u8> {
        let mut text = self.text.clone();
        for range in self.words.iter().rev() {
            let word = &self.text[range.clone()];
            let replaced = match replacements.get(word) {
                Some(old) => old.to_vec(),
                None => with_parts(word, replacements),
            };
            text.splice(range.clone(), replaced);
        }
        text
    }
}

/// A word, and what is around it.
struct Word<'a> {
    range: Range<usize>,
    previous: &'a [u8],
    gap: &'a [u8],
    next: Option<u8>,
}

impl Word<'_> {
    fn lies_as(&self, other: &Self, previous: &[u8]) -> bool {
        let is_end = |next: Option<u8>| matches!(next, None | Some(b'\n'));
        (self.previous, self.gap) == (previous, other.gap)
            && (self.next == other.next || (is_end(self.next) && is_end(other.next)))
    }
}

fn surroundings<'a>(cut: &Regex, text: &'a [u8]) -> Vec<Word<'a>> {
    let mut last = 0..0;
    let mut words = Vec::new();
    for found in cut.find_iter(text) {
        words.push(Word {
            range: found.range(),
            previous: &text[last.clone()],
            gap: &text[last.end..found.start()],
            next: text.get(found.end()).copied(),
        });
        last = found.range();
    }
    words
}

/// A word that is new at its place, but may hold a value that is not, plain or in base64.
fn with_parts(word: &[u8], replacements: &HashMap<&[u8], &[u8]>) -> Vec<u8> {
    let replace = |text: &[u8]| {
        let mut text = text.to_vec();
        for (new, old) in replacements
            .iter()
            .filter(|(new, _)| new.len() >= SHORTEST_UNIQUE)
        {
            if let Some(at) = text.windows(new.len()).position(|part| part == *new) {
                text.splice(at..at + new.len(), old.iter().copied());
            }
        }
        text
    };
    match BASE64_STANDARD.decode(word) {
        Ok(decoded) if replace(&decoded) != decoded => {
            BASE64_STANDARD.encode(replace(&decoded)).into()
        }
        _ => replace(word),
    }
}

/// The content for each random field but the digests. `made` gains it.
pub fn keep(random: &[RandomField], earlier: &Fields, made: &mut Made) -> Fields {
    let mut random: Vec<_> = random.iter().filter(|field| !field.is_digest()).collect();
    // A Secret's own key is the best witness of a value that other fields repeat.
    random.sort_by_key(|field| (!field.place.starts_with("Secret/"), field.text.len()));
    let mut pairs = Vec::new();
    for field in &random {
        if let Some(old) = earlier.get(&field.place).filter(|old| !old.is_empty()) {
            pairs.extend(
                field
                    .pairs(old)
                    .into_iter()
                    .map(|(new, old)| (field.object(), new, old)),
            );
        }
    }
    // Certificates and their keys only work together, so one that is outdated renews them all.
    if pairs.iter().any(|(_, new, old)| is_outdated(old, new)) {
        let with_certificates = random
            .iter()
            .filter(|field| certificate_in(&field.text).is_some());
        let objects: Vec<_> = with_certificates.map(|field| field.object()).collect();
        pairs.retain(|(object, new, _)| {
            !(new.starts_with(b"-----BEGIN") && objects.contains(object))
        });
    }
    let mut replacements = HashMap::new();
    for (_, new, old) in &pairs {
        // A hash is random by its salt. It must change with its password, unless that is one which we keep.
        let is_hash_of = |(_, password, _): &(&str, &[u8], &[u8])| {
            password.len() <= 72
                && !is_bcrypt(password)
                && bcrypt::verify(password, &String::from_utf8_lossy(new)).unwrap_or_default()
        };
        let is_composed = with_parts(new, &replacements) != *new;
        if !is_composed && (!is_bcrypt(new) || pairs.iter().any(is_hash_of)) {
            replacements.entry(*new).or_insert(*old);
        }
    }
    let mut kept = Fields::new();
    for field in random {
        let text = field.with(&replacements);
        made.fields
            .insert(field.place.clone(), BASE64_STANDARD.encode(&text));
        for range in &field.words {
            let word = &field.text[range.clone()];
            let word = replacements.get(word).copied().unwrap_or(word);
            let is_in_a_secret =
                field.place.starts_with("Secret/") && field.place.contains(" data.");
            if (is_in_a_secret || !names_something(&field.place))
                && word.len() >= SHORTEST_SECRET
                && !word.starts_with(b"-----BEGIN CERT")
            {
                made.secrets.insert(String::from_utf8_lossy(word).into());
            }
        }
        kept.insert(field.place.clone(), text);
    }
    kept
}

/// Every field that was ever random, as it last was.
pub fn fields_in(made: &Made) -> Fields {
    let fields = made.fields.iter();
    fields
        .filter_map(|(place, text)| Some((place.clone(), BASE64_STANDARD.decode(text).ok()?)))
        .collect()
}

fn names_something(place: &str) -> bool {
    place.contains("metadata.") || place.to_lowercase().ends_with("name")
}

fn is_bcrypt(word: &[u8]) -> bool {
    word.starts_with(b"$2") && word.len() == 60
}

fn certificate_in(text: &[u8]) -> Option<&str> {
    let text = str::from_utf8(text).ok()?;
    Some(&text[text.find("-----BEGIN CERTIFICATE-----")?..])
}

/// Whether the `old` word is a certificate that lacks a name of the `new` one, or is past two thirds of its life.
fn is_outdated(old: &[u8], new: &[u8]) -> bool {
    let Some((old, new)) = certificate_in(old).zip(certificate_in(new)) else {
        return false;
    };
    let [had, needs] = [old, new].map(|pem| x509::names_in(pem).unwrap_or_default());
    let is_old =
        |(from, until): (i64, i64)| Timestamp::now().as_second() > until - (until - from) / 3;
    !needs.iter().all(|name| had.contains(name)) || x509::validity(old).is_some_and(is_old)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is kept of two renders, given the earlier release. Each has its fields apart by `|`.
    fn kept(first: &str, second: &str, earlier: &str) -> String {
        let fields = |text: &str| -> Fields {
            let places = (0..).map(|number| format!("Secret/a data.{number}"));
            places.zip(text.split('|').map(Vec::from)).collect()
        };
        let mut all = fields(first);
        all.extend(keep(
            &between(fields(first), &fields(second)),
            &fields(earlier),
            &mut Made::default(),
        ));
        String::from_utf8(all.into_values().collect::<Vec<_>>().join(&b'|')).unwrap()
    }

    #[test]
    fn a_random_word_is_kept_and_the_text_around_it_changes() {
        let pem = |body: &str| format!("-----BEGIN KEY-----\n{body}\n-----END KEY-----\n");
        let cases: [[&str; 4]; 10] = [
            ["AAAAAA", "BBBBBB", "old one!", "old one!"],
            [
                "port=2\npass=AAAAAA\n",
                "port=2\npass=BBBBBB\n",
                "pass=OLDOLD\nport=1\n",
                "port=2\npass=OLDOLD\n",
            ],
            ["token=AAAAAA", "token=BBBBBB", "mode=fast", "token=AAAAAA"],
            [
                "AAAAAA|x://you:AAAAAA@h2",
                "BBBBBB|x://you:BBBBBB@h2",
                "OLDOLD|x://me:OLDOLD@h1",
                "OLDOLD|x://you:OLDOLD@h2",
            ],
            [
                "AAAAAA|/v2/AAAAAA",
                "BBBBBB|/v2/BBBBBB",
                "OLDOLD|/v1/OLDOLD",
                "OLDOLD|/v2/OLDOLD",
            ],
            [
                "AAAAAA|eTpBQUFBQUE=",
                "BBBBBB|eTpCQkJCQkI=",
                "OLDOLD|eDpPTERPTEQ=",
                "OLDOLD|eTpPTERPTEQ=",
            ],
            [
                "k: AAAAA\nk: CCCCC",
                "k: BBBBB\nk: DDDDD",
                "k: OLD11\nk: OLD22",
                "k: OLD11\nk: OLD22",
            ],
            ["a{ b#c", "d;e", "o l,d", "o l,d"],
            ["a,b,c", "c,a,b", "a,b", "a,b,c"],
            [
                &pem("same\nAAAA"),
                &pem("same\nBBBB"),
                &pem("old\nOLD\nOLD"),
                &pem("old\nOLD\nOLD"),
            ],
        ];
        for [first, second, earlier, expected] in cases {
            assert_eq!(kept(first, second, earlier), expected, "{first}");
        }
    }

    #[test]
    fn a_hash_follows_its_password() {
        let hash = |password| bcrypt::hash(password, 4).unwrap();
        let (new, old) = (hash("changed"), hash("given"));
        assert_eq!(kept(&new, &hash("changed"), &old), new);

        let [first, second, earlier] =
            ["AAAAAA", "BBBBBB", "OLDOLD"].map(|password| format!("{password}|{}", hash(password)));
        assert_eq!(kept(&first, &second, &earlier), earlier);
    }
}
