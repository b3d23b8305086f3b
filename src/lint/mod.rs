//! Finds a charm's mistakes without a cluster: all of them, each with its place.
//!
//! [`check`] audits the files, and checks what Juju will read (`metadata`, `actions`) and what has no
//! effect (`needless`). `reading` then checks the syntax and names of all Jinja, taken or not.
//! `templates` renders with made-up `inputs`, and `objects` checks each resulting `object`, down to its
//! `fields`. `controllers` are held to the charm's CRDs, and tried on sample `parents`.
//!
//! One mistake hides no other. What fails only for want of a real value is a note, not an error.

mod actions;
mod assumes;
mod chart;
mod controllers;
mod fields;
mod finding;
mod inputs;
mod interfaces;
mod layers;
mod metadata;
mod names;
mod needless;
mod object;
mod objects;
mod parameters;
mod parents;
mod pod;
mod quoting;
mod reading;
mod templates;
mod webhooks;

use std::path::{Path, PathBuf};

use anyhow::Result;
use finding::Findings;
pub use finding::{Finding, Severity};
pub use inputs::PLACEHOLDER;

use crate::{
    charm::{Audit, Charm},
    engine::Owner,
    render::{Inputs, Renderer},
};

/// Checks the charm in `dir`, rendered with the inputs that `inputs_for` gives.
/// `parents` are files of sample parents, besides the charm's own.
pub fn check(
    dir: &Path,
    parents: &[PathBuf],
    inputs_for: impl FnOnce(&Charm) -> Result<Inputs>,
) -> Result<Vec<Finding>> {
    let Audit {
        charm,
        actions,
        faults,
    } = Audit::of(dir)?;
    let mut findings = Findings::new(dir);
    for fault in faults {
        findings.in_file(
            Severity::Error,
            "invalid-file",
            fault.file,
            &fault.key,
            format!("{:#}", fault.error),
        );
    }
    actions::check(
        &actions,
        charm.as_ref().map(|charm| &charm.spec),
        &mut findings,
    );
    if let Some(mut charm) = charm {
        metadata::check(&charm.spec, &mut findings);
        metadata::check_secret_defaults(&charm.options, &mut findings);
        needless::check(&charm.spec, &mut findings);
        // A bad name is reported already, and must not hide the other findings.
        if !crate::charm::is_juju_name(&charm.spec.name) {
            charm.spec.name = PLACEHOLDER.into();
        }
        let mut inputs = inputs_for(&charm)?;
        let gaps = inputs::complete(&charm, &mut inputs, &mut findings);
        let constrained = quoting::constrained_options(&charm);
        // Likewise a broken rule.
        charm.spec.validate.clear();
        match Renderer::as_far_as_possible(&charm, &inputs) {
            Ok((renderer, failure)) => {
                let unsound = reading::check(&renderer, &constrained, &mut findings);
                // A failure under `computed` is found again below, one of a patch is not.
                if let Some(failure) = failure.map(|error| format!("{error:#}"))
                    && failure.starts_with("templates/")
                    && !findings.explains(&failure)
                {
                    findings.in_file(Severity::Error, "render", "charm.yaml", "", failure);
                }
                let rendered = templates::check(&renderer, gaps, unsound, &mut findings);
                objects::check(
                    &renderer,
                    &rendered,
                    &Owner::new(&inputs.namespace, &inputs.app),
                    &mut findings,
                );
                let manifests = rendered.outputs.iter().flat_map(|output| &output.manifests);
                let own: Vec<_> = manifests.map(|manifest| &manifest.object).collect();
                controllers::check(&charm, &own, &mut findings);
                parents::check(&renderer, &own, parents, &mut findings);
            }
            Err(error) => findings.in_file(
                Severity::Error,
                "bad-config",
                "config.yaml",
                "",
                format!("{error:#}"),
            ),
        }
    }
    let mut findings = findings.into_sorted();
    // The placeholder is reported itself, and what it makes fail is no news.
    findings.retain(|finding| {
        finding.severity != Severity::Note || !finding.message.contains(inputs::PLACEHOLDER_GAP)
    });
    Ok(findings)
}
