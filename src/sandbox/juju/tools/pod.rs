//! The tools about a unit's ports, resources and storage.

use std::fs;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::{
    HookContext,
    arguments::{Arguments, Usage},
    pick,
};
use crate::sandbox::juju::state::State;

impl HookContext {
    /// Answers `open-port` or `close-port`. A range is refused, as Juju does on Kubernetes.
    pub(super) fn set_port(&mut self, args: &Arguments, is_open: bool) -> Result<()> {
        let text = args.word(0, "port or range")?.to_lowercase();
        let (number, protocol) = text.split_once('/').unwrap_or((&text, "tcp"));
        if number.contains('-') {
            bail!(
                "port ranges are not supported for k8s applications yet, please specify a single port"
            );
        }
        let (Ok(number @ 1..), "tcp" | "udp") = (number.parse::<u16>(), protocol) else {
            bail!(Usage(format!("invalid port {text:?}")));
        };
        let port = format!("{number}/{protocol}");
        if is_open {
            self.ports.insert(port);
        } else {
            self.ports.remove(&port);
        }
        Ok(())
    }

    /// Answers `resource-get` by writing the resource to a file and giving its path. All images share one.
    pub(super) fn resource_get(&self, args: &Arguments, state: &mut State) -> Result<Value> {
        let name = args.word(0, "resource")?;
        let resource = state.app(&self.app)?.resources.get(name);
        let (file_name, content) = resource.with_context(|| {
            format!(
                "could not download resource: resource#{}/{name} not found",
                self.app
            )
        })?;
        let path = self.resources_dir.join(file_name);
        fs::create_dir_all(&self.resources_dir)?;
        fs::write(&path, content)?;
        Ok(json!(path))
    }

    /// Answers `storage-list` with the ids of the storage that the unit has been told is attached.
    pub(super) fn storage_list(&self, args: &Arguments, state: &mut State) -> Result<Value> {
        let attached = state.app(&self.app)?.unit(self.unit)?.storage.iter();
        let named =
            attached.filter(|name| args.words.is_empty() || args.words.contains(&name.as_str()));
        Ok(named.map(|name| format!("{name}/{}", self.unit)).collect())
    }

    /// Answers `storage-get` with the kind and location of the attached storage that `-s` names.
    pub(super) fn storage_get(&self, args: &Arguments, state: &mut State) -> Result<Value> {
        let mut variables = self.event.variables.iter();
        let of_event = variables
            .find(|(name, _)| *name == "JUJU_STORAGE_ID")
            .map(|(_, id)| id.as_str());
        // This is how Python charms learn which storage their hook is about.
        if args.flag("help") {
            return Ok(format!("Options:\n-s  (= {})", of_event.unwrap_or_default()).into());
        }
        let id = args
            .value("storage")
            .or(of_event)
            .ok_or_else(|| Usage("no storage instance specified".into()))?;
        let name = id.split('/').next().unwrap_or_default();
        let separator = if state.version.is_4() { '-' } else { '/' };
        let application = state.app(&self.app)?;
        let declared = application.charm.section("storage");
        if !application.unit(self.unit)?.storage.contains(name) {
            bail!(Usage(format!(
                "invalid value {id:?} for option -s: storage not found"
            )));
        }
        let usual = json!(format!("/var/lib/juju/storage/{name}{separator}0"));
        let location = declared
            .get(name)
            .and_then(|storage| storage.get("location"));
        let storage = json!({"kind": "filesystem", "location": location.unwrap_or(&usual)});
        Ok(pick(storage, args.words.first()))
    }
}
