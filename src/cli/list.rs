//! `kubecharm list`.

use std::{io::Write, process::ExitCode};

use anyhow::{Result, bail};
use comfy_table::{ContentArrangement, Table, presets};

use super::{
    messages,
    report::Output,
    session::{self, Destination},
};
use crate::engine::{self, Cause, Listed};

/// Prints the applications in the namespace of `-n`, or else in the whole cluster.
pub fn run(target: Destination, output: Output) -> Result<ExitCode> {
    session::run(async |_| {
        let cluster = target.connection.open().await?;
        let namespace = target.application.namespace.as_deref();
        let applications = match engine::applications(&cluster, namespace).await {
            Err(problem) if problem.cause == Cause::Forbidden && namespace.is_none() => {
                bail!("{problem}; name a namespace with -n")
            }
            found => found?,
        };
        if !output.is_text() {
            writeln!(std::io::stdout(), "{:#}", serde_json::json!(applications))?;
        } else if applications.is_empty() {
            let place = namespace
                .map(|name| format!(" in {name}"))
                .unwrap_or_default();
            messages::say(&format!(
                "No applications{place} on the cluster {}.\n",
                cluster.name
            ));
        } else {
            writeln!(std::io::stdout(), "{}", table(&applications))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn table(applications: &[Listed]) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(80)
        .set_header(["NAMESPACE", "APP", "CHARM", "BY", "OBJECTS", "STATE"])
        .add_rows(applications.iter().map(row));
    for column in table.column_iter_mut() {
        column.set_padding((0, 1));
    }
    table.trim_fmt()
}

fn row(Listed { standing, objects }: &Listed) -> [String; 6] {
    let state = match standing {
        _ if objects.is_none() => "unreadable",
        _ if standing.torn_down => "leftover",
        _ if standing.paused => "paused",
        _ if standing.release.is_none() => "partial",
        _ => "installed",
    };
    let charm = standing.release.as_ref().map(|release| &*release.charm);
    [
        standing.namespace.clone(),
        standing.name.clone(),
        charm.unwrap_or("-").into(),
        if standing.under_juju { "juju" } else { "up" }.into(),
        objects.map_or("-".into(), |count| count.to_string()),
        state.into(),
    ]
}
