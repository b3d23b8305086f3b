//! `kubecharm status`.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::Result;

use super::{
    report::{Output, Subject, Wording},
    session::{self, Access, Destination},
};
use crate::{
    engine::{Report, Shown, Standing},
    text,
};

/// Prints the application's standing, and each object's health and drift. It renders nothing.
pub fn run(target: Destination, output: Output) -> Result<ExitCode> {
    session::run(async |display| {
        let engine = target.engine(Access::Read, display).await?;
        let mut report = engine.inspect().await;
        display.finish();
        output.print(&mut report, |report: &Report| {
            report.application.iter().map(heading).collect::<String>()
                + &Wording::new(&engine, Subject::State).all(report)
        })?;
        Ok(session::conclude(&report))
    })
}

fn heading(standing: &Standing) -> String {
    let mut states = String::new();
    if standing.under_juju {
        states += ", managed by Juju";
    }
    if standing.paused {
        states += ", paused";
    }
    if standing.torn_down {
        states += ", taken down";
    }
    let mut lines = vec![(
        "Application",
        format!("{} in {}{states}", standing.name, standing.namespace),
    )];
    match &standing.release {
        Some(release) => {
            let version = release
                .version
                .as_ref()
                .map(|version| format!(" {version}"))
                .unwrap_or_default();
            lines.push((
                "Charm",
                format!("{}{version} (content {})", release.charm, release.content),
            ));
            lines.extend(
                release
                    .workload_version
                    .clone()
                    .map(|version| ("Workload", version)),
            );
            lines.extend(release.applied.map(|at| ("Applied", format!("{at:.0}"))));
        }
        None => lines.push(("Charm", "never applied whole".into())),
    }
    lines.push(("Removal policy", standing.removal_policy.to_string()));
    let mut heading = String::new();
    for (label, value) in lines {
        heading += &text::wrap(&format!("{:<16}", format!("{label}:")), &value, 16);
    }
    let Shown {
        options,
        resources,
        stand_ins,
    } = &standing.given;
    let settings = |values: &BTreeMap<String, String>| -> Vec<_> {
        values
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect()
    };
    for (mut label, lines) in [
        ("Options:", settings(options)),
        ("Resources:", settings(resources)),
        ("Stand-ins:", stand_ins.clone()),
    ] {
        for line in lines {
            heading += &text::wrap(&format!("{label:<16}"), &line, 18);
            label = "";
        }
    }
    heading + "\n"
}
