//! Moving a release to the application's namespace, with whatever refers to it.
//!
//! In manifests the namespace's name is often the product's
//! too, so only what is surely a reference moves.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::objects::{HOME, each_string, name_of};
use crate::render::Manifest;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";

/// Whether the namespace is one that every cluster has, so that what lies in it is meant to.
fn is_kubernetes_own(namespace: &str) -> bool {
    namespace.starts_with("kube-")
}

/// Puts [`HOME`] in place of the namespace `from`, or else of the commonest one.
pub fn move_home(
    objects: &mut [Manifest],
    from: Option<&str>,
    advice: &mut Vec<String>,
) -> Result<()> {
    let Some(from) = from.map(str::to_owned).or(commonest(objects)) else {
        return Ok(());
    };
    let quoted = format!(r#""namespace":"{from}""#);
    let is_named = |each: &Manifest| each.object.to_string().contains(&quoted);
    ensure!(
        objects.iter().any(is_named),
        "nothing in the release is in the namespace {from}"
    );
    let residents = objects
        .iter()
        .filter(|each| each.namespace().is_none_or(|name| name == from));
    let mover = Mover {
        names: residents.map(|each| each.name().to_owned()).collect(),
        from: &from,
    };
    for manifest in objects {
        if (manifest.kind(), manifest.name()) == ("Namespace", &from) {
            manifest.object["metadata"]["name"] = HOME.into();
        }
        // This role is in one place only.
        let stays =
            manifest.object["roleRef"]["name"] == "extension-apiserver-authentication-reader";
        let namespace = manifest.object["metadata"].get("namespace").cloned();
        each_string(&mut manifest.object, "", &mut |key, text| {
            *text = mover.moved(key, text);
        });
        if let Some(namespace) = namespace.filter(|_| stays && is_kubernetes_own(&from)) {
            manifest.object["metadata"]["namespace"] = namespace;
        }
        if from != "default" && mover.may_still_be_in(&manifest.object) {
            advice.push(format!(
                "{} still has the word {from} in an argument, a variable or its data. \
                 If that means the namespace, patch it.",
                name_of(manifest)
            ));
        }
    }
    advice.push(format!(
        "What was in the namespace {from} is now in the application's."
    ));
    Ok(())
}

fn commonest(objects: &[Manifest]) -> Option<String> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for manifest in objects {
        // `helm template` often leaves out an object's own namespace, but a binding cannot.
        let subjects = manifest.object["subjects"].as_array().into_iter().flatten();
        let named = subjects.filter(|subject| is_account_of(objects, subject));
        let named = named.filter_map(|subject| subject["namespace"].as_str());
        for namespace in named.chain(manifest.namespace()) {
            *counts.entry(namespace).or_default() += 1;
        }
    }
    counts.retain(|namespace, _| !is_kubernetes_own(namespace));
    let (namespace, _) = counts.into_iter().max_by_key(|(_, count)| *count)?;
    Some(namespace.to_owned())
}

fn is_account_of(objects: &[Manifest], subject: &Value) -> bool {
    let mut accounts = objects
        .iter()
        .filter(|each| each.kind() == "ServiceAccount");
    accounts.any(|account| subject["name"] == account.name())
}

struct Mover<'a> {
    from: &'a str,
    /// The names of the objects that move.
    names: BTreeSet<String>,
}

impl Mover<'_> {
    /// The text with each reference to the namespace replaced. `key` is what the text lies under.
    fn moved(&self, key: &str, text: &str) -> String {
        let mut moved = String::new();
        let mut done = 0;
        for at in self.words_in(text) {
            let end = at + self.from.len();
            if self.is_reference(key, &text[..at], &text[end..]) {
                moved.extend([&text[done..at], HOME]);
                done = end;
            }
        }
        moved + &text[done..]
    }

    /// Where the namespace's name stands as a word of its own.
    fn words_in(&self, text: &str) -> Vec<usize> {
        let mut starts: Vec<_> = text.match_indices(self.from).map(|(at, _)| at).collect();
        starts.retain(|at| {
            !text[..*at].ends_with(is_in_name)
                && !text[at + self.from.len()..].starts_with(is_in_name)
        });
        starts
    }

    /// Whether the name means the namespace, with this text before and after it.
    fn is_reference(&self, key: &str, before: &str, after: &str) -> bool {
        let is_object = |name: Option<&str>| name.is_some_and(|name| self.names.contains(name));
        // SERVICE.NAMESPACE.svc, and SERVICE.NAMESPACE
        if let Some(host) = before.strip_suffix('.') {
            let service = host.rsplit(|c| !is_in_name(c)).next();
            let has_domain =
                after.starts_with('.') || after.starts_with('/') && !host.contains("://");
            return after.starts_with(".svc") || (is_object(service) && !has_domain);
        }
        if before.ends_with("system:serviceaccount:") || before.ends_with("system:serviceaccounts:")
        {
            return true;
        }
        // NAMESPACE/NAME, which an image's path looks like too
        if let Some(rest) = after.strip_prefix('/') {
            let name = rest.trim_end_matches(['"', '\'']);
            let is_image = format!("{key}{before}").to_lowercase().contains("image");
            return is_object(Some(name)) && !before.ends_with('/') && !is_image;
        }
        // `namespace: NAME` and `--watch-namespaces=a,NAME`, also within a file's text
        let label = before.trim_end_matches(|c| is_in_name(c) || c == ',');
        let label = label.trim_end_matches([' ', '"', '\'']);
        let label = match label.strip_suffix([':', '=']) {
            Some(label) => label.trim_end_matches([' ', '"', '\'']),
            None if label.is_empty() => key,
            None => return false,
        };
        let label = label.to_lowercase();
        ["namespace", "namespaces", NAME_LABEL]
            .iter()
            .any(|end| label.ends_with(end))
    }

    fn may_still_be_in(&self, object: &Value) -> bool {
        let mut is_there = false;
        for (_, mut value) in free_text_of(object) {
            each_string(&mut value, "", &mut |_, text| {
                // In `shop.example/web` it is a host's first word.
                let is_host = |at: &usize| {
                    text[at + self.from.len()..].starts_with('.') && !text[..*at].ends_with('.')
                };
                is_there |= !self.words_in(text).iter().all(is_host) && !self.names.contains(text);
            });
        }
        is_there
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

/// The parts of an object that its program reads, each with its key. A Secret's are decoded.
fn free_text_of(object: &Value) -> Vec<(String, Value)> {
    let mut parts = Vec::new();
    if object["kind"] == "Secret" {
        for (key, value) in object["data"].as_object().into_iter().flatten() {
            parts.push((
                key.clone(),
                decoded(value.as_str().unwrap_or_default()).into(),
            ));
        }
    }
    for key in ["data", "stringData"] {
        parts.push((key.into(), object[key].clone()));
    }
    for list in ["containers", "initContainers"] {
        let containers = object["spec"]["template"]["spec"][list].as_array();
        for container in containers.into_iter().flatten() {
            parts
                .extend(["args", "command", "env"].map(|key| (key.into(), container[key].clone())));
        }
    }
    parts
}

/// Base64 as text, and for PEM also what that encodes in its turn.
fn decoded(encoded: &str) -> String {
    let bytes = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>());
    let mut text = String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned();
    if text.starts_with("-----BEGIN") {
        let blocks: Vec<_> = text.split("-----").map(decoded).collect();
        text += &blocks.join(" ");
    }
    text
}

/// Deals with the Namespaces themselves, and with what names the application's in encoded form.
pub fn settle(objects: &mut Vec<Manifest>, advice: &mut Vec<String>) {
    objects
        .retain_mut(|each| (each.kind(), each.name()) != ("Namespace", HOME) || trim(each, advice));
    for secret in objects.iter_mut().filter(|each| each.kind() == "Secret") {
        uncover(secret, advice);
    }
    let mut others = BTreeMap::<String, Vec<String>>::new();
    for manifest in objects.iter() {
        if let Some(namespace) = manifest.namespace().filter(|name| *name != HOME) {
            let name = format!("{}/{}", manifest.kind(), manifest.name());
            others.entry(namespace.into()).or_default().push(name);
        }
    }
    for (namespace, names) in others {
        let is_given = objects
            .iter()
            .any(|each| (each.kind(), each.name()) == ("Namespace", &namespace));
        if !is_given && !is_kubernetes_own(&namespace) && namespace != "default" {
            let metadata = json!({"name": namespace});
            let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
            objects.push(Manifest { line: 1, object });
        }
        let names = names.join(", ");
        advice.push(
            format!("Not moved from the namespace {namespace}: {names}.").replace(HOME, "$MODEL"),
        );
    }
}

/// Cuts the application's Namespace, which is Juju's too, down to the marks that its pods may need.
/// Returns whether there are any.
fn trim(namespace: &mut Manifest, advice: &mut Vec<String>) -> bool {
    let metadata = &mut namespace.object["metadata"];
    if let Some(labels) = metadata.get_mut("labels").and_then(Value::as_object_mut) {
        labels.retain(|key, _| !key.starts_with("app.kubernetes.io/") && key != NAME_LABEL);
        if labels
            .get(ENFORCE_LABEL)
            .is_some_and(|level| level != "privileged")
        {
            labels.shift_remove(ENFORCE_LABEL);
            advice.push(format!(
                "The namespace's label {ENFORCE_LABEL} is left out, as it could refuse Juju's own pods."
            ));
        }
    }
    ["labels", "annotations"]
        .iter()
        .any(|map| metadata[map].as_object().is_some_and(|map| !map.is_empty()))
}

/// Moves a Secret's value that names the namespace to `stringData`, where a template can fill that in.
fn uncover(secret: &mut Manifest, advice: &mut Vec<String>) {
    let data = secret.object["data"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    for (key, value) in data {
        let text = decoded(value.as_str().unwrap_or_default());
        if !text.contains(HOME) {
            continue;
        }
        if text.starts_with("-----BEGIN") || text.contains(char::REPLACEMENT_CHARACTER) {
            advice.push(format!(
                "{}: `{key}` was made for another namespace and cannot be moved, so it will not work. \
                 If it is a certificate, patch in one from `generated`.",
                name_of(secret)
            ));
        } else if let Some(data) = secret.object["data"].as_object_mut() {
            data.shift_remove(&key);
            secret.object["stringData"][key] = text.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_refers_to_the_namespace_moves() {
        let mover = Mover {
            from: "shop",
            names: ["shop", "web", "tls"].map(String::from).into(),
        };
        let cases = [
            ("namespace", "shop", "@"),
            ("WATCH_NAMESPACES", "a,shop", "a,@"),
            (NAME_LABEL, "shop", "@"),
            (
                "args",
                "--leader-election-namespace=shop",
                "--leader-election-namespace=@",
            ),
            (
                "args",
                "--url=https://web.shop:443/x",
                "--url=https://web.@:443/x",
            ),
            (
                "dnsNames",
                "*.db.shop.svc.cluster.local",
                "*.db.@.svc.cluster.local",
            ),
            ("cert-manager.io/inject-ca-from", "shop/tls", "@/tls"),
            ("args", "--configmap=shop/shop", "--configmap=@/shop"),
            (
                "name",
                "system:serviceaccount:shop:shop",
                "system:serviceaccount:@:shop",
            ),
            (
                "a.yaml",
                "name: shop\nnamespace: \"shop\"\n",
                "name: shop\nnamespace: \"@\"\n",
            ),
            ("name", "shop", "shop"),
            ("name", "shop:reader", "shop:reader"),
            ("namespace", "shop-two", "shop-two"),
            ("image", "shop/web", "shop/web"),
            ("args", "x.io/shop/web", "x.io/shop/web"),
            ("group", "web.shop.io", "web.shop.io"),
            ("controller", "k8s.io/shop", "k8s.io/shop"),
        ];
        for (key, text, expected) in cases {
            assert_eq!(mover.moved(key, text), expected.replace('@', HOME));
        }
    }
}
