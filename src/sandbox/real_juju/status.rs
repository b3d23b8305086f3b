//! What `juju status` prints.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::RealModel;
use crate::sandbox::Status;

#[derive(Deserialize)]
pub(super) struct ModelStatus {
    #[serde(default)]
    pub applications: BTreeMap<String, Application>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Application {
    life: String,
    scale: usize,
    version: String,
    application_status: Shown,
    pub units: BTreeMap<String, Unit>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Unit {
    leader: bool,
    workload_status: Shown,
    juju_status: Shown,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shown {
    current: String,
    message: String,
}

impl Shown {
    fn to_status(&self) -> Status {
        Status {
            name: self.current.clone(),
            message: self.message.clone(),
        }
    }
}

impl ModelStatus {
    /// What Juju is still doing, if anything.
    pub fn work_in_hand(&self) -> Option<String> {
        for (app, application) in &self.applications {
            // Juju goes no further with it until someone resolves the error.
            if application.units.values().any(Unit::has_failed) {
                continue;
            }
            if !["", "alive"].contains(&&*application.life) {
                return Some(format!("{app} to be removed"));
            }
            if application.units.len() != application.scale {
                return Some(format!("{app} to have {} units", application.scale));
            }
            for (name, unit) in &application.units {
                if unit.juju_status.current != "idle" {
                    return Some(format!("{name}, which is {}", unit.juju_status.to_status()));
                }
            }
        }
        None
    }

    /// Finds a unit by its full name, such as `app/0`.
    pub fn unit(&self, name: &str) -> Option<&Unit> {
        self.applications
            .values()
            .find_map(|application| application.units.get(name))
    }
}

impl Unit {
    /// Whether a failed hook has put the unit in error.
    pub fn has_failed(&self) -> bool {
        self.workload_status.current == "error"
            && self.workload_status.message.starts_with("hook failed")
    }
}

impl RealModel {
    /// Runs `juju status` for the whole model.
    pub(super) async fn status(&self) -> Result<ModelStatus> {
        let printed = self.client.json("status", &[]).await?;
        serde_json::from_value(printed).context("cannot read `juju status`")
    }

    /// One application's part of `juju status`. Fails if it is not deployed.
    pub(super) async fn application(&self, app: &str) -> Result<Application> {
        let found = self.status().await?.applications.remove(app);
        found.with_context(|| format!("application {app:?} not found"))
    }

    /// The names of an application's units, such as `app/0`.
    pub(super) async fn units_of(&self, app: &str) -> Result<Vec<String>> {
        Ok(self.application(app).await?.units.into_keys().collect())
    }

    /// The leader's number, or else the lowest.
    pub(in crate::sandbox) async fn main_unit(&self, app: &str) -> Result<u32> {
        let units = self.application(app).await?.units;
        let leader = units.iter().find(|(_, unit)| unit.leader);
        let (name, _) = leader
            .or(units.iter().min_by_key(|(name, _)| (name.len(), *name)))
            .with_context(|| format!("{app} has no units"))?;
        Ok(name.rsplit('/').next().unwrap_or_default().parse()?)
    }

    /// A unit's workload status, as `juju status` shows it.
    pub(in crate::sandbox) async fn unit_status(&self, app: &str, unit: u32) -> Result<Status> {
        let name = format!("{app}/{unit}");
        let status = self.status().await?;
        let unit = status
            .unit(&name)
            .with_context(|| format!("unit {name} not found"))?;
        Ok(unit.workload_status.to_status())
    }

    /// An application's status, as `juju status` shows it.
    pub(in crate::sandbox) async fn app_status(&self, app: &str) -> Result<Status> {
        Ok(self.application(app).await?.application_status.to_status())
    }

    /// The version that `juju status` shows for an application; empty if the charm has set none.
    pub(in crate::sandbox) async fn workload_version(&self, app: &str) -> Result<String> {
        Ok(self.application(app).await?.version)
    }
}
