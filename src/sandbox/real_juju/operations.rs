//! What an operator can do to an application, as `juju` commands.

use std::{fs, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::{
    RealModel, argument,
    client::quoted,
    settle::{Awaited, QUIET, on_each},
};
use crate::{
    pack::THIS_ARCHITECTURE,
    sandbox::juju::{Archive, Bag, Deployment, Refresh},
    text, yaml,
};

impl RealModel {
    /// Runs `juju deploy`, waits until every unit has started, and returns the application's name.
    pub(in crate::sandbox) async fn deploy(
        &self,
        archive: &Path,
        deployment: &Deployment<'_>,
    ) -> Result<String> {
        let charm = Arc::new(Archive::open(archive)?);
        let app = deployment.app.unwrap_or(charm.name()).to_owned();
        let mut words = vec![
            argument(&std::path::absolute(archive)?)?.to_owned(),
            app.clone(),
        ];
        words.push(format!("--num-units={}", deployment.units));
        words.push(format!("--constraints=arch={THIS_ARCHITECTURE}"));
        words.extend(deployment.trust.then(|| "--trust".into()));
        words.extend(self.config_flags(&charm, &deployment.config)?);
        words.extend(self.resource_flags(&with_default_images(&charm, &deployment.resources))?);
        self.settled(async || {
            self.run("deploy", &words).await?;
            self.state
                .with(|state| state.charms.insert(app.clone(), charm));
            for (secret, _) in self.take_early_grants(&app) {
                self.client.run("grant-secret", &[&secret, &app]).await?;
            }
            self.new_pods(&app, &units(&app, 0..deployment.units))
        })
        .await?;
        Ok(app)
    }

    /// Runs `juju refresh --path`, and waits until every unit's new pod has started.
    pub(in crate::sandbox) async fn refresh(
        &self,
        app: &str,
        archive: &Path,
        refresh: &Refresh,
    ) -> Result<()> {
        let charm = Arc::new(Archive::open(archive)?);
        let mut resources = with_default_images(&charm, &refresh.resources);
        let known = self.charm_of(app)?.section("resources");
        resources
            .retain(|name, _| refresh.resources.contains_key(name) || !known.contains_key(name));
        let mut words = vec![
            app.to_owned(),
            format!("--path={}", argument(&std::path::absolute(archive)?)?),
        ];
        words.extend(
            refresh
                .base
                .iter()
                .flat_map(|base| [format!("--base={base}"), "--force-base".into()]),
        );
        words.extend(self.config_flags(&charm, &refresh.config)?);
        words.extend(self.resource_flags(&resources)?);
        self.settled(async || {
            self.run("refresh", &words).await?;
            self.state
                .with(|state| state.charms.insert(app.into(), charm));
            self.new_pods(app, &self.units_of(app).await?)
        })
        .await
    }

    /// Runs `juju attach-resource` for each resource, and waits until every unit's new pod has started.
    pub(in crate::sandbox) async fn attach(
        &self,
        app: &str,
        given: &Map<String, Value>,
    ) -> Result<()> {
        self.settled(async || {
            for (name, value) in given {
                self.client
                    .run("attach-resource", &[app, &self.resource(name, value)?])
                    .await?;
            }
            self.new_pods(app, &self.units_of(app).await?)
        })
        .await
    }

    /// Sets options, or with null resets them.
    pub(in crate::sandbox) async fn configure(
        &self,
        app: &str,
        changes: &Map<String, Value>,
    ) -> Result<()> {
        let reset = changes.iter().filter(|(_, value)| value.is_null());
        let reset: Vec<_> = reset.map(|(name, _)| name.as_str()).collect();
        let reset_all = async || {
            self.client
                .run("config", &[app, "--reset", &reset.join(",")])
                .await
        };
        // Juju 4 runs no hook for a reset, which would then wait for the next `update-status`.
        let needs_a_hook = !reset.is_empty() && self.major_version >= 4;
        self.changing_config(app, async || {
            let settings = self.settings(&*self.charm_of(app)?, changes)?;
            if !settings.is_empty() {
                self.run("config", &[vec![app.into()], settings].concat())
                    .await?;
            }
            if !reset.is_empty() && !needs_a_hook {
                reset_all().await?;
            }
            Ok(())
        })
        .await?;
        if needs_a_hook {
            reset_all().await?;
            self.dispatch(&self.units_of(app).await?, "config-changed")
                .await?;
        }
        Ok(())
    }

    /// Runs `juju trust --scope=cluster`, and waits for `config-changed` if that changed the trust.
    pub(in crate::sandbox) async fn trust(&self, app: &str, trusted: bool) -> Result<()> {
        let remove = format!("--remove={}", !trusted);
        let trust = async || {
            self.client
                .run("trust", &[app, "--scope=cluster", &remove])
                .await
                .map(drop)
        };
        self.changing_config(app, trust).await
    }

    /// Runs `juju scale-application`, and waits until new units have started and surplus ones are gone.
    pub(in crate::sandbox) async fn scale(&self, app: &str, count: u32) -> Result<()> {
        self.settled(async || {
            let before = self.units_of(app).await?.len().try_into()?;
            self.client
                .run("scale-application", &[app, &count.to_string()])
                .await?;
            self.new_pods(app, &units(app, before..count))
        })
        .await
    }

    /// Deletes a unit's pod and waits for the new one. After a `crash` the old has no time for its stop hook.
    pub(in crate::sandbox) async fn replace_pod(
        &self,
        app: &str,
        unit: u32,
        crash: bool,
    ) -> Result<()> {
        let path = format!("/api/v1/namespaces/{}/pods/{app}-{unit}", self.name);
        self.settled(async || {
            let pod = self.cluster.read(&path).await?;
            let pod = pod.with_context(|| format!("{app}/{unit} has no pod"))?;
            let uid = text::of_value(&pod["metadata"]["uid"]);
            self.cluster
                .remove_exactly(&path, &uid, crash.then_some(0))
                .await?;
            self.new_pods(app, &units(app, unit..unit + 1))
        })
        .await
    }

    /// Runs `update-status` on every unit through `juju exec`, rather than wait for Juju's timer.
    pub(in crate::sandbox) async fn update_status(&self, app: &str) -> Result<()> {
        self.dispatch(&self.units_of(app).await?, "update-status")
            .await
    }

    /// Runs a hook outside Juju's order, on each of these units. A failure puts none in error.
    pub(in crate::sandbox) async fn dispatch(&self, units: &[String], hook: &str) -> Result<()> {
        let path = quoted(&format!("hooks/{hook}"));
        let script = format!(
            "JUJU_DISPATCH_PATH={path} JUJU_HOOK_NAME={} ./dispatch",
            quoted(hook)
        );
        self.settled(async || {
            for unit in units {
                let task = self.client.try_exec(unit, &script).await?;
                self.record_task(task, hook, false).await?;
            }
            Ok(Awaited::new())
        })
        .await
    }

    /// Runs `juju run` on a unit, and adds the result to the history. An action that fails is no error.
    pub(in crate::sandbox) async fn run_action(
        &self,
        app: &str,
        unit: u32,
        name: &str,
        params: &Map<String, Value>,
    ) -> Result<()> {
        let params = format!("--params={}", self.file_of(&json!(params))?);
        self.settled(async || {
            let task = self
                .client
                .task("run", &[&format!("{app}/{unit}"), name, &params])
                .await?;
            self.record_task(task, name, true).await?;
            Ok(Awaited::new())
        })
        .await
    }

    /// Runs `juju resolved` on each unit whose hook has failed, which retries that hook or skips it.
    pub(in crate::sandbox) async fn resolve(&self, app: &str, retry: bool) -> Result<()> {
        self.settled(async || {
            for (name, unit) in self.application(app).await?.units {
                if unit.has_failed() {
                    self.client
                        .run("resolved", &[&name, &format!("--no-retry={}", !retry)])
                        .await?;
                }
            }
            Ok(Awaited::new())
        })
        .await
    }

    /// Runs `juju remove-application`. Its storage is detached, and goes with the model.
    pub(in crate::sandbox) async fn remove(&self, app: &str, force: bool) -> Result<()> {
        let flags: &[&str] = if force {
            &["--force", "--no-wait"]
        } else {
            &[]
        };
        self.settled(async || {
            self.client
                .run(
                    "remove-application",
                    &[&[app, "--no-prompt"], flags].concat(),
                )
                .await?;
            Ok(Awaited::new())
        })
        .await
    }

    /// Runs `juju destroy-model` without force, as a step of a scenario that goes on to look at the cluster.
    pub(in crate::sandbox) async fn destroy_in_order(&self) -> Result<()> {
        self.settled(async || self.destroy_model(&[]).await.map(|()| Awaited::new()))
            .await
    }

    /// Adds a user secret or a new revision of one, and grants it to `app` or revokes it.
    pub(in crate::sandbox) async fn set_secret(
        &self,
        app: &str,
        name: &str,
        content: &Bag,
        grant: bool,
    ) -> Result<()> {
        self.settled(async || {
            self.write_secret(name, content).await?;
            if self.charm_of(app).is_err() {
                let early = (name.to_owned(), app.to_owned());
                self.state.with(|state| {
                    state.early_grants.retain(|other| *other != early);
                    state.early_grants.extend(grant.then_some(early));
                });
            } else {
                let command = if grant {
                    "grant-secret"
                } else {
                    "revoke-secret"
                };
                self.client.run(command, &[name, app]).await?;
                // Only a unit that has read the secret gets a hook, so none can be awaited.
                tokio::time::sleep(QUIET).await;
            }
            Ok(Awaited::new())
        })
        .await
    }

    /// Runs `juju add-secret`, or `update-secret` for a known name. Empty `content` leaves a known one alone.
    pub(super) async fn write_secret(&self, name: &str, content: &Bag) -> Result<()> {
        let file = format!("--file={}", self.file_of(&json!(content))?);
        if !self.state.with(|state| state.secrets.contains_key(name)) {
            ensure!(!content.is_empty(), "secret {name:?} needs content");
            let uri = self.client.run("add-secret", &[name, &file]).await?;
            self.state
                .with(|state| state.secrets.insert(name.into(), uri.trim().into()));
        } else if !content.is_empty() {
            self.client.run("update-secret", &[name, &file]).await?;
        }
        Ok(())
    }

    /// Turns `secret:NAME` into that user secret's URI, which a scenario cannot know. Other text stays.
    pub(super) fn with_uri(&self, text: &str) -> String {
        let name = text.strip_prefix("secret:");
        let uri = name.and_then(|name| self.state.with(|state| state.secrets.get(name).cloned()));
        uri.unwrap_or_else(|| text.to_owned())
    }

    fn take_early_grants(&self, app: &str) -> Vec<(String, String)> {
        self.state.with(|state| {
            state
                .early_grants
                .extract_if(.., |(_, of)| of == app)
                .collect()
        })
    }

    /// Runs `change`, and awaits `config-changed` only if a value differs afterwards: no hook comes otherwise.
    async fn changing_config(
        &self,
        app: &str,
        change: impl AsyncFnOnce() -> Result<()>,
    ) -> Result<()> {
        let values = async || {
            let printed = self.client.json("config", &[app]).await?;
            let options = ["settings", "application-config"].map(|part| printed[part].as_object());
            let options = options.into_iter().flatten().flatten();
            anyhow::Ok(Map::from_iter(
                options.map(|(name, option)| (name.clone(), option["value"].clone())),
            ))
        };
        self.settled(async || {
            let before = values().await?;
            change().await?;
            if values().await? == before {
                return Ok(Awaited::new());
            }
            Ok(on_each(
                &self.units_of(app).await?,
                &["config-changed".into()],
            ))
        })
        .await
    }

    /// The hooks with which the start of these units' pods ends.
    fn new_pods(&self, app: &str, units: &[String]) -> Result<Awaited> {
        let containers = self.charm_of(app)?.containers().into_iter();
        let mut hooks =
            Vec::from_iter(containers.map(|container| format!("{}-pebble-ready", container.name)));
        hooks.push("start".into());
        Ok(on_each(units, &hooks))
    }

    /// `NAME=@FILE` for each option that is not null. Juju would take text that starts with `@` for a
    /// file's name anyway, and Juju 4 reads no file of several options.
    fn settings(&self, charm: &Archive, config: &Map<String, Value>) -> Result<Vec<String>> {
        charm.check_config(config)?;
        let mut settings = Vec::new();
        for (name, value) in config.iter().filter(|(_, value)| !value.is_null()) {
            let file = self.file_with(&self.with_uri(&text::of_value(value)))?;
            settings.push(format!("{name}=@{file}"));
        }
        Ok(settings)
    }

    fn config_flags(&self, charm: &Archive, config: &Map<String, Value>) -> Result<Vec<String>> {
        let settings = self.settings(charm, config)?.into_iter();
        Ok(settings
            .map(|setting| format!("--config={setting}"))
            .collect())
    }

    fn resource_flags(&self, resources: &Map<String, Value>) -> Result<Vec<String>> {
        let flag =
            |(name, value): (&String, _)| Ok(format!("--resource={}", self.resource(name, value)?));
        resources.iter().map(flag).collect()
    }

    /// `NAME=VALUE`. An image with its credentials goes by a file.
    fn resource(&self, name: &str, value: &Value) -> Result<String> {
        Ok(match value {
            Value::String(text) => format!("{name}={text}"),
            other => format!("{name}={}", self.file_of(other)?),
        })
    }

    fn file_of(&self, content: &Value) -> Result<String> {
        self.file_with(&yaml::to_flow(content))
    }

    fn file_with(&self, text: &str) -> Result<String> {
        let path = self.new_file("yaml");
        fs::write(&path, text)?;
        Ok(argument(&path)?.to_owned())
    }

    async fn run(&self, command: &str, words: &[String]) -> Result<String> {
        self.client
            .run(command, &Vec::from_iter(words.iter().map(String::as_str)))
            .await
    }
}

fn units(app: &str, numbers: std::ops::Range<u32>) -> Vec<String> {
    numbers.map(|number| format!("{app}/{number}")).collect()
}

/// Juju refuses a local charm that lacks an image, so each gets its `upstream-source`, as from Charmhub.
fn with_default_images(charm: &Archive, given: &Map<String, Value>) -> Map<String, Value> {
    let mut resources = given.clone();
    for (name, resource) in charm.section("resources") {
        if let Some(image) = resource.get("upstream-source")
            && resource["type"] == "oci-image"
        {
            resources.entry(name).or_insert(image.clone());
        }
    }
    resources
}
