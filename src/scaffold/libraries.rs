//! The versions of the libraries that a Python charm carries, and the interfaces that speak as they do.

use std::{collections::BTreeMap, path::Path};

use regex::Regex;
use serde_json::Value;

use super::manifests::files_in;
use crate::{json, text};

/// Each library's API version and patch, by a name such as `traefik_k8s.ingress`.
#[derive(Default)]
pub struct Libraries(BTreeMap<String, (u32, u32)>);

impl Libraries {
    /// Reads `lib/charms`, and the list under `charm-libs` of what a build would fetch. Of several versions
    /// of one library, that counts which `code` imports.
    pub fn read(dir: &Path, listed: &Value, code: &str) -> anyhow::Result<Self> {
        let mut libraries = BTreeMap::new();
        for entry in json::parts(listed) {
            let version = text::of_value(&entry["version"]);
            let mut numbers = version
                .split('.')
                .map(|number| number.parse().unwrap_or_default());
            // Without a patch, the build fetches the newest.
            let version = (
                numbers.next().unwrap_or_default(),
                numbers.next().unwrap_or(u32::MAX),
            );
            libraries.insert(text::of_value(&entry["lib"]).replace('-', "_"), version);
        }
        let place = Regex::new(r"^(\w+)/v(\d+)/(\w+)\.py$")?;
        let patch = Regex::new(r"(?m)^LIBPATCH\s*=\s*(\d+)")?;
        for (path, file) in files_in(&dir.join("lib/charms")) {
            let Some((_, [charm, api, module])) =
                place.captures(&path).map(|found| found.extract())
            else {
                continue;
            };
            let name = format!("{charm}.{module}");
            if !libraries.contains_key(&name) || code.contains(&format!("{charm}.v{api}")) {
                let patch = patch
                    .captures(&text::read(&file)?)
                    .and_then(|found| found[1].parse().ok());
                libraries.insert(name, (api.parse()?, patch.unwrap_or_default()));
            }
        }
        Ok(Self(libraries))
    }

    /// Whether the shipped interface `name` speaks as the charm's library does. Where two formats share a name in
    /// Juju, the library decides.
    pub fn speak(&self, name: &str) -> bool {
        let api = |library: &str| self.0.get(library).map(|(api, _)| *api);
        match name {
            "ingress" => api("traefik_k8s.ingress").is_none_or(|api| api == 2),
            "tracing" => api("tempo_k8s.tracing").is_none_or(|api| api == 2),
            _ => true,
        }
    }

    /// Whether the charm sends each dashboard under the UID in its file.
    pub fn keeps_dashboard_uids(&self) -> bool {
        self.0
            .get("grafana_k8s.grafana_dashboard")
            .is_some_and(|version| *version <= (0, 37))
    }

    /// Whether the charm sends Prometheus the alerts about hosts that every charm has.
    pub fn sends_host_alerts(&self) -> bool {
        self.0
            .get("prometheus_k8s.prometheus_scrape")
            .is_some_and(|version| *version >= (0, 49))
    }

    /// Whether the charm sends its manifests in the bag, as the other side then may know no Juju secrets.
    pub fn sends_manifests_in_the_clear(&self) -> bool {
        self.0
            .get("resource_dispatcher.kubernetes_manifests")
            .is_some_and(|version| *version < (0, 2))
    }
}
