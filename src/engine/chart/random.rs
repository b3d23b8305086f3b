//! Keeping what a chart makes at random.
//!
//! The chart is rendered twice, and a word that differs is random. It gives way to the word that an earlier
//! release had at the same place, after the same word. So a password outlasts a change to the file around it.

use std::{collections::HashMap, ops::Range, sync::LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use regex::bytes::Regex;

use super::{derived, fields::Fields, record::Made};

/// A shorter word may be in another field by chance.
const SHORTEST_UNIQUE: usize = 5;
const SHORTEST_SECRET: usize = 8;
/// A private key fits, and the record stays small.
const LONGEST_REMEMBERED: usize = 4096;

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
        // Random bytes or signs may have gaps in the same places by chance, but hardly a word in common.
        let is_alike = |cut: &&Regex| {
            let mut words = cut.find_iter(&text).zip(cut.find_iter(other));
            cut.split(&text).eq(cut.split(other))
                && words.any(|(one, other)| one.as_bytes() == other.as_bytes())
        };
        let cut = CUTS
            .iter()
            .filter(|_| str::from_utf8(&text).is_ok())
            .find(is_alike)
            .unwrap_or(&CUTS[2]);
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

    fn words(&self) -> impl Iterator<Item = &[u8]> {
        self.words.iter().map(|range| &self.text[range.clone()])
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
            let after_the_same = theirs
                .iter()
                .filter(|other| other.lies_as(word, previous))
                .nth(turn);
            // The word before it may be the one that changed, such as a user's name.
            let is_alike = |other: &&Word| {
                ours.len() == theirs.len()
                    && other.range.len() == word.range.len()
                    && other.gap == word.gap
            };
            if let Some(old) = after_the_same.or(theirs.get(position).filter(is_alike)) {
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

/// The content for each random field but the digests. `made` gains it. `passwords` are those that a hash may
/// be of.
pub fn keep(
    random: &[RandomField],
    earlier: &Fields,
    passwords: &[Vec<u8>],
    made: &mut Made,
) -> Fields {
    let mut random: Vec<_> = random.iter().filter(|field| !field.is_digest()).collect();
    // A Secret's own key is the best witness of a value that other fields repeat.
    random.sort_by_key(|field| (!field.place.starts_with("Secret/"), field.text.len()));
    let mut pairs = Vec::new();
    for field in &random {
        if let Some(old) = earlier.get(&field.place).filter(|old| !old.is_empty()) {
            pairs.extend(field.pairs(old));
        }
    }
    let words: Vec<_> = random.iter().flat_map(|field| field.words()).collect();
    derived::renew_certificates(&words, &mut pairs);
    let hashes = derived::hashes(&words, &pairs, passwords);
    let mut replacements = HashMap::new();
    for (new, old) in pairs.iter().filter(|(new, _)| !derived::is_hash(new)) {
        // One that holds another random value follows that.
        if with_parts(new, &replacements) == *new {
            replacements.entry(*new).or_insert(*old);
        }
    }
    replacements.extend(hashes.iter().map(|(new, kept)| (*new, &kept[..])));
    let mut kept = Fields::new();
    for field in random {
        let text = field.with(&replacements);
        made.fields
            .insert(field.place.clone(), BASE64_STANDARD.encode(&text));
        for word in field.words() {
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

/// Notes the values of a Secret, in case a later release makes one of them at random.
pub fn remember(secret: &Fields, made: &mut Made) {
    let values = secret
        .iter()
        .filter(|(place, value)| place.contains(" data.") && value.len() <= LONGEST_REMEMBERED);
    made.fields
        .extend(values.map(|(place, value)| (place.clone(), BASE64_STANDARD.encode(value))));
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
            &["given".into(), "changed".into()],
            &mut Made::default(),
        ));
        String::from_utf8(all.into_values().collect::<Vec<_>>().join(&b'|')).unwrap()
    }

    #[test]
    fn a_random_word_is_kept_and_the_text_around_it_changes() {
        let pem = |body: &str| format!("-----BEGIN KEY-----\n{body}\n-----END KEY-----\n");
        let cases: [[&str; 4]; 12] = [
            [
                "x://you:AAAAAA@h",
                "x://you:BBBBBB@h",
                "x://me:OLDOLD@h",
                "x://you:OLDOLD@h",
            ],
            ["a{\nb;c", "d}e\nf", "old key", "old key"],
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
        assert_eq!(kept(&hash("given"), &hash("given"), &old), old);

        let [first, second, earlier] =
            ["AAAAAA", "BBBBBB", "OLDOLD"].map(|password| format!("{password}|{}", hash(password)));
        assert_eq!(kept(&first, &second, &earlier), earlier);
        let added = kept(&first, &second, "OLDOLD");
        assert!(bcrypt::verify("OLDOLD", added.strip_prefix("OLDOLD|").unwrap()).unwrap());
    }
}
