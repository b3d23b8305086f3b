//! Label selectors that a cache can evaluate itself.

use std::collections::{BTreeMap, BTreeSet};

pub struct Selector(Vec<Term>);

/// `key`, `key=value`, `!key` or `key!=value`.
struct Term {
    key: String,
    value: Option<String>,
    is_negated: bool,
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let (key, value) = match text.split_once('=') {
            Some((key, value)) => (key, Some(value.trim_start_matches('=').trim())),
            None => (text, None),
        };
        let negated_key = if value.is_some() {
            key.strip_suffix('!')
        } else {
            key.strip_prefix('!')
        };
        let key = negated_key.unwrap_or(key).trim();
        if key.is_empty() || !is_word(key) || !value.is_none_or(is_word) {
            return None;
        }
        Some(Self {
            key: key.to_owned(),
            value: value.map(str::to_owned),
            is_negated: negated_key.is_some(),
        })
    }

    fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let holds = match &self.value {
            Some(value) => labels.get(&self.key) == Some(value),
            None => labels.contains_key(&self.key),
        };
        holds != self.is_negated
    }
}

fn is_word(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}

impl Selector {
    /// Parses a selector. `None` for set-based syntax and anything malformed, which are left to the server.
    pub fn parse(text: &str) -> Option<Self> {
        let mut terms = Vec::new();
        for term in text
            .split(',')
            .map(str::trim)
            .filter(|term| !term.is_empty())
        {
            terms.push(Term::parse(term)?);
        }
        Some(Self(terms))
    }

    /// Whether `labels` satisfy every term. An empty selector matches anything.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|term| term.matches(labels))
    }

    /// A selector for every object that has the keys that this one needs.
    pub fn required_keys(&self) -> String {
        let keys: BTreeSet<_> = self
            .0
            .iter()
            .filter(|term| !term.is_negated)
            .map(|term| term.key.as_str())
            .collect();
        keys.into_iter().collect::<Vec<_>>().join(",")
    }

    /// One label, as `key=value`, that every match has.
    pub fn required_label(&self) -> Option<String> {
        self.0
            .iter()
            .filter(|term| !term.is_negated)
            .find_map(|term| Some(format!("{}={}", term.key, term.value.as_ref()?)))
    }

    /// The key of each term, negated ones included.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|term| term.key.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_match_as_the_servers_do() {
        let labels = BTreeMap::from([("a".to_owned(), "1".to_owned())]);
        let cases = [
            ("", true),
            ("a", true),
            ("a==1", true),
            ("a = 1, !b", true),
            ("b!=1", true),
            ("a!=1", false),
            ("!a", false),
            ("a=", false),
        ];
        for (text, expected) in cases {
            assert_eq!(
                Selector::parse(text).unwrap().matches(&labels),
                expected,
                "{text}"
            );
        }
        assert!(Selector::parse("a in (1,2)").is_none());
        assert_eq!(Selector::parse("b=2,!c,a").unwrap().required_keys(), "a,b");
    }
}
