//! Which release is to be in force: the stored one, or the next that Helm renders.

use serde_json::{Value, json};

use super::{
    carry::{self, Renders},
    naming, predecessor,
    record::{Capabilities, ChartRelease, Naming, Record},
};
use crate::{
    charm::Chart,
    cluster::{Login, concurrently, kinds::CRD},
    engine::{
        inventory::{Inventory, Store},
        model::{Application, Cause, ObjectId, Problem, Result, body, digest},
    },
    helm::{
        self,
        chart::{Files, is_under_crds},
    },
    render::{ChartValues, OMIT, RenderedFile, Renderer},
};

/// What a step asks of its chart.
pub struct Request<'a> {
    pub app: &'a Application,
    pub renderer: &'a Renderer<'a>,
    pub chart: &'a Chart,
    pub values: ChartValues,
}

/// The release that the request comes to. Helm runs only if that is not the stored one, and nothing is written.
pub async fn release_for(request: &Request<'_>) -> Result<ChartRelease> {
    let Request {
        app,
        renderer,
        chart,
        values,
    } = request;
    let dir = renderer.charm.dir.clone();
    let reading = tokio::task::spawn_blocking(move || {
        let files = Files::read(&dir)?;
        let digest = digest(files.parts());
        anyhow::Ok((files, digest))
    });
    let (mut release, capabilities) =
        tokio::try_join!(ChartRelease::load(app), Capabilities::of_cluster(app))?;
    let (files, of_files) = reading
        .await
        .map_err(Problem::pending)?
        .map_err(Problem::in_charm)?;
    let given = json!([
        values.authors,
        values.operators,
        chart.release,
        app.owner.namespace
    ]);
    let inputs = digest([of_files.as_bytes(), given.to_string().as_bytes()]);

    let stored = &release.record;
    let is_new = inputs != stored.inputs || stored.is_removing;
    if is_new || capabilities.differ_for(&files, &stored.capabilities) {
        let mut next = Record {
            inputs,
            capabilities,
            ..stored.clone()
        };
        if is_new {
            next.begin_after(stored);
        }
        request.render(&mut next, &release).await?;
        carry::keep_definitions(&mut next.files, &stored.files, !is_new)?;
        release.record = next;
    }
    let record = &mut release.record;
    if record.overrides != renderer.overrides.fingerprint {
        record.overrides.clone_from(&renderer.overrides.fingerprint);
        record.hooks = hooks_in(renderer, record).map_err(Problem::in_charm)?;
    }
    record.learn_secrets();
    Ok(release)
}

impl Record {
    fn begin_after(&mut self, stored: &Self) {
        (self.is_finished, self.is_removing) = (false, false);
        // An install that has not got to its end goes on, and repeats no hook.
        if stored.is_installed() && !stored.is_finished && !stored.is_upgrade {
            return;
        }
        self.is_upgrade = stored.is_installed();
        self.attempt += 1;
        self.done.clear();
        self.failure = None;
    }
}

impl Request<'_> {
    /// Gives `next` its files, in which whatever is random is as it was before.
    async fn render(&self, next: &mut Record, stored: &ChartRelease) -> Result<()> {
        let app = self.app;
        let is_first = !stored.record.is_installed();
        let mut before = stored.record.files.clone();
        let mut inventory = Inventory::default();
        if is_first
            || self
                .chart
                .release
                .as_ref()
                .is_some_and(|name| *name != next.naming.release)
        {
            next.naming = Naming::plain(self.chart.release.as_ref().unwrap_or(&app.owner.app));
        }
        if is_first {
            let (predecessor, store) = tokio::try_join!(
                predecessor::find(app, &next.naming.release),
                Store::read(app)
            )?;
            if let Some(predecessor) = predecessor {
                (next.is_upgrade, next.has_predecessor, next.is_known_to_helm) = (true, true, true);
                next.inherited = predecessor.config;
                next.learn_secrets();
                before = helm::Output::from([("Helm's release".into(), predecessor.manifest)]);
            }
            inventory = store.inventory;
        }
        let may_rename = is_first && self.chart.release.is_none() && !next.is_known_to_helm;
        let mut renders = self.clear_of_juju(next, may_rename).await?;
        // The record may be lost, or the charm may have given the same objects as templates.
        if is_first && !next.is_upgrade && renders.has_any_of(&inventory)? {
            next.is_upgrade = true;
            renders = self.twice(next).await?;
        }
        let past = carry::Past {
            files: &before,
            inventory: is_first.then_some(&inventory),
            record: &stored.vault.id,
        };
        next.files = renders.settle(app, &past, &mut next.made).await?;
        self.omit_definitions_of_others(&mut next.files).await?;
        // The hooks have to be read again.
        next.overrides.clear();
        Ok(())
    }

    async fn clear_of_juju(&self, next: &mut Record, may_rename: bool) -> Result<Renders> {
        loop {
            let renders = self.twice(next).await?;
            let Some(clash) = naming::clash_in(self.app, self.renderer, &renders.first)? else {
                return Ok(renders);
            };
            match next
                .naming
                .further(&clash, &self.app.owner.app)
                .filter(|_| may_rename)
            {
                Some(naming) => next.naming = naming,
                None => return Err(clash.into()),
            }
        }
    }

    /// Runs two Helms at once. What they disagree on is random.
    async fn twice(&self, next: &Record) -> Result<Renders> {
        let Naming {
            release,
            overrides_name,
        } = &next.naming;
        let mut values = Vec::from_iter(overrides_name.then(|| json!({"nameOverride": release})));
        values.extend(self.values.authors.iter().chain(&next.inherited).cloned());
        values.push(self.values.operators.clone());
        let call = helm::Call {
            dir: self.renderer.charm.dir.clone(),
            release: release.clone(),
            namespace: self.app.owner.namespace.clone(),
            values,
            is_upgrade: next.is_upgrade,
            login: Some(Login::clone(&self.app.cluster.login)),
        };
        let run = async |call: helm::Call| {
            let output = tokio::task::spawn_blocking(move || call.run()).await;
            output.map_err(Problem::pending)?.map_err(problem_of)
        };
        let (first, second) = tokio::join!(run(call.clone()), run(call.clone()));
        Ok(Renders {
            first: first?,
            second: second?,
            values: call.values,
        })
    }

    /// Helm creates what is under `crds/` only if it is absent. So one that we did not create is left alone.
    async fn omit_definitions_of_others(&self, files: &mut helm::Output) -> Result<()> {
        if !files.keys().any(|path| is_under_crds(path)) {
            return Ok(());
        }
        let definitions = self.app.cluster.api_of(CRD, None);
        let omissions = files.iter_mut().filter(|(path, _)| is_under_crds(path)).map(async |(path, text)| {
            let mut objects = carry::objects_in(path, text)?;
            let mut has_changed = false;
            for object in objects.iter_mut().filter(|object| object["kind"] == CRD.1) {
                let live = definitions.get(object["metadata"]["name"].as_str().unwrap_or_default()).await?;
                if live.is_some_and(|live| !self.app.owner.has_marked(&live.metadata)) {
                    // Only its name is of any use now, to a patch.
                    *object = json!({"apiVersion": object["apiVersion"], "kind": CRD.1, "metadata": {"name": object["metadata"]["name"]}});
                    body::mark(object, "annotations", OMIT, "true");
                    has_changed = true;
                }
            }
            if has_changed {
                *text = carry::text_of(&objects);
            }
            Ok(())
        });
        concurrently(omissions).await.into_iter().collect()
    }
}

/// Helm's failure, which is the cluster's if it could not read that.
fn problem_of(error: anyhow::Error) -> Problem {
    const OUTAGES: [&str; 4] = [
        "cluster unreachable",
        "connection refused",
        "unable to handle the request",
        "could not get server version",
    ];
    let mut problem = Problem::in_charm(error);
    if OUTAGES.iter().any(|words| problem.message.contains(words)) {
        problem.cause = Cause::Unavailable;
    } else if problem.message.contains("is forbidden: User") {
        problem.cause = Cause::Forbidden;
    }
    problem
}

/// The hooks, in Helm's order. That is by weight, then by name, and then as objects are applied.
fn hooks_in(renderer: &Renderer, record: &Record) -> anyhow::Result<Vec<Value>> {
    let mut hooks = Vec::new();
    for (path, text) in record
        .files
        .iter()
        .filter(|(_, text)| text.contains(helm::HOOK))
    {
        hooks.extend(renderer.parse_all(&RenderedFile::of_chart(path, text))?);
    }
    hooks.retain(|hook| !hook.is_omitted() && !helm::hook_events(&hook.object).is_empty());
    hooks.sort_by_key(|hook| {
        let id = ObjectId::new((hook.group(), hook.kind()), None, hook.name());
        (helm::hook_weight(&hook.object), id.name.clone(), id.tier())
    });
    Ok(hooks.into_iter().map(|hook| hook.object).collect())
}
