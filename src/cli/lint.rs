//! `kubecharm lint`.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use console::Style;

use super::Application;
use crate::{
    lint::{self, Finding, Severity},
    redact,
    text::counted,
};

#[derive(clap::Args)]
#[command(after_help = "\
Exits with 1 if there is an error. Warnings and notes do not fail it.

Examples:
  kubecharm lint
  kubecharm lint --set tls=true -o json")]
pub struct Arguments {
    /// One line for each finding, or one JSON array
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Try the controllers on the parents in this file, as on those in parents/; may be repeated
    #[arg(long, value_name = "FILE")]
    parent: Vec<PathBuf>,
}

#[derive(Clone, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Prints the findings, and exits with 1 if one is an error.
pub fn run(charm_dir: &Path, application: &Application, arguments: &Arguments) -> Result<ExitCode> {
    let findings = findings(charm_dir, application, &arguments.parent)?;
    let text = match arguments.output {
        Format::Json => format!("{:#}\n", serde_json::json!(findings)),
        Format::Text => {
            let [errors, warnings] =
                [Severity::Error, Severity::Warning].map(|severity| count(&findings, severity));
            let summary = format!(
                "{}, {}\n",
                counted(errors, "error"),
                counted(warnings, "warning")
            );
            lines(&findings, &Style::new()) + &summary
        }
    };
    // A closed pipe must not turn errors into success.
    let written = std::io::stdout().write_all(text.as_bytes());
    if count(&findings, Severity::Error) > 0 {
        Ok(ExitCode::FAILURE)
    } else {
        Ok(written.map(|()| ExitCode::SUCCESS)?)
    }
}

/// Lints the charm as the flags configure it. The messages come back redacted.
pub fn findings(
    charm_dir: &Path,
    application: &Application,
    parents: &[PathBuf],
) -> Result<Vec<Finding>> {
    let mut findings = lint::check(charm_dir, parents, |charm| {
        application.inputs(charm, "default")
    })?;
    for finding in &mut findings {
        finding.message = redact::hide(&finding.message);
    }
    Ok(findings)
}

/// How many of the findings have exactly this severity.
pub fn count(findings: &[Finding], severity: Severity) -> usize {
    findings
        .iter()
        .filter(|finding| finding.severity == severity)
        .count()
}

/// The findings as text, one on each line. `style` says which stream the text is for.
pub fn lines(findings: &[Finding], style: &Style) -> String {
    let (errors, others): (Vec<_>, Vec<_>) = findings
        .iter()
        .partition(|finding| finding.severity == Severity::Error);
    let mut text = String::new();
    // Errors come last, where a terminal still shows them.
    for finding in others.into_iter().chain(errors) {
        let Finding {
            file,
            line,
            severity,
            rule,
            message,
        } = finding;
        let colour = match severity {
            Severity::Error => style.clone().red(),
            Severity::Warning => style.clone().yellow(),
            Severity::Note => style.clone().cyan(),
        };
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        text += &format!(
            "{file}{line}: {}: {message} [{rule}]\n",
            colour.bold().apply_to(severity)
        );
    }
    text
}
