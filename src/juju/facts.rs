//! What templates can ask about the unit. Each answer costs a hook tool, so none is fetched unasked.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use super::{
    context::Context,
    notes::Notes,
    relations,
    tools::{self, ToolError},
};
use crate::{
    charm::Charm,
    engine::Problem,
    render::{Facts, Image},
    yaml,
};

pub struct UnitFacts {
    charm: Arc<Charm>,
    app: String,
    unit: String,
    namespace: String,
    /// Why an answer is not to be had yet. To a template that is an error like any other.
    delay: Mutex<Option<String>>,
}

impl UnitFacts {
    pub fn new(context: &Context, charm: &Arc<Charm>) -> Self {
        Self {
            charm: charm.clone(),
            app: context.app.clone(),
            unit: context.unit.clone(),
            namespace: context.namespace.clone(),
            delay: Mutex::default(),
        }
    }

    /// Makes a problem pending if a template only failed for want of Juju's answer, as that needs no person.
    pub fn excuse(&self, problem: Problem) -> Problem {
        match &*self.delay.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(why) if problem.message.contains(why) => Problem::pending(why),
            _ => problem,
        }
    }

    fn not_yet(&self, why: String) -> anyhow::Error {
        *self.delay.lock().unwrap_or_else(PoisonError::into_inner) = Some(why.clone());
        anyhow!(why)
    }
}

impl Facts for UnitFacts {
    /// Every image has the same file, so it is read before the next is asked for.
    fn image(&self, resource: &str) -> Result<Image> {
        // Not the parser's message, which could quote the password.
        yaml::read(&self.file(resource)?)
            .map_err(|_| anyhow!("Juju's record of the resource `{resource}` cannot be read"))
    }

    fn file(&self, resource: &str) -> Result<PathBuf> {
        match tools::resource_get(resource) {
            Ok(path) => Ok(path),
            Err(ToolError::Absent(_)) => bail!(
                "the resource `{resource}` is missing; run `juju attach-resource {} {resource}=...`",
                self.app
            ),
            Err(error) => {
                Err(self.not_yet(format!("the resource `{resource}` cannot be had: {error}")))
            }
        }
    }

    fn storage_location(&self, storage: &str) -> Result<String> {
        match tools::storage_location(storage) {
            Ok(Some(location)) => Ok(location),
            _ => Err(self.not_yet(format!("the storage `{storage}` is not attached yet"))),
        }
    }

    fn address(&self) -> Result<String> {
        let dir = &self.charm.dir;
        match tools::bind_address("juju-info") {
            Ok(address) => {
                Notes::change(dir, |notes| notes.address = Some(address.clone()));
                Ok(address)
            }
            // The last answer holds: a pod keeps its address, and a new pod starts with no notes.
            Err(_) => match Notes::read(dir).address {
                Some(address) => Ok(address),
                None => Err(self.not_yet("the unit has no address yet".into())),
            },
        }
    }

    fn fqdn(&self) -> String {
        let resolver = fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
        let mut searched = resolver.split_whitespace();
        let domain = searched.find_map(|word| word.strip_prefix("svc."));
        format!(
            "{}.{}-endpoints.{}.svc.{}",
            self.unit.replace('/', "-"),
            self.app,
            self.namespace,
            domain.unwrap_or("cluster.local").trim_end_matches('.')
        )
    }

    fn published(&self, endpoint: &str) -> Result<Value> {
        match relations::published(&self.charm, endpoint, &self.app) {
            Ok(Some(data)) => Ok(json!(data)),
            Ok(None) => bail!(
                "Juju lets only the leader read `juju.published.{endpoint}`; use it as the `initial` of a generated value"
            ),
            Err(error) => {
                Err(self.not_yet(format!("the relation `{endpoint}` cannot be read: {error}")))
            }
        }
    }
}
