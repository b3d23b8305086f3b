//! `kubecharm render`.

use std::{io::Write, path::Path, process::ExitCode};

use anyhow::Result;
use serde_json::Value;

use super::Application;
use crate::{charm::Charm, render::Renderer, yaml};

#[derive(clap::Args)]
pub struct Arguments {
    /// YAML documents, or one JSON array
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

#[derive(Clone, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub fn run(charm_dir: &Path, application: &Application, arguments: &Arguments) -> Result<ExitCode> {
    let charm = Charm::load(charm_dir)?;
    let inputs = application.offline_inputs(&charm)?;
    let (manifests, containers) = Renderer::new(&charm, &inputs)?.all_with_containers()?;
    let objects = manifests.into_iter().map(|manifest| manifest.object);
    let objects = objects.chain(containers.iter().map(|container| container.to_json()));
    let text = match arguments.output {
        Format::Yaml => objects
            .map(|object| format!("---\n{}", yaml::to_string(&object)))
            .collect(),
        Format::Json => format!("{:#}\n", objects.collect::<Value>()),
    };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
