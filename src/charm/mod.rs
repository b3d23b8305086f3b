//! The charm format: loading a folder, and checking it.
//!
//! [`Charm::load`] reads `charm.yaml` into a [`Spec`] and `config.yaml` into [`Options`], lists the
//! [`Templates`], and stops at the first fault. [`Audit`] does the same and lists every fault.
//!
//! Nothing here evaluates an expression. No path, and no symbolic link, leads out of the folder.

mod action;
mod argument;
mod audit;
mod config;
mod controller;
mod declared_action;
mod endpoints;
mod expressions;
mod generated;
mod image;
mod interface;
mod metadata;
mod parameters;
mod relation;
mod rules;
mod schema;
mod spec;
mod step;
mod templates;
mod workload;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::json;

pub use action::Action;
pub use argument::Argument;
pub use audit::Audit;
pub use config::{Config, Kind, Options};
pub use controller::{Controller, Event, Kind as ObjectKind, Metric, MetricKind, Probe, Status};
pub use declared_action::{DeclaredAction, Exec};
pub use expressions::{Code, Site, Stage, Visible};
pub use generated::{Generated, Initial};
pub use image::ImageRef;
pub use interface::{Encoding, Interface, Role, SHIPPED, own_file, shipped_text};
pub use metadata::Resource;
use metadata::{Container, Storage};
pub use parameters::complete_parameters;
pub use relation::Endpoint;
pub use schema::schema;
pub use spec::{Expression, OWN_PEERS, Override, Spec, Upstream, is_juju_name};
pub use step::{Label, Lookup, Step};
pub use templates::Templates;
pub use workload::{File, Port, RunOn, Workload};

use crate::{text, yaml};

/// The folder of an image's charm that holds the folders which `bundle` names.
pub const BUNDLED: &str = "bundled";

/// A loaded and validated charm folder.
pub struct Charm {
    pub dir: PathBuf,
    pub spec: Spec,
    pub options: Options,
    pub templates: Templates,
}

impl Charm {
    /// Loads the charm in `dir`. Templates are listed now and read when they are rendered.
    pub fn load(dir: &Path) -> Result<Self> {
        let dir = locate(dir)?;
        let mut spec: Spec = read(&dir, "charm.yaml")?;
        let options: Options = read(&dir, "config.yaml")?;
        first(options.faults()).context("config.yaml")?;
        let templates = Templates::list(&dir)?;
        first(spec.faults(&options, &templates)).context("charm.yaml")?;
        first(endpoints::complete(&mut spec, &dir, &templates)).context("charm.yaml")?;
        Ok(Self {
            dir,
            spec,
            options,
            templates,
        })
    }

    /// Loads the charm in `dir`, or makes one of a plain folder: a single step with all of its YAML templates.
    pub fn load_or_wrap(dir: &Path, name: &str) -> Result<Self> {
        if dir.join("charm.yaml").exists() {
            return Self::load(dir);
        }
        let dir = dir.canonicalize()?;
        let steps = json!([{"name": name, "templates": ["**/*.{yaml,yml,j2}"]}]);
        let spec: Spec = yaml::from_value(
            json!({"name": name, "summary": "", "description": "", "autoescape": true, "steps": steps}),
        )?;
        let options = yaml::from_str("")?;
        let templates = Templates::list_in(&dir, dir.clone())?;
        first(spec.faults(&options, &templates))?;
        Ok(Self {
            dir,
            spec,
            options,
            templates,
        })
    }

    /// A path relative to the charm. Until it is packed, `bundled/NAME` is the folder that `bundle` names.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        let own = self.dir.join(path);
        if !own.exists()
            && let Ok(name) = path.strip_prefix(BUNDLED)
            && let Some(source) = self.spec.bundle.get(&*name.to_string_lossy())
        {
            return self.dir.join(source);
        }
        own
    }

    /// Only the name of the charm in `dir`, whatever else is wrong with it.
    pub fn name_in(dir: &Path) -> Result<String> {
        let spec: serde_json::Value = read(&locate(dir)?, "charm.yaml")?;
        spec["name"]
            .as_str()
            .map(str::to_owned)
            .context("charm.yaml has no name")
    }
}

/// Each mistake in a file, with the key that it is at.
type Faults = Vec<(String, anyhow::Error)>;

fn failures(checks: impl IntoIterator<Item = (String, Result<()>)>) -> Faults {
    checks
        .into_iter()
        .filter_map(|(key, outcome)| Some((key, outcome.err()?)))
        .collect()
}

fn first(faults: Faults) -> Result<()> {
    match faults.into_iter().next() {
        Some((_, error)) => Err(error),
        None => Ok(()),
    }
}

/// Like `ensure!`, but it does not return.
fn require(holds: bool, otherwise: String) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(anyhow::Error::msg(otherwise))
    }
}

fn locate(dir: &Path) -> Result<PathBuf> {
    ensure!(
        dir.join("charm.yaml").exists(),
        "{} has no charm.yaml; run this in a charm's folder, or name one with -C",
        dir.display()
    );
    Ok(dir.canonicalize()?)
}

/// Reads one of the charm's YAML files. A missing one counts as empty.
pub fn read<T: DeserializeOwned>(dir: &Path, name: &'static str) -> Result<T> {
    yaml::from_str(&read_text(dir, name)?).context(name)
}

fn read_text(dir: &Path, name: &str) -> Result<String> {
    if dir.join(name).exists() {
        text::read(&inside(dir, name)?)
    } else {
        Ok(String::new())
    }
}

/// The real path of a file of the charm, which no symbolic link may take out of `dir`.
pub fn inside(dir: &Path, relative: impl AsRef<Path>) -> Result<PathBuf> {
    let relative = relative.as_ref();
    let real = dir
        .join(relative)
        .canonicalize()
        .with_context(|| format!("cannot read {}", relative.display()))?;
    ensure!(
        real.starts_with(dir),
        "{} leads outside the charm folder",
        relative.display()
    );
    Ok(real)
}
