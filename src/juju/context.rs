//! Who and where we are, from the hook's environment.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{charm::Config, render::Inputs};

pub struct Unit {
    /// Such as `training-operator/0`.
    pub name: String,
    pub app: String,
    /// The model's name, which is also its namespace.
    pub model: String,
    pub model_uuid: String,
    pub charm_dir: PathBuf,
}

impl Unit {
    pub fn from_env() -> Result<Self> {
        let required = |name: &str| env::var(name).with_context(|| format!("{name} is not set"));
        let name = required("JUJU_UNIT_NAME")?;
        Ok(Self {
            app: name.split('/').next().unwrap_or_default().to_owned(),
            name,
            model: required("JUJU_MODEL_NAME")?,
            model_uuid: env::var("JUJU_MODEL_UUID").unwrap_or_default(),
            charm_dir: env::var_os("JUJU_CHARM_DIR").map_or(".".into(), PathBuf::from),
        })
    }

    /// Where this unit is, as the observability charms expect it.
    pub fn topology(&self) -> serde_json::Value {
        json!({"model": self.model, "model_uuid": self.model_uuid, "application": self.app, "unit": self.name})
    }

    /// What templates see.
    pub fn inputs(&self, config: Config) -> Inputs {
        let setting = |name: &str| env::var(format!("JUJU_CHARM_{name}_PROXY")).unwrap_or_default();
        let proxies =
            json!({"http": setting("HTTP"), "https": setting("HTTPS"), "no_proxy": setting("NO")});
        let juju = json!({"model": self.model, "model_uuid": self.model_uuid, "unit": self.name, "proxies": proxies});
        Inputs {
            juju,
            ..Inputs::new(&self.app, &self.model, config)
        }
    }
}
