//! `kubecharm images`.

use std::{io::Write, path::Path, process::ExitCode};

use anyhow::Result;

use super::{Application, lint::Format, messages};
use crate::{charm::Charm, render::Renderer};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubecharm images
  kubecharm images --config production.yaml -o json")]
pub struct Arguments {
    /// One line for each image, or one JSON array
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

/// Renders the charm without a cluster, and prints its images in sorted order.
pub fn run(charm_dir: &Path, application: &Application, arguments: &Arguments) -> Result<ExitCode> {
    let charm = Charm::load(charm_dir)?;
    messages::say_what_is_assumed(&charm);
    let images = Renderer::new(&charm, &application.offline_inputs(&charm)?)?.images()?;
    let text = match arguments.output {
        Format::Text => images.iter().flat_map(|image| [image, "\n"]).collect(),
        Format::Json => format!("{:#}\n", serde_json::json!(images)),
    };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
