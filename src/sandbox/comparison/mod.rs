//! Whether our charm does what an old one did.
//!
//! A `run` plays one scenario with both, and then the refresh from the old one to ours. If there are `differences`,
//! a second run tells which values are `random`. What is left and not accepted is the verdict.
//!
//! A value is left out only if both charms make it up. No secret is shown.

mod differences;
mod random;
mod run;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use console::style;
pub use run::Comparison;

use self::{differences::Difference, run::Run};
use super::juju::Outcome;
use crate::{redact, text};

/// What a difference's name starts with if only the refresh brings it about.
const REFRESH: &str = "refresh";

/// The differences of one run, under a heading for where each was first seen.
struct Verdict {
    sections: Vec<(String, Vec<Difference>)>,
    /// What is wrong with the refresh, besides differences.
    faults: Vec<String>,
    /// For each pattern of `accept` that named a difference, how many.
    accepted: BTreeMap<String, usize>,
}

impl Comparison<'_> {
    /// Compares the two charms, prints the result, and returns whether nothing differs.
    pub async fn compare(&self, print: fn(&str)) -> Result<bool> {
        let mut run = self.run(print).await?;
        let before = run.points.last().map(|(_, old, _)| old.clone());
        if self.judge(&run, before.as_ref()).count() > 0 {
            print("\nPlaying both again, to tell which values are random.");
            let again = self.run(|_| {}).await?;
            for ((_, old, new), (_, old_again, new_again)) in
                run.points.iter_mut().zip(&again.points)
            {
                blank_out(old, old_again);
                blank_out(new, new_again);
            }
            // A value that the refresh makes anew is a difference. It only has to be hidden.
            if let (Ok(refreshed), Ok(again)) = (&run.refreshed, &again.refreshed) {
                blank_out(&mut refreshed.clone(), again);
            }
        }
        let verdict = self.judge(&run, before.as_ref());
        print(&self.describe(&run, &verdict));
        Ok(verdict.count() == 0)
    }

    /// `before` is the old charm's last outcome, with its random values as they were.
    fn judge(&self, run: &Run, before: Option<&Outcome>) -> Verdict {
        let mut accepted = BTreeMap::new();
        let mut is_accepted = |name: &str| {
            let pattern = self
                .settings
                .accept
                .keys()
                .find(|pattern| differences::is_named(pattern, name));
            pattern
                .map(|pattern| *accepted.entry(pattern.clone()).or_default() += 1)
                .is_some()
        };
        let mut seen = BTreeSet::new();
        let mut sections = Vec::new();
        for (step, old, new) in &run.points {
            let mut found = differences::between(&old.subjects, &new.subjects);
            found.retain(|each| seen.insert(each.name()) && !is_accepted(&each.name()));
            sections.push((format!("After step {step}"), found));
        }
        let mut faults = Vec::new();
        match (&run.refreshed, before) {
            (Ok(after), Some(before)) => {
                let mut found = differences::between(&before.subjects, &after.subjects);
                found.retain(|each| {
                    !seen.contains(&each.name())
                        && !is_accepted(&format!("{REFRESH} {}", each.name()))
                });
                sections.push((
                    "Changed only by the refresh from the old charm".into(),
                    found,
                ));
                for (name, uid) in &before.uids {
                    if after.uids.get(name).is_some_and(|now| now != uid)
                        && !is_accepted(&format!("{REFRESH} {name}"))
                    {
                        faults.push(format!("The refresh deletes {name}, and creates it anew."));
                    }
                }
                let fresh = run.points.last().map(|(_, _, new)| &new.status.name);
                if fresh != Some(&after.status.name) && after.status.name != before.status.name {
                    faults.push(format!("After the refresh the unit is {}", after.status));
                }
            }
            (Err(error), _) if !is_accepted(REFRESH) => {
                faults.push(format!("The refresh fails: {error:#}"))
            }
            _ => {}
        }
        sections.retain(|(_, found)| !found.is_empty());
        Verdict {
            sections,
            faults,
            accepted,
        }
    }

    fn describe(&self, run: &Run, verdict: &Verdict) -> String {
        let mut lines = vec![String::new()];
        if !verdict.sections.is_empty() {
            lines.push(
                style(format!("--- {}", self.old.display()))
                    .red()
                    .bold()
                    .to_string(),
            );
            lines.push(style("+++ this charm").green().bold().to_string());
        }
        for (heading, found) in &verdict.sections {
            lines.push(style(format!("@@ {heading} @@")).cyan().to_string());
            for difference in found {
                lines.push(style(redact::hide(&difference.name())).bold().to_string());
                lines.extend(difference.lines());
            }
            lines.push(String::new());
        }
        lines.extend(
            verdict
                .faults
                .iter()
                .map(|fault| style(redact::hide(fault)).red().to_string()),
        );
        lines.extend(notes(run));
        for (pattern, reason) in &self.settings.accept {
            lines.push(match verdict.accepted.get(pattern) {
                Some(count) => format!("Accepted {pattern} ({count}): {reason}"),
                None => format!(
                    "{} `accept` names no difference with `{pattern}`",
                    style("warning:").yellow().bold()
                ),
            });
        }
        lines.push(match verdict.count() {
            0 if !verdict.accepted.is_empty() => {
                format!("\n{}", style("Nothing else differs.").green().bold())
            }
            0 => format!("\n{}", style("Nothing differs.").green().bold()),
            count => format!(
                "\n{} To accept one, name it under `accept` in the scenario.",
                style(format!("{}.", text::counted(count, "difference")))
                    .red()
                    .bold()
            ),
        });
        lines.join("\n")
    }
}

impl Verdict {
    fn count(&self) -> usize {
        self.faults.len()
            + self
                .sections
                .iter()
                .map(|(_, found)| found.len())
                .sum::<usize>()
    }
}

fn blank_out(outcome: &mut Outcome, again: &Outcome) {
    for (name, subject) in &mut outcome.subjects {
        random::blank_out(subject, again.subjects.get(name).unwrap_or_default());
    }
}

/// What an author should know, although it is no difference.
fn notes(run: &Run) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some((_, old, new)) = run.points.last()
        && (old.status.name != "active" || new.status.name != "active")
    {
        notes.push(redact::hide(&format!(
            "The old charm ends {}; this one {}",
            old.status, new.status
        )));
    }
    if !run.rolled.is_empty() {
        notes.push(format!(
            "The refresh rolls the pods of {}.",
            run.rolled.join(", ")
        ));
    } else if run.refreshed.is_ok() {
        notes.push("The refresh rolls no workload.".into());
    }
    if !run.started.is_empty() {
        notes.push(format!(
            "Juju replaces the pod, in which these services start: {}.",
            run.started.join(", ")
        ));
    }
    if !run.dropped.is_empty() {
        notes.push(format!(
            "Only the old charm has {}.",
            run.dropped.join(", ")
        ));
    }
    notes
}
