//! What an apply would make of a live object, worked out here so that we can leave parts of it out.
//!
//! It needs no schema: `managedFields` tell which lists have keys, and who holds each field.

use serde_json::{Map, Value};

use crate::{
    cluster::Live,
    engine::model::{Members, fields},
};

pub struct Merged {
    pub object: Value,
    /// What the object has beyond the body, in the object's order.
    pub extras: Vec<Extra>,
    /// The values that go, by JSON pointer: those that only we held, and strings that the body replaces.
    pub dropped: Vec<(String, Value)>,
    /// The values that the body replaces with others, and that we do not hold.
    pub overwritten: Vec<Extra>,
}

#[derive(Clone)]
pub struct Extra {
    pub pointer: String,
    /// Who holds it. Empty for a default that the server set.
    pub managers: Vec<String>,
}

/// Each manager's set of fields, at one place in the object.
#[derive(Clone)]
struct Holders<'a> {
    sets: Vec<(&'a str, &'a Value)>,
    ours: &'a str,
}

impl Merged {
    /// Works out what applying `body` as `our_manager` would make of `live`, without a request.
    pub fn new(live: &Live, body: &Value, our_manager: &str) -> Self {
        let entries = &live.metadata.managed_fields;
        let sets: Vec<_> = entries.iter().map(fields::set_of).collect();
        let holders = Holders {
            sets: entries
                .iter()
                .map(|entry| &*entry.manager)
                .zip(&sets)
                .collect(),
            ours: our_manager,
        };
        let mut merged = Self {
            object: Value::Null,
            extras: Vec::new(),
            dropped: Vec::new(),
            overwritten: Vec::new(),
        };
        merged.object = merged.merge(&live.to_json(), body, &holders, "");
        merged
    }

    /// The object less some of its extras, or parts of them.
    pub fn without(&self, extras: &[Extra]) -> Value {
        let mut pointers: Vec<_> = extras.iter().map(|extra| &extra.pointer).collect();
        // Later items first, so that the others keep their places.
        pointers.sort_by_key(|pointer| (pointer.len(), *pointer));
        let mut object = self.object.clone();
        for pointer in pointers.into_iter().rev() {
            let (parent, last) = pointer.rsplit_once('/').unwrap_or_default();
            match (object.pointer_mut(parent), last.parse::<usize>()) {
                (Some(Value::Array(items)), Ok(at)) if at < items.len() => {
                    items.remove(at);
                }
                (Some(Value::Object(fields)), _) => {
                    fields.shift_remove(&last.replace("~1", "/").replace("~0", "~"));
                }
                _ => {}
            }
        }
        object
    }

    fn merge(&mut self, live: &Value, body: &Value, holders: &Holders, pointer: &str) -> Value {
        if live.is_string() && live != body {
            self.dropped.push((pointer.to_owned(), live.clone()));
        }
        match (live, body) {
            (Value::Object(live), Value::Object(body)) if !holders.is_atomic() => {
                self.merge_maps(live, body, holders, pointer)
            }
            (Value::Array(live), Value::Array(body)) if holders.has_members() => {
                self.merge_lists(live, body, holders, pointer)
            }
            _ => {
                if live != body && live != "" && !holders.includes_us() {
                    self.overwritten.push(holders.extra(pointer.to_owned()));
                }
                body.clone()
            }
        }
    }

    fn merge_maps(
        &mut self,
        live: &Map<String, Value>,
        body: &Map<String, Value>,
        holders: &Holders,
        pointer: &str,
    ) -> Value {
        let mut merged = body.clone();
        for (name, value) in live {
            let holders = holders.of(&format!("f:{name}"));
            let pointer = child_pointer(pointer, name);
            let value = match body.get(name) {
                Some(wanted) => Some(self.merge(value, wanted, &holders, &pointer)),
                None => self.keep(value, &holders, pointer),
            };
            merged.extend(value.map(|value| (name.clone(), value)));
        }
        merged.into()
    }

    fn merge_lists(
        &mut self,
        live: &[Value],
        body: &[Value],
        holders: &Holders,
        pointer: &str,
    ) -> Value {
        let mut merged = body.to_vec();
        let members = Members::new(holders.members());
        let positions = members.positions_in(body);
        for item in live {
            let member = members.of(item).unwrap_or_default();
            let of_item = holders.of(member);
            match positions.get(member).copied() {
                Some(at) => {
                    merged[at] = self.merge(item, &body[at], &of_item, &format!("{pointer}/{at}"))
                }
                None => {
                    merged.extend(self.keep(item, &of_item, format!("{pointer}/{}", merged.len())))
                }
            }
        }
        merged.into()
    }

    /// What stays of a value that the body lacks.
    fn keep(&mut self, value: &Value, holders: &Holders, pointer: String) -> Option<Value> {
        let Some(rest) = without_ours(value, holders) else {
            self.dropped.push((pointer, value.clone()));
            return None;
        };
        self.extras.push(holders.extra(pointer));
        Some(rest)
    }
}

impl Extra {
    /// Its path as the server names a field, such as `spec.ports[1]`.
    pub fn path(&self) -> String {
        let mut path = String::new();
        for segment in self.pointer.split('/').skip(1) {
            if segment.parse::<usize>().is_ok() {
                path += &format!("[{segment}]");
            } else {
                path += &format!(".{}", segment.replace("~1", "/").replace("~0", "~"));
            }
        }
        path.trim_start_matches('.').to_owned()
    }

    /// Its path, and who set it.
    pub fn describe(&self) -> String {
        if self.managers.is_empty() {
            return format!("{} (set by the server)", self.path());
        }
        format!("{} (set by {})", self.path(), self.managers.join(", "))
    }

    /// Splits it into its items or fields. Without one of its plain values a list's item would be another item,
    /// so those are no parts.
    pub fn parts(&self, object: &Value) -> Vec<Self> {
        let is_item = self.path().ends_with(']');
        let mut names = Vec::new();
        match object.pointer(&self.pointer) {
            Some(Value::Array(items)) => names.extend((0..items.len()).map(|at| at.to_string())),
            Some(Value::Object(fields)) => {
                for (name, value) in fields {
                    if !is_item || value.is_array() || value.is_object() {
                        names.push(name.clone());
                    }
                }
            }
            _ => {}
        }
        let part = |name: &String| Self {
            pointer: child_pointer(&self.pointer, name),
            managers: self.managers.clone(),
        };
        names.iter().map(part).collect()
    }
}

impl<'a> Holders<'a> {
    fn of(&self, member: &str) -> Self {
        let sets = self.sets.iter();
        Self {
            sets: sets
                .filter_map(|(manager, set)| Some((*manager, set.get(member)?)))
                .collect(),
            ours: self.ours,
        }
    }

    fn others(&self) -> impl Iterator<Item = &'a str> {
        let managers = self.sets.iter().map(|(manager, _)| *manager);
        managers.filter(|manager| *manager != self.ours)
    }

    fn includes_us(&self) -> bool {
        self.sets.iter().any(|(manager, _)| *manager == self.ours)
    }

    /// The value at `pointer`, as these hold it.
    fn extra(&self, pointer: String) -> Extra {
        let managers = self.others().map(str::to_owned).collect();
        Extra { pointer, managers }
    }

    fn members(&self) -> impl Iterator<Item = &'a str> {
        let sets = self.sets.iter().filter_map(|(_, set)| set.as_object());
        sets.flat_map(Map::keys)
            .map(String::as_str)
            .filter(|member| *member != ".")
    }

    fn has_members(&self) -> bool {
        self.members().next().is_some()
    }

    /// Whether it is only ever held whole.
    fn is_atomic(&self) -> bool {
        !self.sets.is_empty() && !self.has_members()
    }
}

fn child_pointer(parent: &str, name: &str) -> String {
    format!("{parent}/{}", name.replace('~', "~0").replace('/', "~1"))
}

/// The value less what only we hold. `None` if nobody else holds any of it.
fn without_ours(value: &Value, holders: &Holders) -> Option<Value> {
    let others = holders.others().count();
    if others == holders.sets.len() {
        return Some(value.clone());
    }
    if others == 0 {
        return None;
    }
    match value {
        Value::Object(fields) if holders.has_members() => {
            let rest = fields.iter().filter_map(|(name, value)| {
                Some((
                    name.clone(),
                    without_ours(value, &holders.of(&format!("f:{name}")))?,
                ))
            });
            Some(rest.collect())
        }
        Value::Array(items) if holders.has_members() => {
            let members = Members::new(holders.members());
            let is_only_ours = |item: &Value| {
                let of_item = holders.of(members.of(item).unwrap_or_default());
                !of_item.sets.is_empty() && of_item.others().next().is_none()
            };
            Some(
                items
                    .iter()
                    .filter(|item| !is_only_ours(item))
                    .cloned()
                    .collect(),
            )
        }
        _ => Some(value.clone()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn our_dropped_fields_go_and_others_fields_and_defaults_are_extras() {
        let port = |number: u16| format!(r#"k:{{"port":{number},"protocol":"TCP"}}"#);
        let entry =
            |manager: &str, spec: Value| json!({"manager": manager, "fieldsV1": {"f:spec": spec}});
        let live = json!({
            "metadata": {"managedFields": [
                entry("us", json!({"f:old": {}, "f:args": {}, "f:ports": {port(80): {".": {}}, port(81): {".": {}}}})),
                entry("them", json!({"f:a/b": {}, "f:ports": {port(90): {".": {}}}})),
            ]},
            "spec": {
                "old": 1, "args": ["x"], "a/b": 2, "default": 3,
                "ports": [{"port": 90, "protocol": "TCP"}, {"port": 81, "protocol": "TCP"}, {"port": 80, "protocol": "TCP"}],
            },
        });
        let live: Live = serde_json::from_str(&live.to_string()).unwrap();
        let merged = Merged::new(
            &live,
            &json!({"spec": {"args": ["y"], "ports": [{"port": 80}]}}),
            "us",
        );
        let ours = json!({"args": ["y"], "ports": [{"port": 80}]});
        let mut extras = merged.extras.clone();
        extras.retain(|extra| extra.pointer.starts_with("/spec"));
        let described: Vec<_> = extras
            .iter()
            .map(|extra| format!("{} {:?}", extra.path(), extra.managers))
            .collect();
        assert_eq!(
            described,
            [
                r#"spec.a/b ["them"]"#,
                "spec.default []",
                r#"spec.ports[1] ["them"]"#
            ]
        );
        assert_eq!(merged.without(&extras)["spec"], ours);
        assert_eq!(merged.dropped[0], ("/spec/old".to_owned(), json!(1)));
    }
}
