//! What Helm fills anew each time that it renders: passwords, certificates, and digests of them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::objects::name_of;
use crate::{engine::digest, render::Manifest};

pub struct Field {
    /// The field's object, as [`name_of`] gives it.
    object: String,
    pointer: String,
}

impl Field {
    /// Whether it is a digest, which has to follow its subject. Any other field may be relied on, and must
    /// last.
    fn is_digest(&self) -> bool {
        let key = self.key();
        self.pointer.contains("/annotations/") && (key.contains("checksum") || key.contains("hash"))
    }

    fn key(&self) -> &str {
        self.pointer.rsplit('/').next().unwrap_or_default()
    }

    /// The name beside it, which tells a variable from one that has taken its place in the list.
    fn name_in<'a>(&self, manifest: &'a Manifest) -> Option<&'a Value> {
        let (around, _) = self.pointer.rsplit_once('/')?;
        let name = manifest.object.pointer(around)?.get("name");
        name.filter(|_| self.key() == "value")
    }
}

/// The fields in which two renders of a chart differ.
pub fn between(first: &[Manifest], second: &[Manifest]) -> Vec<Field> {
    let mut fields = Vec::new();
    for (one, other) in first.iter().zip(second) {
        let mut pointers = Vec::new();
        compare(&one.object, &other.object, "", &mut pointers);
        fields.extend(pointers.into_iter().map(|pointer| Field {
            object: name_of(one),
            pointer,
        }));
    }
    fields
}

fn compare(one: &Value, other: &Value, pointer: &str, differences: &mut Vec<String>) {
    match one {
        _ if one == other => {}
        Value::Object(fields) => {
            for (key, field) in fields {
                let escaped = key.replace('~', "~0").replace('/', "~1");
                compare(
                    field,
                    &other[key],
                    &format!("{pointer}/{escaped}"),
                    differences,
                );
            }
        }
        Value::Array(items) => {
            for (at, item) in items.iter().enumerate() {
                compare(item, &other[at], &format!("{pointer}/{at}"), differences);
            }
        }
        _ => differences.push(pointer.to_owned()),
    }
}

/// Gives each field that must last the value that it had in the `earlier` release.
pub fn carry_over(objects: &mut [Manifest], fields: &[Field], earlier: &[Manifest]) {
    for field in fields.iter().filter(|field| !field.is_digest()) {
        let before = earlier.iter().find(|each| name_of(each) == field.object);
        let now = objects
            .iter_mut()
            .find(|each| name_of(each) == field.object);
        if let (Some(before), Some(now)) = (before, now)
            && field.name_in(before) == field.name_in(now)
            && let Some(before) = before.object.pointer(&field.pointer)
            && let Some(now) = now.object.pointer_mut(&field.pointer)
        {
            now.clone_from(before);
        }
    }
}

/// A digest of the objects without their random `fields`, which is the same however often they are rendered.
pub fn digest_without(objects: &[Manifest], fields: &[Field]) -> String {
    let mut texts = Vec::new();
    for manifest in objects {
        let mut object = manifest.object.clone();
        for field in fields
            .iter()
            .filter(|field| field.object == name_of(manifest))
        {
            object.pointer_mut(&field.pointer).map(Value::take);
        }
        texts.push(object.to_string());
    }
    texts.sort();
    digest(texts.iter().map(String::as_bytes))
}

/// Warns of each random value that all deployments would share. Without `is_certain`, there was only one
/// render to go by, and any of Helm's Secrets is suspect.
pub fn advice(objects: &[Manifest], fields: &[Field], is_certain: bool) -> Vec<String> {
    const REMEDY: &str = "Every deployment of this charm would share it, and it would replace a running release's. \
        Declare one under `generated`, with `initial` to keep that, and patch it in.";
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for field in fields.iter().filter(|field| !field.is_digest()) {
        let object = objects.iter().find(|each| name_of(each) == field.object);
        let name = object.and_then(|each| field.name_in(each)?.as_str());
        let key = name.unwrap_or(field.key());
        keys.entry(&field.object)
            .or_default()
            .push(format!("`{key}`"));
    }
    let mut advice = Vec::new();
    for (object, keys) in keys {
        let keys = keys.join(", ");
        advice.push(format!(
            "{object}: Helm made up a random value for {keys}. {REMEDY}"
        ));
    }
    for secret in objects
        .iter()
        .filter(|each| !is_certain && each.kind() == "Secret")
    {
        let Manifest { object, .. } = secret;
        let is_helms = object["metadata"]["labels"]
            .to_string()
            .to_lowercase()
            .contains("helm");
        if is_helms && (object["data"].is_object() || object["stringData"].is_object()) {
            advice.push(format!(
                "{} may hold a random value that Helm made up. {REMEDY}",
                name_of(secret)
            ));
        }
    }
    advice
}
