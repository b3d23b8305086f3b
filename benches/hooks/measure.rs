//! Measuring a process.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

/// What a process and its children used.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Usage {
    pub wall: Duration,
    pub cpu: Option<Duration>,
    pub peak_kib: Option<i64>,
    /// When it logged the reply to its last apply, as only kubecharm does.
    pub applied: Option<Duration>,
}

impl Usage {
    /// From the last line that the wrapper printed.
    pub fn parse(stdout: &str) -> Result<Self> {
        serde_json::from_str(stdout.lines().last().unwrap_or_default())
            .context("the wrapper reported nothing")
    }

    pub fn and_then(self, next: Self) -> Self {
        let cpu = self.cpu.zip(next.cpu).map(|(first, second)| first + second);
        Self {
            wall: self.wall + next.wall,
            cpu,
            peak_kib: self.peak_kib.max(next.peak_kib),
            applied: None,
        }
    }
}

/// The words to put before a command to have it measured.
pub fn wrapper() -> Result<Vec<String>> {
    let python = std::env::var("BENCH_PYTHON").context("start the benchmark with benches/run")?;
    Ok(vec![
        python,
        "-IS".into(),
        concat!(env!("CARGO_MANIFEST_DIR"), "/benches/measure.py").into(),
    ])
}
