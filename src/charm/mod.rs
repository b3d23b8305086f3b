//! The charm format: loading a folder, and checking it.
//!
//! [`Charm::load`] reads `charm.yaml` into a [`Spec`] and `config.yaml` into [`Options`], lists the
//! [`Templates`], loads each endpoint's [`Interface`], and stops at the first fault that `check` finds.
//! [`Audit`] does the same and lists every fault. `sites` lists every place that holds Jinja, and
//! `step_keys` says which keys of a step work where.
//!
//! Nothing here evaluates an expression. No path, and no symbolic link, leads out of the folder, but for
//! those under `bundle`.

mod action;
mod argument;
mod audit;
mod check;
mod config;
mod controller;
mod declared_action;
mod endpoints;
mod expression;
mod faults;
mod files;
mod generated;
mod image;
mod interface;
mod kind;
mod metadata;
mod parameters;
mod relation;
mod rules;
mod schema;
mod sites;
mod spec;
mod step;
mod step_keys;
mod templates;
mod workload;

use std::path::{Path, PathBuf};

pub use action::{Action, listed_actions};
use anyhow::{Context, Result};
pub use argument::Argument;
pub use audit::Audit;
pub use config::{Config, OptionType, Options};
pub use controller::{Controller, Event, Metric, MetricKind, Probe, Status};
pub use declared_action::DeclaredAction;
pub use expression::Expression;
use faults::first;
use files::locate;
pub use files::{inside, read, read_text};
pub use generated::{Certificate, Generated, Initial, Password, Token};
pub use image::{ImageRef, rehome};
pub use interface::{Encoding, Interface, Role, SHIPPED, own_file, shipped_text};
pub use kind::ObjectKind;
use metadata::{Container, Storage};
pub use metadata::{OWN_PEERS, Resource, is_juju_name};
pub use parameters::complete_parameters;
pub use relation::Endpoint;
pub use schema::schema;
use serde_json::json;
pub use sites::{Code, Stage, Visible};
pub use spec::{Override, Spec, Upstream};
pub use step::{CHART, Chart, Exec, Label, Lookup, Step, VALUES_FILE, VALUES_OPTION};
pub use step_keys::Place;
pub use templates::Templates;
pub use workload::{File, Port, RunOn, Workload};

use crate::yaml;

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
        let templates = Templates::list(&dir, &spec.pushed_globs())?;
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
            json!({"name": name, "summary": "", "description": "", "steps": steps}),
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

    /// Reads only the name of the charm in `dir`, whatever else is wrong with it.
    pub fn name_in(dir: &Path) -> Result<String> {
        let spec: serde_json::Value = read(&locate(dir)?, "charm.yaml")?;
        spec["name"]
            .as_str()
            .map(str::to_owned)
            .context("charm.yaml has no name")
    }
}
