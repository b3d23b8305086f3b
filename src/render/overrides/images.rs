//! Finding the images in an object, and changing them.
//!
//! Outside a container's own `image`, `redis:6379` may as well be an address. So a word counts as an
//! image only by its shape together with the word before it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::{
    charm::{ImageRef, rehome},
    render::manifest::CONTAINER_LISTS,
    text, yaml,
};

/// A word of an object that may be an image.
struct Word<'a> {
    text: &'a str,
    /// The key, variable or flag that it follows.
    label: &'a str,
    /// Whether it is a container's own `image`.
    is_run: bool,
}

/// Gives a word's replacement, if it has one.
type Change<'c> = &'c mut dyn FnMut(&Word) -> Option<String>;

impl Word<'_> {
    fn has_version(&self) -> bool {
        repository_of(self.text) != self.text
    }

    fn follows_image(&self) -> bool {
        let label = self.label.to_lowercase().replace(['-', '_'], "");
        label.ends_with("image")
            || label.ends_with("imagename")
            || label.starts_with("relatedimage")
    }

    /// Such as `quay.io/team/app:v1`, but not the taint `example.com/gpu:NoSchedule`.
    fn is_unmistakable(&self) -> bool {
        let Ok(parts) = ImageRef::parse(self.text) else {
            return false;
        };
        let is_release = |tag: &str| {
            let number = tag.strip_prefix('v').or(tag.contains('.').then_some(tag));
            number.is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit()))
        };
        let is_versioned = parts.digest.is_some() || parts.tag.is_some_and(is_release);
        parts.registry.is_some() && (is_versioned || self.follows_image())
    }

    /// Whether it is an image, even if nobody says so.
    fn is_surely_an_image(&self) -> bool {
        let has_path = self.text.contains('/') && self.label.to_lowercase().contains("image");
        self.is_run
            || (self.has_version() && (self.follows_image() || has_path))
            || self.is_unmistakable()
    }

    /// Whether it is an image, given that an operator has named its repository.
    fn may_be_an_image(&self) -> bool {
        let has_path = self.text.contains('/');
        self.is_surely_an_image()
            || self.follows_image()
            || (has_path && (self.has_version() || self.label.to_lowercase().contains("image")))
    }
}

/// The option `images`: the reference that replaces each repository.
#[derive(Clone, Default)]
pub struct Replacements(BTreeMap<String, String>);

impl Replacements {
    /// Parses the option's YAML map. Fails unless each key is a bare repository and each value a reference.
    pub fn parse(text: &str) -> Result<Self> {
        let entries = match yaml::value(text)? {
            Value::Null => return Ok(Self::default()),
            Value::Object(entries) => entries,
            _ => bail!("it must be a YAML map, as in `team/app: mirror.example/app:2`"),
        };
        let mut replacements = BTreeMap::new();
        for (repository, reference) in entries {
            let parts = ImageRef::parse(&repository)
                .with_context(|| format!("`{repository}` is not a repository"))?;
            ensure!(
                parts.tag.is_none() && parts.digest.is_none(),
                "name `{repository}` without its tag or digest"
            );
            let about = || format!("what replaces `{repository}` is not an image reference");
            let reference = reference.as_str().with_context(about)?.trim();
            ImageRef::parse(reference).with_context(about)?;
            replacements.insert(repository, reference.to_owned());
        }
        Ok(Self(replacements))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Replaces the images in `object`, and returns the repositories that it replaced.
    pub fn apply(&self, object: &mut Value) -> Vec<String> {
        let mut replaced = Vec::new();
        if self.0.is_empty() {
            return replaced;
        }
        change_words(object, "", &mut |word| {
            let (repository, reference) = self.0.get_key_value(repository_of(word.text))?;
            if !word.may_be_an_image() {
                return None;
            }
            replaced.push(repository.clone());
            Some(reference.clone())
        });
        replaced
    }

    /// A complaint for each entry that is not among those `matched`. `known` are the charm's images.
    pub fn unmatched(&self, matched: &BTreeSet<String>, known: &BTreeSet<String>) -> Vec<String> {
        let known: Vec<_> = known.iter().map(|image| repository_of(image)).collect();
        let mut complaints = Vec::new();
        for repository in self.0.keys().filter(|key| !matched.contains(*key)) {
            let hint = text::did_you_mean(repository, known.iter().copied());
            complaints.push(format!("the charm has no image `{repository}`{hint}"));
        }
        complaints
    }
}

/// A reference without its tag and digest.
pub fn repository_of(image: &str) -> &str {
    let Ok(parts) = ImageRef::parse(image) else {
        return image;
    };
    let host = parts.registry.map_or(0, |host| host.len() + 1);
    &image[..host + parts.repository.len()]
}

/// The images that an object names.
pub fn images_in(object: &Value) -> Vec<String> {
    let mut images = Vec::new();
    change_words(&mut object.clone(), "", &mut |word| {
        if word.is_surely_an_image() {
            images.push(word.text.to_owned());
        }
        None
    });
    images
}

/// Moves each of an object's images to `registry`.
pub fn move_all(object: &mut Value, registry: &str) -> Result<()> {
    let mut outcome = Ok(());
    change_words(object, "", &mut |word| {
        if !word.is_surely_an_image() {
            return None;
        }
        match rehome(word.text, registry) {
            Ok(moved) => Some(moved),
            Err(error) => {
                outcome = Err(error.context(format!("the image `{}`", word.text)));
                None
            }
        }
    });
    outcome
}

/// Offers every word in `value` to `change`. `label` is the key that the value lies under.
fn change_words(value: &mut Value, label: &str, change: Change) {
    match value {
        Value::String(text) => change_text(text, label, change),
        Value::Array(items) => {
            // An argument's flag may be the item before it.
            let mut flag = None;
            for item in items {
                change_words(item, flag.as_deref().unwrap_or(label), change);
                let text = item.as_str().filter(|text| text.starts_with('-'));
                flag = text.map(str::to_owned);
            }
        }
        Value::Object(fields) => {
            let name = fields.get("name").map(text::of_value);
            for (key, field) in fields {
                match (key.as_str(), field) {
                    ("description", _) => {}
                    ("image", Value::String(image)) if CONTAINER_LISTS.contains(&label) => {
                        change_containers_image(image, change);
                    }
                    ("value", field) => change_words(field, name.as_deref().unwrap_or(key), change),
                    (_, field) => change_words(field, key, change),
                }
            }
        }
        _ => {}
    }
}

fn change_containers_image(image: &mut String, change: Change) {
    let word = Word {
        text: image,
        label: "image",
        is_run: true,
    };
    // A custom resource may leave it empty for its controller to fill in.
    if !image.is_empty()
        && let Some(new) = change(&word)
    {
        *image = new;
    }
}

fn change_text(text: &mut String, key: &str, change: Change) {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"._-/:@".contains(c);
    let mut changed = String::new();
    let mut label = key;
    for piece in text.split_inclusive(is_separator) {
        // The colon of an embedded key is no part of it.
        let word = piece.trim_end_matches(is_separator).trim_end_matches(':');
        let new = change(&Word {
            text: word,
            label,
            is_run: false,
        });
        changed.extend([new.as_deref().unwrap_or(word), &piece[word.len()..]]);
        if !word.is_empty() {
            label = word;
        }
    }
    *text = changed;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_told_from_an_address_or_a_name() {
        let cases = r#"
- [{containers: [{name: redis, image: redis}]}, {containers: [{name: redis, image: "new/r:2"}]}, [redis]]
- [{spec: {image: "redis:7"}}, {spec: {image: "new/r:2"}}, ["redis:7"]]
- [{spec: {image: team/app}}, {spec: {image: "new/a:2"}}, []]
- [{args: ["--helper-image=team/app:1", "--cache=redis:6379"]}, {args: ["--helper-image=new/a:2", "--cache=redis:6379"]}, ["team/app:1"]]
- [{args: [--cache-image, "redis:7", "redis:6379"]}, {args: [--cache-image, "new/r:2", "redis:6379"]}, ["redis:7"]]
- [{env: [{name: IMAGE_OF_APP, value: "team/app:1"}]}, {env: [{name: IMAGE_OF_APP, value: "new/a:2"}]}, ["team/app:1"]]
- [{env: [{name: HELPER, value: "team/app:1"}]}, {env: [{name: HELPER, value: "new/a:2"}]}, []]
- [{data: {a: "image: 'redis:7'\nhost: redis\n"}}, {data: {a: "image: 'new/r:2'\nhost: redis\n"}}, ["redis:7"]]
- [{a: "x.io/team/app:1 team/app-two:1 team/app é"}, {a: "x.io/team/app:1 team/app-two:1 team/app é"}, []]
- [{env: [{name: RELATED_IMAGE_DB, value: "redis:7"}]}, {env: [{name: RELATED_IMAGE_DB, value: "new/r:2"}]}, ["redis:7"]]
- [{args: ["--reloader=q.io/r:v0.8", "--taint=k8s.io/gpu:NoSchedule"]}, {args: ["--reloader=q.io/r:v0.8", "--taint=k8s.io/gpu:NoSchedule"]}, ["q.io/r:v0.8"]]
- [{imageServer: "redis:80", description: "image: redis:7"}, {imageServer: "redis:80", description: "image: redis:7"}, []]
"#;
        let replacements = Replacements::parse("{redis: 'new/r:2', team/app: 'new/a:2'}").unwrap();
        for (mut object, expected, listed) in
            yaml::from_str::<Vec<(Value, Value, Vec<String>)>>(cases).unwrap()
        {
            assert_eq!(images_in(&object), listed, "{object}");
            replacements.apply(&mut object);
            assert_eq!(object, expected);
        }
    }

    #[test]
    fn an_image_keeps_its_path_in_another_registry() {
        let digest = format!("sha256:{}", "0".repeat(64));
        let cases = [
            ("nginx", "m.example/", "m.example/library/nginx".to_owned()),
            (
                "team/app:1",
                "m.example:5000/site",
                "m.example:5000/site/team/app:1".into(),
            ),
            (
                &format!("quay.io:443/app@{digest}"),
                "m.example",
                format!("m.example/app@{digest}"),
            ),
            (
                "m.example/site/app",
                "m.example/site",
                "m.example/site/app".into(),
            ),
        ];
        for (image, registry, expected) in cases {
            assert_eq!(rehome(image, registry).unwrap(), expected);
        }
        for registry in ["https://m.example", "mirror", "m.example/A B"] {
            assert!(rehome("nginx", registry).is_err(), "{registry}");
        }
    }
}
