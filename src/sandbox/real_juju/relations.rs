//! Relations, and the scripted applications on their other side.
//!
//! A scripted application is a charm that does nothing, with the opposite of each of our endpoints.
//! `juju exec` writes its bags.

use std::{collections::BTreeMap, fs::File, io::Write};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use zip::{ZipWriter, write::SimpleFileOptions};

use super::{
    RealModel, Relation, Signer, argument,
    client::quoted,
    settle::{Awaited, on_each},
};
use crate::{
    charm::Charm,
    pack::{self, THIS_ARCHITECTURE},
    sandbox::{
        RemoteData,
        juju::{Archive, Authority, Bag, Integration},
    },
    yaml,
};

impl RealModel {
    /// Runs `juju integrate`. A scripted application is deployed first, and then publishes its data.
    pub(in crate::sandbox) async fn integrate(
        &self,
        app: &str,
        integration: &Integration,
    ) -> Result<()> {
        let endpoint = &integration.endpoint;
        let ours = format!("{app}:{endpoint}");
        let created = [format!("{endpoint}-relation-created")];
        if let Some(other) = integration.deployed()? {
            let (other, its_endpoint) = other.split_once(':').unwrap_or((other, endpoint));
            return self
                .settled(async || {
                    self.client
                        .run("integrate", &[&ours, &format!("{other}:{its_endpoint}")])
                        .await?;
                    Ok(on_each(&self.units_of(app).await?, &created))
                })
                .await;
        }

        let charm = self.charm_of(app)?;
        let folder = pack::unpack(charm.path()).ok();
        let spec = folder.and_then(|folder| Some(Charm::load(folder.path()).ok()?.spec));
        let script = integration
            .script(spec.and_then(|mut spec| spec.relations.shift_remove(endpoint)?.interface));
        self.settled(async || {
            let first = self.hook_count();
            self.deploy_scripted(&charm, &script.name, script.units.len())
                .await?;
            for (name, content) in &script.secrets {
                self.write_secret(name, content).await?;
                self.client.run("grant-secret", &[name, app]).await?;
            }
            self.client
                .run(
                    "integrate",
                    &[&ours, &format!("{}:{endpoint}", script.name)],
                )
                .await?;
            let joined = [format!("{endpoint}-relation-joined")];
            self.settle(first, &on_each(&self.units_of(app).await?, &joined))
                .await?;

            let relation = self
                .find_relation(app, endpoint, Some(&script.name))
                .await?;
            self.publish(&relation, &script.app_data, &script.units)
                .await?;
            if let Some(lifetime) = script.signs {
                let signer = Signer {
                    relation,
                    authority: Authority::new(lifetime)?,
                    answer: Bag::new(),
                };
                self.state.with(|state| state.signers.push(signer));
            }
            Ok(Awaited::new())
        })
        .await
    }

    /// Scales a scripted application and writes its bags, and waits for the hooks that tell of it.
    pub(in crate::sandbox) async fn set_remote_data(
        &self,
        app: &str,
        remote: &RemoteData,
    ) -> Result<()> {
        let relation = self
            .find_relation(app, &remote.endpoint, remote.remote.as_deref())
            .await?;
        self.settled(async || {
            if let Some(units) = &remote.units {
                self.scale_scripted(&relation.remote, units.len()).await?;
            }
            self.publish(
                &relation,
                &remote.app_data,
                remote.units.as_deref().unwrap_or_default(),
            )
            .await?;
            Ok(Awaited::new())
        })
        .await
    }

    /// Runs `juju remove-relation`, and waits for `relation-broken` on each of the application's units.
    pub(in crate::sandbox) async fn remove_relation(
        &self,
        app: &str,
        endpoint: &str,
        remote: Option<&str>,
        force: bool,
    ) -> Result<()> {
        let relation = self.find_relation(app, endpoint, remote).await?;
        self.state
            .with(|state| state.signers.retain(|signer| signer.relation != relation));
        let words = [
            &format!("{app}:{endpoint}"),
            &relation.remote,
            &format!("--force={force}"),
        ];
        self.settled(async || {
            self.client
                .run("remove-relation", &words.map(String::as_str))
                .await?;
            Ok(on_each(
                &self.units_of(app).await?,
                &[format!("{endpoint}-relation-broken")],
            ))
        })
        .await
    }

    /// Our side's bags, by the name of the application or unit that writes each.
    pub(in crate::sandbox) async fn relation_data(
        &self,
        app: &str,
        endpoint: &str,
        remote: Option<&str>,
    ) -> Result<BTreeMap<String, Bag>> {
        let Relation { id, .. } = self.find_relation(app, endpoint, remote).await?;
        let mut bags = self.unit_bags(app, &id).await?;
        let read = format!("relation-get --format=json -r {id} --app - {app}");
        bags.insert(app.into(), self.ask(&format!("{app}/leader"), &read).await?);
        Ok(bags)
    }

    /// The secret that each key of the application's bag names: its `content`, and how many `revisions` it has.
    pub(in crate::sandbox) async fn shared_secrets(
        &self,
        app: &str,
        endpoint: &str,
        remote: Option<&str>,
    ) -> Result<Value> {
        let bag = self.relation_data(app, endpoint, remote).await?.remove(app);
        let mut shared = json!({});
        for (key, uri) in bag
            .into_iter()
            .flatten()
            .filter(|(_, text)| text.starts_with("secret:"))
        {
            let id = uri.rsplit([':', '/']).next().unwrap_or_default();
            let revealed = self.client.json("show-secret", &[id, "--reveal"]).await?;
            let listed = self
                .client
                .json("show-secret", &[id, "--revisions"])
                .await?;
            let revisions = listed[id]["revisions"].as_array().map(Vec::len);
            shared[key] =
                json!({"content": revealed[id]["content"]["Data"], "revisions": revisions});
        }
        Ok(shared)
    }

    /// Has each scripted authority answer what it is asked now. Returns whether any answer changed.
    pub(super) async fn sign_requests(&self) -> Result<bool> {
        let mut signers = self.state.with(|state| std::mem::take(&mut state.signers));
        if signers.is_empty() {
            return Ok(false);
        }
        let deployed = self.status().await?.applications;
        signers.retain(|signer| deployed.contains_key(&signer.relation.app));
        let mut has_news = false;
        for signer in &mut signers {
            let bags = self
                .unit_bags(&signer.relation.app, &signer.relation.id)
                .await?;
            let answer = signer.authority.answer(bags.values())?;
            if answer != signer.answer {
                self.publish(&signer.relation, &answer, &[]).await?;
                (signer.answer, has_news) = (answer, true);
            }
        }
        self.state.with(|state| state.signers = signers);
        Ok(has_news)
    }

    async fn unit_bags(&self, app: &str, id: &str) -> Result<BTreeMap<String, Bag>> {
        let mut bags = BTreeMap::new();
        for unit in self.units_of(app).await? {
            let read = format!("relation-get --format=json -r {id} - {unit}");
            bags.insert(unit.clone(), self.ask(&unit, &read).await?);
        }
        Ok(bags)
    }

    async fn find_relation(
        &self,
        app: &str,
        endpoint: &str,
        remote: Option<&str>,
    ) -> Result<Relation> {
        let list = format!(
            "for id in $(relation-ids {}); do echo $id $(relation-list -r $id --app); done",
            quoted(endpoint)
        );
        let listed = self.client.exec(&format!("{app}/leader"), &list).await?;
        let mut found: Vec<_> = listed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .collect();
        found.retain(|(_, name)| remote.is_none_or(|remote| remote == *name));
        match found[..] {
            [(id, remote)] => Ok(Relation {
                app: app.into(),
                endpoint: endpoint.into(),
                remote: remote.into(),
                id: id.into(),
            }),
            [] => bail!("{app}:{endpoint} has no such relation"),
            _ => bail!("{app}:{endpoint} has several relations; choose one with `remote`"),
        }
    }

    /// Changes the scripted side's bags, and waits until our units have heard of that.
    async fn publish(&self, relation: &Relation, app_data: &Bag, units: &[Bag]) -> Result<()> {
        let Relation {
            app,
            endpoint,
            remote,
            id,
        } = relation;
        ensure!(
            self.charm_of(remote).is_err(),
            "a deployed charm publishes its own data"
        );
        let first = self.hook_count();
        let mut has_changed = false;
        let of_units = units.iter().enumerate();
        let of_units = of_units.map(|(number, bag)| (format!("{remote}/{number}"), bag));
        for (owner, bag) in of_units.chain([(remote.clone(), app_data)]) {
            if bag.is_empty() {
                continue;
            }
            let (unit, flag) = if owner == *remote {
                (format!("{remote}/leader"), "--app")
            } else {
                (owner.clone(), "")
            };
            let bag: Bag = bag
                .iter()
                .map(|(key, text)| (key.clone(), self.with_uri(text)))
                .collect();
            let content = quoted(&yaml::to_flow(&json!(bag)));
            let read = format!("relation-get --format=json -r {id} {flag} - {owner}");
            let script = format!(
                "set -e; {read}; printf %s {content} | relation-set -r {id} {flag} --file -; {read}"
            );
            let printed = self.client.exec(&unit, &script).await?;
            has_changed |= printed.lines().next() != printed.lines().last();
        }
        if has_changed {
            let changed = [format!("{endpoint}-relation-changed")];
            self.settle(first, &on_each(&self.units_of(app).await?, &changed))
                .await?;
        }
        Ok(())
    }

    /// Deploys a scripted application unless it exists, as one serves on every endpoint that names it.
    async fn deploy_scripted(&self, ours: &Archive, name: &str, units: usize) -> Result<()> {
        if !self.status().await?.applications.contains_key(name) {
            let archive = self.new_file("charm");
            write_scripted_charm(ours, File::create(&archive)?)?;
            let constraints = format!("--constraints=arch={THIS_ARCHITECTURE}");
            self.client
                .run("deploy", &[argument(&archive)?, name, &constraints])
                .await?;
        }
        self.scale_scripted(name, units).await
    }

    /// Scales a scripted application. It needs a unit to write its application's bag, so 0 is refused.
    async fn scale_scripted(&self, name: &str, units: usize) -> Result<()> {
        ensure!(
            units > 0,
            "on a real Juju, a scripted application needs a unit"
        );
        if self.units_of(name).await?.len() == units {
            return Ok(());
        }
        self.client
            .run("scale-application", &[name, &units.to_string()])
            .await?;
        self.settle(self.hook_count(), &[]).await
    }

    /// The answer of a hook tool that prints JSON.
    pub(super) async fn ask<T: serde::de::DeserializeOwned + Default>(
        &self,
        unit: &str,
        script: &str,
    ) -> Result<T> {
        let printed = self.client.exec(unit, script).await?;
        let answer: Option<T> =
            serde_json::from_str(&printed).with_context(|| format!("{unit} printed no JSON"))?;
        Ok(answer.unwrap_or_default())
    }
}

fn write_scripted_charm(ours: &Archive, file: File) -> Result<()> {
    let mut metadata =
        json!({"name": "scripted", "summary": "Scripted", "description": "Scripted"});
    for (role, opposite) in [("provides", "requires"), ("requires", "provides")] {
        for name in ours.section(role).keys() {
            metadata[opposite][name] =
                json!({"interface": ours.endpoint(name).map(|(_, interface)| interface)});
        }
    }
    let (system, channel) = ours.bases[0].split_once('@').unwrap_or_default();
    let manifest = json!({"bases": [{"name": system, "channel": channel, "architectures": [THIS_ARCHITECTURE]}]});
    let mut archive = ZipWriter::new(file);
    for (name, text) in [
        ("metadata.yaml", metadata.to_string()),
        ("manifest.yaml", manifest.to_string()),
        ("dispatch", "#!/bin/sh\n".into()),
    ] {
        archive.start_file(name, SimpleFileOptions::default().unix_permissions(0o755))?;
        archive.write_all(text.as_bytes())?;
    }
    archive.finish()?;
    Ok(())
}
