//! Finds a charm's mistakes without a cluster: all of them, each with its place.

mod actions;
mod controllers;
mod fields;
mod finding;
mod inputs;
mod metadata;
mod monitoring;
mod names;
mod objects;
mod quoting;
mod templates;
mod webhooks;

use std::path::Path;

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
pub fn check(
    dir: &Path,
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
    actions::check(&actions, &mut findings);
    if let Some(mut charm) = charm {
        metadata::check(&charm.spec, &mut findings);
        monitoring::check(&charm, &mut findings);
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
            Ok((renderer, _)) => {
                let rendered = templates::check(&renderer, gaps, &constrained, &mut findings);
                objects::check(
                    &renderer,
                    &rendered,
                    &Owner::new(&inputs.namespace, &inputs.app),
                    &mut findings,
                );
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
    Ok(findings.into_sorted())
}
