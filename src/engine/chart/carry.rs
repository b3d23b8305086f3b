//! From two renders of a chart to the files of a release, with the random values that are in use.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{
    fields::{self, Fields, name_of},
    locate::locate,
    random::{self, RandomField},
    record::Made,
};
use crate::{
    cluster::kinds::{CRD, SECRET},
    engine::{
        inventory::Inventory,
        model::{Application, Entry, ObjectId, Problem, RemovalPolicy, Result},
    },
    helm::{self, chart::is_under_crds},
    redact,
    render::RenderedFile,
    yaml,
};

pub struct Renders {
    pub first: helm::Output,
    pub second: helm::Output,
    /// What Helm was given.
    pub values: Vec<Value>,
}

/// What came before a release.
pub struct Past<'a> {
    pub files: &'a helm::Output,
    /// It is given if no release is on record, so that only the live objects tell what is in use.
    pub inventory: Option<&'a Inventory>,
    /// Where the record should be.
    pub record: &'a ObjectId,
}

/// A file that differs between the renders. Each object comes with the name by which its fields are known.
struct RandomFile {
    path: String,
    objects: Vec<(String, Value)>,
}

impl Renders {
    /// Whether the application is up, and has one of the chart's objects.
    pub fn has_any_of(&self, inventory: &Inventory) -> Result<bool> {
        if inventory.release.is_none() || inventory.torn_down {
            return Ok(false);
        }
        // What a removal kept, or a run only set out to create, says nothing.
        let is_in_use = |entry: &Entry| {
            entry.applied.is_some() && !entry.declared.may_be_kept(RemovalPolicy::KeepData)
        };
        let entries = inventory
            .objects
            .iter()
            .filter(|(_, entry)| is_in_use(entry));
        let names: HashSet<_> = entries.map(|(id, _)| id.to_string()).collect();
        Ok(all_objects(&self.first)?
            .keys()
            .any(|name| names.contains(name)))
    }

    /// The first render, with each random value as the `past` has it. `made` gains those values.
    pub async fn settle(
        self,
        app: &Application,
        past: &Past<'_>,
        made: &mut Made,
    ) -> Result<helm::Output> {
        let (mut random_files, random) = self.differences()?;
        let mut files = self.first;
        // With `lookup` or a given value, a password is the same in both renders. It must outlast its Secret too.
        for secret in secrets_in(past.files)? {
            random::remember(&fields::of(&name_of(&secret), &secret), made);
        }
        if random.is_empty() {
            return Ok(files);
        }
        let before = all_objects(past.files)?;
        let mut earlier = random::fields_in(made);
        for (name, object) in random_files.iter().flat_map(|file| &file.objects) {
            earlier.extend(
                before
                    .get(name)
                    .into_iter()
                    .flat_map(|old| fields::of(name, old)),
            );
            let is_at = |place: &String| {
                place
                    .strip_prefix(name)
                    .is_some_and(|rest| rest.starts_with(' '))
            };
            if let Some(inventory) = past.inventory
                && random.iter().any(|field| is_at(&field.place))
            {
                match live_fields(app, name, object).await? {
                    Some(live) => earlier.extend(live),
                    None if !earlier.keys().any(is_at) => {
                        check_never_existed(inventory, name, past.record)?
                    }
                    None => {}
                }
            }
        }
        let kept = random::keep(&random, &earlier, &passwords_in(&files, self.values)?, made);
        put(&mut files, &mut random_files, &kept);

        if random.iter().any(RandomField::is_digest)
            && has_same_data(&before, &all_objects(&files)?)
        {
            earlier.retain(|place, _| {
                random
                    .iter()
                    .any(|field| field.is_digest() && field.place == *place)
            });
            put(&mut files, &mut random_files, &earlier);
        }
        Ok(files)
    }

    fn differences(&self) -> Result<(Vec<RandomFile>, Vec<RandomField>)> {
        let (mut files, mut random) = (Vec::new(), Vec::new());
        for (path, text) in &self.first {
            let Some(other) = self.second.get(path).filter(|other| *other != text) else {
                continue;
            };
            let others = objects_in(path, other)?;
            let mut objects = Vec::new();
            for (position, object) in objects_in(path, text)?.into_iter().enumerate() {
                let other = others.get(position).unwrap_or(&object);
                let mut name = name_of(&object);
                // The objects may only be in another order.
                let namesake = others.iter().find(|other| name_of(other) == name);
                if namesake.is_none() {
                    name = format!(
                        "{}/{path}#{position}",
                        object["kind"].as_str().unwrap_or_default()
                    );
                }
                let other = if name_of(other) == name {
                    other
                } else {
                    namesake.unwrap_or(other)
                };
                random.extend(random::between(
                    fields::of(&name, &object),
                    &fields::of(&name, other),
                ));
                objects.push((name, object));
            }
            files.push(RandomFile {
                path: path.clone(),
                objects,
            });
        }
        Ok((files, random))
    }
}

fn put(files: &mut helm::Output, random_files: &mut [RandomFile], kept: &Fields) {
    for RandomFile { path, objects } in random_files {
        for (name, object) in objects.iter_mut() {
            fields::put(name, object, kept);
        }
        files.insert(
            path.clone(),
            text_of(objects.iter().map(|(_, object)| object)),
        );
    }
}

async fn live_fields(app: &Application, name: &str, object: &Value) -> Result<Option<Fields>> {
    let Some((id, api)) = locate(app, object).await? else {
        return Ok(None);
    };
    let Some(live) = api.get(&id.name).await? else {
        return Ok(None);
    };
    let mut live = live.to_json();
    live["kind"] = object["kind"].clone();
    Ok(Some(fields::of(name, &live)))
}

/// Fails if a Secret with a random value was in use, although nothing says any more what it held.
fn check_never_existed(inventory: &Inventory, name: &str, record: &ObjectId) -> Result<()> {
    let was_applied =
        |id: &ObjectId| id.is(SECRET) && id.to_string() == name && inventory.applied(id).is_some();
    if !inventory.torn_down && inventory.objects.keys().any(was_applied) {
        return Err(Problem::blocked(format!(
            "{name} had a random value, and both it and {record} are gone; restore either, \
             or create the first without data to get new values"
        )));
    }
    Ok(())
}

fn secrets_in(files: &helm::Output) -> Result<Vec<Value>> {
    let mut secrets = Vec::new();
    for (path, text) in files
        .iter()
        .filter(|(path, text)| !is_under_crds(path) && text.contains("Secret"))
    {
        secrets.extend(
            objects_in(path, text)?
                .into_iter()
                .filter(|object| object["kind"] == "Secret"),
        );
    }
    Ok(secrets)
}

/// What the Secrets and the values have under a name such as `password`, with the likeliest first.
fn passwords_in(files: &helm::Output, values: Vec<Value>) -> Result<Vec<Vec<u8>>> {
    let sources = [values, secrets_in(files)?].concat();
    let mut named: Vec<_> = sources
        .iter()
        .flat_map(|source| fields::of("", source))
        .collect();
    named.retain(|(place, _)| redact::names_a_secret(place));
    named.sort_by_key(|(place, _)| !place.to_lowercase().contains("pass"));
    Ok(named.into_iter().map(|(_, password)| password).collect())
}

/// Whether every Secret and ConfigMap holds what it held.
fn has_same_data(before: &HashMap<String, Value>, now: &HashMap<String, Value>) -> bool {
    let data = |objects: &HashMap<String, Value>| {
        let mut data = Fields::new();
        for (name, object) in objects {
            if matches!(object["kind"].as_str(), Some("Secret" | "ConfigMap"))
                && helm::hook_events(object).is_empty()
            {
                data.extend(fields::of(name, object));
            }
        }
        data.retain(|place, _| place.contains(" data.") || place.contains(" binaryData."));
        data
    };
    data(before) == data(now)
}

/// The objects by their names, but for those under `crds/`, which is no template.
fn all_objects(files: &helm::Output) -> Result<HashMap<String, Value>> {
    let mut all = HashMap::new();
    for (path, text) in files.iter().filter(|(path, _)| !is_under_crds(path)) {
        all.extend(
            objects_in(path, text)?
                .into_iter()
                .map(|object| (name_of(&object), object)),
        );
    }
    Ok(all)
}

/// Adds to `files` the CRDs that a chart gives only while they are absent. Those are the ones that the `earlier`
/// render has and this one lacks, although it `is_the_same_release`.
pub fn keep_definitions(
    files: &mut helm::Output,
    earlier: &helm::Output,
    is_the_same_release: bool,
) -> Result<()> {
    const KEPT: &str = "chart/earlier-definitions.yaml";
    let mut dropped = Vec::new();
    for (path, text) in earlier.iter().filter(|(path, _)| !is_under_crds(path)) {
        if path == KEPT || (is_the_same_release && files.get(path) != Some(text)) {
            dropped.extend(
                objects_in(path, text)?
                    .into_iter()
                    .filter(|object| object["kind"] == CRD.1),
            );
        }
    }
    if !dropped.is_empty() {
        let given = all_objects(files)?;
        dropped.retain(|definition| !given.contains_key(&name_of(definition)));
        files.insert(KEPT.into(), text_of(&dropped));
    }
    Ok(())
}

pub fn objects_in(path: &str, text: &str) -> Result<Vec<Value>> {
    let manifests = RenderedFile::of_chart(path, text).manifests();
    let manifests =
        manifests.map_err(|error| Problem::blocked(format!("{path}: {}", error.message)))?;
    Ok(manifests
        .into_iter()
        .map(|manifest| manifest.object)
        .collect())
}

pub fn text_of<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    let documents = objects.into_iter().map(yaml::to_string);
    documents
        .flat_map(|document| ["---\n".to_owned(), document])
        .collect()
}
