//! Mistakes in the rendered objects.

use std::collections::HashMap;

use super::{
    Findings, PLACEHOLDER, Severity, fields,
    object::{Flaw, JUJUS_LABEL, Object},
    templates::Rendered,
    webhooks,
};
use crate::{
    cluster::kinds::RBAC,
    engine::{ObjectId, Owner, marks::READY_WHEN},
    helm,
    render::{Analysis, Renderer, is_of_the_chart},
};

/// Reports the flaws of every rendered object, and, if all was rendered, overrides that match nothing.
pub fn check(renderer: &Renderer, rendered: &Rendered, owner: &Owner, findings: &mut Findings) {
    let objects: Vec<_> = (rendered.outputs.iter())
        .flat_map(|output| {
            output
                .manifests
                .iter()
                .map(move |manifest| Object::new(output, manifest, owner))
        })
        .collect();
    let mut seen = HashMap::new();
    // A chart's objects are its makers' work, and may be others on a real cluster.
    for object in objects
        .iter()
        .filter(|object| !is_of_the_chart(&object.output.file.name))
    {
        let mut flaws = fields::check(object.body);
        if !object.output.is_active {
            // The values that turn a step on may be the very ones that it prints.
            let of_values = flaws.iter_mut().filter(|flaw| flaw.rule != "unknown-field");
            of_values.for_each(|flaw| flaw.severity = Severity::Warning);
        }
        // Steps that are off may be alternatives to those that are on.
        if object.output.is_active
            && !object.manifest.is_omitted()
            && !object.id.name.contains(PLACEHOLDER)
            && let Some(first) = seen.insert(&object.id, object)
        {
            flaws.push(Flaw::error(
                "duplicate-object",
                "",
                format!("it is in {} too", first.locate(renderer, "")),
            ));
        }
        if owner.is_jujus(&object.id) {
            let message = "Juju makes an object of this name, and may revert or delete yours; rename it, or deploy under another application name";
            flaws.push(Flaw::warning("juju-name", "metadata.name", message.into()));
        }
        if owner.is_fatal_under_juju_3(&object.id) {
            let message = "Juju 3 takes an object of this name for an old charm's, and would destroy \
                           the unit; rename it, or the charm blocks there";
            flaws.push(Flaw::warning("juju-name", "metadata.name", message.into()));
        }
        flaws.extend(helms_hook(object));
        flaws.extend(bad_condition(object));
        flaws.extend(jujus_label(object, owner));
        flaws.extend(missing_probes(object));
        flaws.extend(missing_role(object, &objects).filter(|_| rendered.is_complete));
        flaws.extend(webhooks::check(object, &objects, owner));
        object.report(flaws, renderer, findings);
    }
    for output in &rendered.jobs {
        for job in output
            .manifests
            .iter()
            .map(|job| Object::new(output, job, owner))
        {
            job.report(fields::check(job.body), renderer, findings);
        }
    }
    if rendered.is_complete {
        check_overrides(renderer, rendered, findings);
    }
}

fn check_overrides(renderer: &Renderer, rendered: &Rendered, findings: &mut Findings) {
    let namespace = &renderer.namespace;
    let active = rendered.outputs.iter().filter(|output| output.is_active);
    let files: Vec<_> = active.clone().map(|output| &*output.file).collect();
    let objects: Vec<_> = active
        .flat_map(|output| &output.manifests)
        .map(|manifest| manifest.identity(namespace))
        .collect();
    // A file that cannot be parsed has been reported.
    let unmatched = renderer.overrides.unmatched(&objects, &files, namespace);
    for complaint in unmatched.unwrap_or_default() {
        findings.in_file(Severity::Error, "unmatched", "config.yaml", "", complaint);
    }
}

fn helms_hook(object: &Object) -> Option<Flaw> {
    let events = helm::hook_events(object.body).join(", ");
    let path = "metadata.annotations";
    if helm::is_for_another_time(object.body) {
        let message = format!("it is Helm's hook for {events}, and is never applied; delete it");
        return Some(Flaw::error("helm-hook", path, message));
    }
    if events.is_empty() || !matches!(object.id.kind.as_str(), "Job" | "Pod") {
        return None;
    }
    let message = format!(
        "it is Helm's hook for {events}, but runs with the rest of its step; give `init --from` the chart itself"
    );
    Some(Flaw::warning("helm-hook", path, message))
}

fn bad_condition(object: &Object) -> Option<Flaw> {
    let condition = object.body["metadata"]["annotations"][READY_WHEN].as_str()?;
    let error = Analysis::of_expression(condition).errors.pop()?;
    Some(Flaw::error(
        "syntax",
        format!("metadata.annotations.{READY_WHEN}"),
        format!("{READY_WHEN}: {}", error.message),
    ))
}

fn jujus_label(object: &Object, owner: &Owner) -> Option<Flaw> {
    let (path, labels) = object.pod_labels()?;
    if labels[JUJUS_LABEL] != *owner.app || object.id.namespace.as_ref() != Some(&owner.namespace) {
        return None;
    }
    let message = format!(
        "its pods have the label {JUJUS_LABEL}={}, so Juju's Service selects them and Juju counts them as units",
        owner.app
    );
    Some(Flaw::warning("juju-label", path, message))
}

fn missing_probes(object: &Object) -> Vec<Flaw> {
    let containers = object.body["spec"]["template"]["spec"]["containers"].as_array();
    let Some(containers) = containers.filter(|_| object.id.group == "apps") else {
        return Vec::new();
    };
    let mut flaws = Vec::new();
    for (index, container) in containers.iter().enumerate() {
        if container["readinessProbe"].is_null() && container["startupProbe"].is_null() {
            flaws.push(Flaw::warning(
                "no-readiness-probe",
                format!("spec.template.spec.containers[{index}]"),
                format!(
                    "container {} has no readinessProbe, so it counts as healthy once it has stayed up 8 s, serving or not",
                    container["name"].as_str().unwrap_or_default()
                ),
            ));
        }
    }
    flaws
}

fn missing_role(binding: &Object, objects: &[Object]) -> Option<Flaw> {
    if binding.id.group != RBAC {
        return None;
    }
    let kind = binding.body["roleRef"]["kind"].as_str()?;
    let name = binding.body["roleRef"]["name"].as_str()?;
    let is_built_in = name.starts_with("system:")
        || match kind {
            "ClusterRole" => ["admin", "cluster-admin", "edit", "view"].contains(&name),
            _ => name == "extension-apiserver-authentication-reader",
        };
    let namespace = binding.id.namespace.clone().filter(|_| kind == "Role");
    let role = ObjectId::new((RBAC, kind), namespace.as_deref(), name);
    if is_built_in || objects.iter().any(|object| object.id == role) {
        return None;
    }
    let message = format!("{role} is neither built in nor rendered");
    Some(Flaw::warning("missing-role", "roleRef.name", message))
}
