//! Where secrets lay in what was written, for a later process that no longer knows them.
//!
//! A trace is the digest of a whole text and a range within it. Whoever reads that text back learns the secret
//! from it, although its option, its relation or the filter that encoded it has long gone.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{forms::SHORTEST_BARE_VALUE, is_in, knows_nothing, learn_written, with_redactor};
use crate::json;

/// The traces of every confidential value in the strings of `written`.
pub fn of(written: &Value) -> Vec<String> {
    if knows_nothing() {
        return Vec::new();
    }
    let mut traces = Vec::new();
    for text in json::strings(written) {
        let mut ranges: Vec<_> = with_redactor(|redactor| redactor.forms.find_in(text).collect());
        if text.len() < SHORTEST_BARE_VALUE && is_in(&format!("\"{text}\"")) {
            ranges.push(0..text.len());
        }
        // A text with many is hidden whole, so that the record stays small.
        if ranges.len() > 4 {
            ranges.clear();
            ranges.push(0..text.len());
        }
        for range in ranges {
            traces.push(format!("{} {} {}", digest(text), range.start, range.end));
        }
    }
    traces.sort();
    traces.dedup();
    traces
}

/// Learns what the `traces` point to in the strings of `live`.
pub fn follow(traces: &[String], live: &Value) {
    if traces.is_empty() {
        return;
    }
    for text in json::strings(live) {
        let prefix = digest(text) + " ";
        for range in traces
            .iter()
            .filter_map(|trace| trace.strip_prefix(&prefix))
        {
            if let Some((start, end)) = range.split_once(' ')
                && let (Ok(start), Ok(end)) = (start.parse::<usize>(), end.parse())
            {
                learn_written(text.get(start..end).unwrap_or(text));
            }
        }
    }
}

fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..6])
}
