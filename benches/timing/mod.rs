//! What both benchmarks need to take a time and to print it.

use std::time::Duration;

use anyhow::Result;

/// Waits until the machine is nearly idle. The server works on for seconds after a CRD changes.
pub async fn quiet() -> Result<()> {
    let ticks = || -> Result<(u64, u64)> {
        let stat = std::fs::read_to_string("/proc/stat")?;
        let counts: Vec<u64> = stat
            .split_whitespace()
            .skip(1)
            .take(8)
            .map(str::parse)
            .collect::<Result<_, _>>()?;
        Ok((counts[3] + counts[4], counts.iter().sum()))
    };
    for _ in 0..50 {
        let before = ticks()?;
        tokio::time::sleep(Duration::from_millis(200)).await;
        let after = ticks()?;
        if (after.0 - before.0) * 100 >= (after.1 - before.1) * 85 {
            return Ok(());
        }
    }
    eprintln!("warning: the machine has been busy for 10 s; measuring anyway");
    Ok(())
}

pub fn median<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut values: Vec<_> = values.collect();
    values.sort();
    let middle = values.len() / 2;
    values.into_iter().nth(middle)
}

pub fn time(duration: Duration) -> String {
    match duration.as_millis() {
        millis @ ..1000 => format!("{millis} ms"),
        _ => format!("{:.2} s", duration.as_secs_f64()),
    }
}
