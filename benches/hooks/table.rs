//! The results, as Markdown.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use kubecharm::sandbox::{ApiRequest, HookRun};

use crate::{
    measure::Usage,
    timing::{median, time},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    Idle,
    Change,
    Install,
    HealthWait,
    Deploy,
    UpdateStatus,
    Removal,
    WholeModel,
    ModelInstalls,
    Diff,
}

impl Task {
    fn title(self) -> &'static str {
        match self {
            Self::Idle => "Nothing to do",
            Self::Change => "Image change",
            Self::Install => "First install, until applied",
            Self::HealthWait => "First install, after that",
            Self::Deploy => "Whole deploy",
            Self::UpdateStatus => "update-status",
            Self::Removal => "Removal",
            Self::WholeModel => "Ten related charms",
            Self::ModelInstalls => "Of that, their installs",
            Self::Diff => "Diff of new CRDs",
        }
    }
}

/// What one run of one task gave: counts if it went through the proxy, and else times.
pub enum Sample {
    Timed(Usage),
    Counted {
        requests: usize,
        writes: usize,
        tool_calls: Option<usize>,
    },
}

impl Sample {
    /// Of all the hooks together.
    pub fn of_hooks(hooks: &[HookRun], is_counted: bool) -> Result<Self> {
        if is_counted {
            let tool_calls = hooks.iter().map(|hook| hook.tool_calls.len()).sum();
            let requests = hooks.iter().flat_map(|hook| &hook.requests);
            return Ok(Self::counted(requests, Some(tool_calls)));
        }
        let usages = hooks.iter().map(|hook| Usage::parse(&hook.stdout));
        let usages = usages.collect::<Result<Vec<_>>>()?.into_iter();
        Ok(Self::Timed(
            usages.reduce(Usage::and_then).context("no hook ran")?,
        ))
    }

    pub fn counted<'a>(
        requests: impl Iterator<Item = &'a ApiRequest> + Clone,
        tool_calls: Option<usize>,
    ) -> Self {
        let writes = requests
            .clone()
            .filter(|request| request.is_write())
            .count();
        Self::Counted {
            requests: requests.count(),
            writes,
            tool_calls,
        }
    }
}

#[derive(Default)]
pub struct Table {
    rows: BTreeMap<Task, IndexMap<&'static str, Vec<Sample>>>,
    pub notes: Vec<String>,
}

impl Table {
    pub fn add(&mut self, task: Task, contender: &'static str, sample: Sample) {
        self.rows
            .entry(task)
            .or_default()
            .entry(contender)
            .or_default()
            .push(sample);
    }

    pub fn print(&self) {
        println!(
            "| Work | Contender | Median | Range | × kubecharm | CPU | Peak MiB | Requests | Writes | Hook tools |"
        );
        println!("|---|---|--:|--:|--:|--:|--:|--:|--:|--:|");
        for (task, contenders) in &self.rows {
            let ours = contenders
                .get("kubecharm")
                .and_then(|samples| median(timed(samples).map(|usage| usage.wall)));
            for (position, (contender, samples)) in contenders.iter().enumerate() {
                let title = if position == 0 { task.title() } else { "" };
                println!(
                    "| {title} | {contender} | {} |",
                    cells(samples, ours)
                        .map(Option::unwrap_or_default)
                        .join(" | ")
                );
            }
        }
        self.notes.iter().for_each(|note| println!("\n{note}"));
        println!();
    }
}

fn timed(samples: &[Sample]) -> impl Iterator<Item = &Usage> {
    samples.iter().filter_map(|sample| {
        if let Sample::Timed(usage) = sample {
            Some(usage)
        } else {
            None
        }
    })
}

fn cells(samples: &[Sample], ours: Option<Duration>) -> [Option<String>; 8] {
    let walls = || timed(samples).map(|usage| usage.wall);
    let counts = samples.iter().find_map(|sample| match *sample {
        Sample::Counted {
            requests,
            writes,
            tool_calls,
        } => Some([Some(requests), Some(writes), tool_calls]),
        Sample::Timed(_) => None,
    });
    let [requests, writes, tool_calls] = counts
        .unwrap_or_default()
        .map(|count| count.map(|count| count.to_string()));
    [
        median(walls()).map(time),
        walls()
            .min()
            .zip(walls().max())
            .map(|(least, most)| format!("{} – {}", time(least), time(most))),
        median(walls())
            .zip(ours)
            .map(|(theirs, ours)| format!("{:.2}", theirs.div_duration_f64(ours))),
        median(timed(samples).filter_map(|usage| usage.cpu)).map(time),
        median(timed(samples).filter_map(|usage| usage.peak_kib))
            .map(|kib| (kib / 1024).to_string()),
        requests,
        writes,
        tool_calls,
    ]
}
