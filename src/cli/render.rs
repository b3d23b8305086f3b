//! `kubecharm render`.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Application, messages};
use crate::{
    charm::Charm,
    controller::Sample,
    interfaces,
    render::{Renderer, manifests_in},
    text, yaml,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// YAML documents, or one JSON array
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    /// Print the children and the status that the controllers give the parents in this file
    #[arg(long, value_name = "FILE")]
    parent: Option<PathBuf>,
}

#[derive(Clone, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

/// Prints the objects and containers unredacted, or with `--parent` what the controllers make of it.
pub fn run(charm_dir: &Path, application: &Application, arguments: &Arguments) -> Result<ExitCode> {
    let charm = Charm::load(charm_dir)?;
    messages::say_what_is_assumed(&charm);
    let inputs = application.offline_inputs(&charm)?;
    let renderer = Renderer::new(&charm, &inputs)?;
    let (objects, published) = match &arguments.parent {
        Some(file) => (of_parents(&renderer, file)?, String::new()),
        None => of_charm(&renderer)?,
    };
    let objects = objects.into_iter();
    let text = match arguments.output {
        Format::Yaml => objects
            .map(|object| format!("---\n{}", yaml::to_string(&object)))
            .chain([published])
            .collect(),
        Format::Json => format!("{:#}\n", objects.collect::<Value>()),
    };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// The objects and containers, and what the charm publishes. That is a comment, so that `kubectl` takes the output.
fn of_charm(renderer: &Renderer) -> Result<(Vec<Value>, String)> {
    let (manifests, scope) = renderer.all_with_scope()?;
    let objects = manifests.into_iter().map(|manifest| manifest.object);
    let containers = scope.containers.iter().map(|container| container.to_json());
    let mut published = String::new();
    for (endpoint, bags) in interfaces::preview(renderer, &scope) {
        published += &format!("\n# Published on the relation `{endpoint}`:\n");
        published += &textwrap::indent(&yaml::to_string(&bags), "#   ");
    }
    Ok((objects.chain(containers).collect(), published))
}

/// Each parent's children, and then the parent with only its status.
fn of_parents(renderer: &Renderer, file: &Path) -> Result<Vec<Value>> {
    let parents = manifests_in(&text::read(file)?).with_context(|| file.display().to_string())?;
    ensure!(!parents.is_empty(), "{} holds no object", file.display());
    // They only supply the CRD, which a sample can do without.
    let own = renderer.all().unwrap_or_default();
    let own: Vec<_> = own.iter().map(|manifest| &manifest.object).collect();
    let mut objects = Vec::new();
    for parent in &parents {
        let name = format!("{}/{}", parent.kind(), parent.name());
        for sample in Sample::all(renderer, parent, &own).context(name.clone())? {
            if let Some(stop) = sample.stop {
                messages::say(&messages::line(&format!("{name} goes no further: {stop}")));
            }
            let children = sample
                .children
                .into_iter()
                .flat_map(|(_, manifests)| manifests);
            objects.extend(children.map(|child| child.object));
            objects.extend(sample.status.map(|status| {
                json!({
                    "apiVersion": parent.api_version(),
                    "kind": parent.kind(),
                    "metadata": {"name": parent.name()},
                    "status": status,
                })
            }));
        }
    }
    Ok(objects)
}
