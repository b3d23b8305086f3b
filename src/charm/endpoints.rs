//! Completing `relations`: loading the interfaces that it uses, and adding what templates read.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::{Code, Endpoint, Interface, Role, Spec, Templates, faults::Faults};

/// Loads each endpoint's interface into `spec.relations`, and marks the endpoints that Jinja mentions.
pub(super) fn complete(spec: &mut Spec, dir: &Path, templates: &Templates) -> Faults {
    let mut faults = Faults::new();
    let names: Vec<_> = spec.relations.keys().cloned().collect();
    for name in names {
        if let Err(error) = load_interface(spec, dir, &name) {
            let key = format!("relations.{name}");
            faults.push((format!("{key}.use"), error.context(key)));
        }
    }
    for name in mentioned(spec, templates) {
        spec.relations.entry(name).or_default().is_mentioned = true;
    }
    faults
}

fn load_interface(spec: &mut Spec, dir: &Path, name: &str) -> Result<()> {
    let Some(used) = spec.relations[name].uses.clone() else {
        ensure!(spec.relations[name].with.is_empty(), "`with` needs `use`");
        return Ok(());
    };
    let interface = Interface::load(dir, &used)?;
    check_fit(spec, name, &interface).with_context(|| format!("the interface `{used}`"))?;
    let endpoint = &mut spec.relations[name];
    if interface.serialized.is_some() {
        endpoint.serialized.clone_from(&interface.serialized);
    }
    endpoint.interface = Some(interface);
    Ok(())
}

fn check_fit(spec: &Spec, name: &str, interface: &Interface) -> Result<()> {
    let roles = [
        (Role::Provides, &spec.provides),
        (Role::Requires, &spec.requires),
        (Role::Peers, &spec.peers),
    ];
    for (role, endpoints) in roles {
        let Some(declared) = endpoints.as_ref().and_then(|all| all.get(name)) else {
            continue;
        };
        if let Some(own) = interface.role {
            ensure!(own == role, "it is for an endpoint under `{}`", own.name());
        }
        let declared = declared.get("interface").unwrap_or(declared);
        ensure!(
            *declared == *interface.interface,
            "it is for an endpoint with `interface: {}`",
            interface.interface
        );
    }
    interface.check_arguments(spec.relations[name].with.keys())
}

/// The endpoints that would not be read for their own sake, and that some Jinja names.
fn mentioned(spec: &Spec, templates: &Templates) -> Vec<String> {
    let mut unread: Vec<_> = spec.endpoints().collect();
    unread.retain(|name| {
        spec.relations
            .get(*name)
            .is_none_or(|each| each.only_publishes())
    });
    if unread.is_empty() {
        return Vec::new();
    }
    let mut texts = Vec::new();
    for site in spec.expressions() {
        if let Code::Expression(expression) = site.code {
            texts.push(expression.0.clone());
        }
    }
    texts.retain(|text| text.contains("relation"));
    let files = templates
        .names()
        .filter_map(|name| templates.read(name).ok()?);
    texts.extend(files.filter(|text| text.contains("relation")));
    if texts.is_empty() {
        return Vec::new();
    }
    let pattern = r#"(?-u)\brelation(?:\b|s(?:\.(?:get\( *['"])?|\[ *['"])([\w-]+))"#;
    let Ok(pattern) = Regex::new(pattern) else {
        return Vec::new();
    };
    let is_named = |name: &&str| {
        let mut found = texts.iter().flat_map(|text| pattern.captures_iter(text));
        found.any(|found| match found.get(1) {
            Some(named) => named.as_str() == *name,
            // A bare `relation` may be that of any endpoint that has expressions.
            None => spec
                .relations
                .get(*name)
                .is_some_and(Endpoint::has_expressions),
        })
    };
    unread
        .into_iter()
        .filter(is_named)
        .map(str::to_owned)
        .collect()
}
