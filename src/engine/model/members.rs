//! Matching a list's items with the members that `managedFields` have for it, in linear time.

use std::collections::HashMap;

use serde_json::{Map, Value};

/// Only an item that leaves out what tells it apart fits more, and the server refuses that.
const MOST_CANDIDATES: usize = 16;

/// The members of one list, such as `k:{"port":80}` or `v:"a"`.
#[derive(Default)]
pub struct Members<'a> {
    by_value: HashMap<Value, &'a str>,
    keys: Vec<(&'a str, Map<String, Value>)>,
    /// The positions in `keys`, by the name and the value of each of their parts.
    by_part: HashMap<String, HashMap<Value, Vec<usize>>>,
}

impl<'a> Members<'a> {
    /// Indexes the `k:` and `v:` keys of a field set, and ignores any others.
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut members = Self::default();
        for member in names {
            let (sort, text) = member.split_once(':').unwrap_or_default();
            match (sort, serde_json::from_str(text)) {
                ("v", Ok(value)) => {
                    members.by_value.insert(value, member);
                }
                ("k", Ok(Value::Object(key))) => {
                    for (name, part) in key.clone() {
                        let index = members.by_part.entry(name).or_default();
                        index.entry(part).or_default().push(members.keys.len());
                    }
                    members.keys.push((member, key));
                }
                _ => {}
            }
        }
        members
    }

    /// Each member that may stand for `item`, with how many parts of its key the item has.
    pub fn fitting(&self, item: &Value) -> Vec<(&'a str, usize)> {
        if let Some(member) = self.by_value.get(item) {
            return vec![(member, 1)];
        }
        let given = self
            .by_part
            .iter()
            .filter(|(name, _)| !item[name].is_null());
        let fewest = given
            .map(|(name, index)| index.get(&item[name]).map_or(&[][..], Vec::as_slice))
            .min_by_key(|positions| positions.len());
        let candidates: Vec<_> = match fewest {
            Some(positions) => positions
                .iter()
                .take(MOST_CANDIDATES)
                .map(|at| &self.keys[*at])
                .collect(),
            None => self.keys.iter().take(MOST_CANDIDATES).collect(),
        };
        let candidates = candidates.into_iter();
        candidates
            .filter_map(|(member, key)| Some((*member, likeness(item, key)?)))
            .collect()
    }

    /// The first member that may stand for `item`, if any does.
    pub fn of(&self, item: &Value) -> Option<&'a str> {
        Some(self.fitting(item).first()?.0)
    }

    /// For each member, the position of the item that is most like it.
    pub fn positions_in(&self, items: &[Value]) -> HashMap<&'a str, usize> {
        let mut best = HashMap::new();
        for (at, item) in items.iter().enumerate() {
            for (member, likeness) in self.fitting(item) {
                let known = best.entry(member).or_insert((likeness, at));
                *known = (likeness, at).max(*known);
            }
        }
        let best = best.into_iter();
        best.map(|(member, (_, at))| (member, at)).collect()
    }
}

/// How many parts of a key the item has, unless one differs. Those that it lacks are defaults.
fn likeness(item: &Value, key: &Map<String, Value>) -> Option<usize> {
    let mut equal = 0;
    for (name, part) in key {
        match &item[name] {
            value if value == part => equal += 1,
            // The one part of a built-in list's key that has a default.
            Value::Null if name == "protocol" && part != "TCP" => return None,
            Value::Null => {}
            _ => return None,
        }
    }
    Some(equal)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_item_finds_its_member_although_it_leaves_out_a_default() {
        let [udp, tcp] =
            ["UDP", "TCP"].map(|name| format!(r#"k:{{"port":53,"protocol":"{name}"}}"#));
        let members = Members::new([".", &udp, &tcp, r#"v:"a""#]);
        let items = [
            json!({"port": 54}),
            json!({"port": 53}),
            json!({"port": 53, "protocol": "UDP"}),
        ];
        let found = items.each_ref().map(|item| members.of(item));
        assert_eq!(found, [None, Some(&*tcp), Some(&*udp)]);
        assert_eq!(members.of(&json!("a")), Some(r#"v:"a""#));
        let positions = HashMap::from([(&*tcp, 1), (&*udp, 2)]);
        assert_eq!(members.positions_in(&items), positions);
    }
}
