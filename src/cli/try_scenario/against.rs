//! A trial that compares the charm with an old one.

use std::{path::Path, process::ExitCode};

use anyhow::{Context, Result, ensure};

use super::{output::print, trial::Trial};
use crate::{
    charm::Charm,
    cli::session::{Destination, INTERRUPTED},
    sandbox::Comparison,
};

/// Plays the trial with both charms, and succeeds if nothing differs. `stop` ends it early.
pub async fn run(
    target: Destination<'_>,
    trial: &Trial<'_>,
    old: &Path,
    stop: impl Future<Output = ()>,
) -> Result<ExitCode> {
    ensure!(old.exists(), "--against: {} does not exist", old.display());
    let comparison = Comparison {
        ours: target.charm_dir,
        old,
        scenario: &trial.text,
        settings: trial.scenario.settings.clone(),
        app: target
            .application
            .name(&Charm::load(target.charm_dir)?)?
            .to_owned(),
        config: trial.overrides.clone(),
        resources: trial.resources.clone(),
    };
    print(&format!(
        "Playing {} with {}, and with this charm.",
        trial.name,
        old.display()
    ));
    let is_the_same = tokio::select! {
        compared = comparison.compare(print) => compared.context(trial.name.clone())?,
        () = stop => return Ok(INTERRUPTED.into()),
    };
    Ok(if is_the_same {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
