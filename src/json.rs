//! JSON that someone else wrote. The API server stores maps nested 10,000 deep, and serde stops at 128.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Deeper than any object that we apply, and within serde's limit.
const DECODED_LEVELS: usize = 120;
/// What templates are given. A list of such objects is still a value that they may print.
pub const SHOWN_LEVELS: usize = 90;
/// serde_json takes a map that starts so for a signal of its own, and may fail on it.
const MAGIC_KEY: &str = r#"{"$serde_json::private::"#;

/// Decodes JSON of any depth. What lies too deep comes out empty, so that one object cannot spoil a list.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    let mut text = String::from_utf8_lossy(bytes);
    if text.contains(MAGIC_KEY) {
        text = text.replace(MAGIC_KEY, &MAGIC_KEY.replace('$', "_")).into();
    }
    serde_json::from_str(&text).or_else(|_| serde_json::from_slice(&shallow(text.as_bytes())))
}

fn shallow(bytes: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    let (mut depth, mut is_quoted, mut is_escaped) = (0, false, false);
    for &byte in bytes {
        let before = depth;
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_quoted = !is_quoted,
            b'{' | b'[' if !is_quoted => depth += 1,
            b'}' | b']' if !is_quoted => depth = usize::saturating_sub(depth, 1),
            _ => {}
        }
        if before.min(depth) < DECODED_LEVELS {
            kept.push(byte);
        }
    }
    kept
}

/// Whether [`decode`] may have left some of it out.
pub fn may_be_cut(value: &Value) -> bool {
    // A reply holds an object at most three levels down.
    levels(value) >= DECODED_LEVELS - 3
}

/// Empties the maps and lists that lie more than `levels` deep.
pub fn cut(value: &mut Value, levels: usize) {
    match value {
        Value::Array(items) if levels == 0 => items.clear(),
        Value::Object(fields) if levels == 0 => fields.clear(),
        Value::Array(items) => items.iter_mut().for_each(|item| cut(item, levels - 1)),
        Value::Object(fields) => fields.values_mut().for_each(|field| cut(field, levels - 1)),
        _ => {}
    }
}

/// How deep its innermost value lies.
pub fn levels(value: &Value) -> usize {
    parts(value).map(|part| 1 + levels(part)).max().unwrap_or(0)
}

/// How many values it is made of.
pub fn count(value: &Value) -> usize {
    1 + parts(value).map(count).sum::<usize>()
}

/// The items of a list, or the values of a map.
pub fn parts(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = value.as_object().into_iter().flat_map(|map| map.values());
    value.as_array().into_iter().flatten().chain(fields)
}

/// Every string in `value`, at any depth. Keys are none.
pub fn strings(value: &Value) -> Vec<&str> {
    let mut found = Vec::new();
    let mut remaining = vec![value];
    while let Some(value) = remaining.pop() {
        found.extend(value.as_str());
        remaining.extend(parts(value));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_lies_too_deep_is_lost() {
        for (depth, is_cut) in [(100, false), (130, true), (10_000, true)] {
            let (open, close) = (r#"{"[\"{":["#.repeat(depth / 2), "]}".repeat(depth / 2));
            let text = format!(r#"[{open}"]\\"{close},"after"]"#);
            let mut list: Value = decode(text.as_bytes()).unwrap();
            assert_eq!(list[1], "after");
            assert_eq!(may_be_cut(&list[0]), is_cut, "{depth}");
            cut(&mut list, 5);
            assert_eq!((levels(&list), count(&list)), (5, 7));
        }
        assert!(decode::<Value>(b"]]{").is_err());
        let magic: Value = decode(br#"{"$serde_json::private::RawValue":1}"#).unwrap();
        assert_eq!(count(&magic), 2);
    }
}
