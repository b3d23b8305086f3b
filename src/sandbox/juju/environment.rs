//! The variables that a hook starts with. Nothing is inherited.

use std::{collections::BTreeMap, ffi::OsString, fs, path::Path};

use anyhow::Result;

use super::{Model, state::Event, tools::SOCKET_VARIABLE};
use crate::sandbox::{Credentials, Endpoint};

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

impl Model {
    /// Builds a hook's whole environment, and writes its credentials into `dir`, where its `socket` is.
    pub(super) fn environment(
        &self,
        (app, unit): (&str, u32),
        event: &Event,
        server: &Endpoint,
        dir: &Path,
    ) -> Result<BTreeMap<String, OsString>> {
        let mut variables = BTreeMap::new();
        let mut set = |name: &str, value: &dyn AsRef<std::ffi::OsStr>| {
            variables.insert(name.to_owned(), value.as_ref().to_owned());
        };
        let name = &event.name;
        let charm_dir = self.charm_dir(app, unit);

        set("CHARM_DIR", &charm_dir);
        set("LANG", &"C.UTF-8");
        set("TERM", &"tmux-256color");
        set("CLOUD_API_VERSION", &"1.34.0");
        set("JUJU_CHARM_DIR", &charm_dir);
        set(
            "JUJU_CONTEXT_ID",
            &format!("{app}/{unit}-{name}-{}", fastrand::u64(..)),
        );
        set(SOCKET_VARIABLE, &dir.join("socket"));
        set("JUJU_AGENT_SOCKET_NETWORK", &"unix");
        set("JUJU_UNIT_NAME", &format!("{app}/{unit}"));
        set("JUJU_MODEL_NAME", &self.name());
        set("JUJU_MODEL_UUID", &self.uuid());
        set("JUJU_VERSION", &self.settings.juju_version.to_string());
        set("JUJU_CHARM_NO_PROXY", &"127.0.0.1,localhost,::1");
        for empty in [
            "API_ADDRESSES",
            "MACHINE_ID",
            "PRINCIPAL_UNIT",
            "AVAILABILITY_ZONE",
        ] {
            set(&format!("JUJU_{empty}"), &"");
        }
        for scheme in ["HTTP", "HTTPS", "FTP"] {
            set(&format!("JUJU_CHARM_{scheme}_PROXY"), &"");
        }

        if event.params.is_some() {
            let id = (self.hook_count() + 1).to_string();
            set("JUJU_DISPATCH_PATH", &format!("actions/{name}"));
            set("JUJU_HOOK_NAME", &"");
            set("JUJU_ACTION_NAME", name);
            set("JUJU_ACTION_TAG", &format!("action-{id}"));
            set("JUJU_ACTION_UUID", &id);
        } else {
            set("JUJU_DISPATCH_PATH", &format!("hooks/{name}"));
            set("JUJU_HOOK_NAME", name);
        }
        if let Some(id) = event.relation {
            self.state.with(|state| {
                let relation = &state.relations[id];
                set("JUJU_RELATION", &relation.endpoint);
                set("JUJU_RELATION_ID", &format!("{}:{id}", relation.endpoint));
                set("JUJU_REMOTE_APP", &relation.remote_app);
            });
            set(
                "JUJU_REMOTE_UNIT",
                &event.remote_unit.as_deref().unwrap_or_default(),
            );
        }
        if let Some(departing) = &event.departing_unit {
            set("JUJU_DEPARTING_UNIT", departing);
        }
        for (name, value) in &event.variables {
            set(name, value);
        }
        set("KUBECHARM_CONTAINERS_DIR", &self.containers_dir(app, unit));
        if let Some(uri) = &event.secret {
            set("JUJU_SECRET_ID", uri);
            set("JUJU_SECRET_LABEL", &"");
        }

        let token = self
            .state
            .with(|state| state.app(app).map(|app| app.token.clone()))?;
        set("KUBERNETES_SERVICE_HOST", &"127.0.0.1");
        set("KUBERNETES_SERVICE_PORT", &server.port.to_string());
        match self.settings.credentials {
            Credentials::InCluster => {
                fs::write(dir.join("token"), token)?;
                fs::write(dir.join("ca.crt"), server.ca_pem())?;
                fs::write(dir.join("namespace"), self.namespace())?;
                set("KUBECHARM_SERVICE_ACCOUNT_DIR", &dir);
            }
            Credentials::Kubeconfig => {
                fs::write(
                    dir.join("kubeconfig"),
                    server.kubeconfig(&token, self.namespace()),
                )?;
                set("KUBECONFIG", &dir.join("kubeconfig"));
            }
        }

        if let Some(scale) = self.settings.timeout_scale {
            set("KUBECHARM_TIMEOUT_SCALE", &scale.to_string());
        }
        for (name, value) in &self.settings.env {
            set(name, value);
        }
        let mut path = self.dir().join("tools").into_os_string();
        path.push(":");
        path.push(
            self.settings
                .env
                .get("PATH")
                .map_or(SYSTEM_PATH, String::as_str),
        );
        set("PATH", &path);
        Ok(variables)
    }
}
