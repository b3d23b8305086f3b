//! Lists and maps that a template can change, as with `.append()` in Jinja2. minijinja's own cannot be.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use minijinja::{
    Environment, Error, ErrorKind, State, Value,
    tests::is_sameas,
    value::{Enumerator, Object, ObjectRepr, ValueKind},
};

use super::convert::{MAX_DEPTH, invalid, too_large};

pub const METHODS: [&str; 7] = [
    "append",
    "extend",
    "insert",
    "pop",
    "remove",
    "setdefault",
    "update",
];
const FUEL_PER_LEVEL: u64 = 250;

/// Adds `_mutable` and `_shallow`, which `rewrite` puts into templates.
pub fn register(environment: &mut Environment) {
    environment.add_function("_mutable", copy);
    environment.add_filter("_mutable", copy);
    environment.add_function(
        "_shallow",
        |state: &State, value: Value, namespace: Value| {
            let is_container = |member: &Value| is_sameas(member, &namespace);
            depth(state, &value, &is_container, 0).map(|_| value)
        },
    );
}

/// A shallow copy that a template can change: a map of a map, and a list of any other iterable.
pub fn copy(value: &Value) -> Result<Value, Error> {
    Ok(match value.kind() {
        ValueKind::Map => Value::from_object(Map(Mutex::new(entries(value)?))),
        _ => Value::from_object(List(Mutex::new(value.try_iter()?.collect()))),
    })
}

fn entries(map: &Value) -> Result<IndexMap<Value, Value>, Error> {
    map.try_iter()?
        .map(|key| Ok((key.clone(), map.get_item(&key)?)))
        .collect()
}

fn lock<T>(contents: &Mutex<T>) -> MutexGuard<'_, T> {
    contents.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How many levels a value has. Dropping one that has thousands would overflow the stack.
fn depth(
    state: &State,
    value: &Value,
    is_container: &dyn Fn(&Value) -> bool,
    above: u64,
) -> Result<u64, Error> {
    if value.as_object().is_none() {
        return Ok(0);
    }
    if is_container(value) {
        return Err(invalid("a list or a map cannot hold itself"));
    }
    if above == MAX_DEPTH as u64 {
        return Err(too_large());
    }
    state.consume_fuel(1 + value.len().unwrap_or(0) as u64 / 16)?;
    let members: Vec<_> = match value.kind() {
        ValueKind::Map => entries(value)?
            .into_iter()
            .flat_map(<[Value; 2]>::from)
            .collect(),
        _ => value.try_iter().into_iter().flatten().collect(),
    };
    members.iter().try_fold(1, |deepest, member| {
        Ok(deepest.max(1 + depth(state, member, is_container, above + 1)?))
    })
}

/// Charges for an item that is about to be stored. As we cannot see what holds the container, only
/// fuel bounds how deep that gets.
fn admit<T: 'static>(state: &State, container: &T, item: &Value) -> Result<(), Error> {
    let is_container = |member: &Value| {
        member
            .downcast_object_ref()
            .is_some_and(|it| std::ptr::eq(container, it))
    };
    state.consume_fuel(1 + FUEL_PER_LEVEL * depth(state, item, &is_container, 0)?)
}

#[derive(Debug)]
struct List(Mutex<Vec<Value>>);

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        lock(&self.0).get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(lock(&self.0).len())
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State,
        method: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        let length = lock(&self.0).len();
        let place = |at: &Value| {
            let at = i64::try_from(at.clone())?;
            Ok::<_, Error>(usize::try_from(if at < 0 { at + length as i64 } else { at }).ok())
        };
        let (at, added) = match (method, arguments) {
            ("_snapshot", []) => {
                state.consume_fuel(length as u64 / 16)?;
                return Ok(lock(&self.0).clone().into());
            }
            ("append", [item]) => (length, vec![item.clone()]),
            ("extend", [items]) => (length, items.try_iter()?.collect()),
            ("insert", [at, item]) => (place(at)?.unwrap_or(0).min(length), vec![item.clone()]),
            ("pop", [] | [_]) => {
                let at = arguments.first().map_or(Ok(length.checked_sub(1)), place)?;
                let at = at
                    .filter(|at| *at < length)
                    .ok_or_else(|| invalid("there is no such item to pop"))?;
                state.consume_fuel((length - at) as u64)?;
                return Ok(lock(&self.0).remove(at));
            }
            ("remove", [item]) => {
                state.consume_fuel(length as u64)?;
                let items = lock(&self.0).clone();
                let at = items.iter().position(|known| known == item);
                lock(&self.0).remove(at.ok_or_else(|| invalid("there is no such item to remove"))?);
                return Ok(().into());
            }
            _ => return Err(ErrorKind::UnknownMethod.into()),
        };
        added
            .iter()
            .try_for_each(|item| admit(state, &**self, item))?;
        state.consume_fuel((length - at) as u64)?;
        lock(&self.0).splice(at..at, added);
        Ok(().into())
    }
}

#[derive(Debug)]
struct Map(Mutex<IndexMap<Value, Value>>);

impl Object for Map {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        key.as_object()
            .is_none()
            .then(|| lock(&self.0).get(key).cloned())?
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(lock(&self.0).keys().cloned().collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(lock(&self.0).len())
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State,
        method: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        let (added, result) = match (method, arguments) {
            ("update", maps) => {
                let added = maps.iter().map(entries).collect::<Result<Vec<_>, _>>()?;
                (added.into_iter().flatten().collect(), ().into())
            }
            ("setdefault", [key, fallback @ ..]) => {
                let value = self
                    .get_value(key)
                    .or(fallback.first().cloned())
                    .unwrap_or(().into());
                (vec![(key.clone(), value.clone())], value)
            }
            ("pop", [key, fallback @ ..]) => {
                state.consume_fuel(self.enumerator_len().unwrap_or(0) as u64)?;
                let popped = self
                    .get_value(key)
                    .and_then(|_| lock(&self.0).shift_remove(key));
                return popped
                    .or(fallback.first().cloned())
                    .ok_or_else(|| invalid("there is no such key to pop"));
            }
            _ => return Err(ErrorKind::UnknownMethod.into()),
        };
        for (key, value) in added {
            // Hashing such a key would lock this map again, if it held it.
            if key.as_object().is_some() {
                return Err(invalid("a key cannot be a list or a map"));
            }
            admit(state, &**self, &value)?;
            lock(&self.0).insert(key, value);
        }
        Ok(result)
    }
}
