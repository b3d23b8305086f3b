//! The results, as Markdown.

use std::time::Duration;

use indexmap::IndexMap;

use crate::timing::{median, time};

pub const LEGEND: &str = "\
Times count from the start of the process, and are medians over the runs. The floor creates the children and then \
writes each status once. Writes only does so by apply, with a first status too. CPU is up to when all is ready. \
Repair is from deleting a Service until it is back. Writes are the most of any run, \
with those of Leases in brackets; idle ones are counted once the restart is over.";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Writes {
    pub others: usize,
    pub leases: usize,
}

/// What one run of one contender gave.
#[derive(Default)]
pub struct Sample {
    pub first_child: Option<Duration>,
    pub children: Option<Duration>,
    pub ready: Option<Duration>,
    pub cpu: Option<Duration>,
    pub peak_kib: Option<u64>,
    pub repair: Option<Duration>,
    pub restart: Option<Writes>,
    pub idle: Option<Writes>,
}

#[derive(Default)]
pub struct Table(IndexMap<&'static str, Vec<Sample>>);

impl Table {
    pub fn add(&mut self, contender: &'static str, sample: Sample) {
        self.0.entry(contender).or_default().push(sample);
    }

    pub fn print(&self) {
        println!(
            "| Contender | First child | Every child | Range | × floor | All ready | CPU | Peak MiB | Repair \
             | Writes on restart | Writes while idle |"
        );
        println!("|---|{}", "--:|".repeat(10));
        let floor = self
            .0
            .get("Floor")
            .and_then(|samples| median(samples.iter().filter_map(|sample| sample.children)));
        for (contender, samples) in &self.0 {
            println!(
                "| {contender} | {} |",
                cells(samples, floor)
                    .map(Option::unwrap_or_default)
                    .join(" | ")
            );
        }
        println!();
    }
}

fn cells(samples: &[Sample], floor: Option<Duration>) -> [Option<String>; 10] {
    let typical =
        |field: fn(&Sample) -> Option<Duration>| median(samples.iter().filter_map(field)).map(time);
    let most = |field: fn(&Sample) -> Option<Writes>| {
        samples
            .iter()
            .filter_map(field)
            .max()
            .map(|writes| format!("{} ({})", writes.others, writes.leases))
    };
    let children = || samples.iter().filter_map(|sample| sample.children);
    [
        typical(|sample| sample.first_child),
        typical(|sample| sample.children),
        children()
            .min()
            .zip(children().max())
            .map(|(least, most)| format!("{} – {}", time(least), time(most))),
        median(children())
            .zip(floor)
            .map(|(theirs, floor)| format!("{:.2}", theirs.div_duration_f64(floor))),
        typical(|sample| sample.ready),
        typical(|sample| sample.cpu),
        median(samples.iter().filter_map(|sample| sample.peak_kib))
            .map(|kib| (kib / 1024).to_string()),
        typical(|sample| sample.repair),
        most(|sample| sample.restart),
        most(|sample| sample.idle),
    ]
}
