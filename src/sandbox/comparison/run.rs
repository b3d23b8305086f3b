//! One scenario, played with the old charm and with ours, each on a control plane of its own.

use std::{path::Path, time::Instant};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::{
    charm::{Charm, OWN_PEERS},
    pack::{PeerEndpoint, pack_for_this_machine},
    sandbox::{
        ControlPlane, Model, Player, Settings,
        juju::{Archive, Outcome, Refresh},
        scenario::Side,
    },
};

/// What is to be compared.
pub struct Comparison<'a> {
    /// Our charm's folder.
    pub ours: &'a Path,
    /// The old charm's archive or folder.
    pub old: &'a Path,
    pub scenario: &'a str,
    pub settings: Settings,
    pub app: String,
    pub config: Map<String, Value>,
    pub resources: Map<String, Value>,
}

/// What both charms did.
pub(super) struct Run {
    /// For each point of comparison: the number of the step before it, and both outcomes.
    pub points: Vec<(usize, Outcome, Outcome)>,
    /// The old charm's application after a refresh to ours, or why Juju refuses that.
    pub refreshed: Result<Outcome>,
    /// Each service that the refresh started, as often as it did.
    pub started: Vec<String>,
    /// The workloads whose pods it replaced.
    pub rolled: Vec<String>,
    /// The options and actions that only the old charm has.
    pub dropped: Vec<String>,
}

impl Comparison<'_> {
    /// Plays the scenario with both charms, and then the refresh. `print` gets the transcript of ours.
    pub(super) async fn run(&self, print: fn(&str)) -> Result<Run> {
        let (mut old, mut ours) =
            tokio::try_join!(self.player(self.old, |_| {}), self.player(self.ours, print))?;
        let (olds, news) = tokio::try_join!(
            async {
                old.play_for_comparison(self.scenario, Side::Old)
                    .await
                    .context("the old charm")
            },
            ours.play_for_comparison(self.scenario, Side::Ours),
        )?;
        let points: Vec<_> = olds
            .into_iter()
            .zip(news)
            .map(|((step, old), (_, new))| (step, old, new))
            .collect();
        let (_, before, _) = points
            .last()
            .with_context(|| format!("the scenario never has a unit of {}", self.app))?;

        let model = old.model();
        let deployed = model.charm_of(&self.app)?;
        let archive = model.dir().join("ours.charm");
        // Juju 4 refuses a refresh that adds an endpoint.
        let is_refused = model.juju_version().is_4() && deployed.endpoint(OWN_PEERS).is_none();
        let peers = if is_refused {
            PeerEndpoint::LeftOut
        } else {
            PeerEndpoint::Added
        };
        let charm = Charm::load(self.ours)?;
        pack_for_this_machine(&charm, model.control_plane().executable(), peers, &archive)?;
        let start = Instant::now();
        let refresh = Refresh {
            base: Some(charm.spec.base.clone()),
            ..Refresh::default()
        };
        let refreshed = async {
            model.refresh(&self.app, &archive, &refresh).await?;
            old.outcome().await
        };
        let refreshed = refreshed.await;
        let mut rolled = Vec::new();
        for (name, after) in refreshed.iter().flat_map(|after| &after.subjects) {
            let template = before
                .subjects
                .get(name)
                .and_then(|old| old.pointer("/spec/template"));
            if template.is_some() && template != after.pointer("/spec/template") {
                rolled.push(name.clone());
            }
        }
        Ok(Run {
            points,
            refreshed,
            rolled,
            started: model.starts_since(&self.app, model.main_unit(&self.app)?, start)?,
            dropped: deployed.dropped_by(&Archive::open(&archive)?),
        })
    }

    async fn player(&self, charm: &Path, print: fn(&str)) -> Result<Player> {
        let mut settings = self.settings.clone();
        settings.compared = Some(self.ours.into());
        settings.pod_paths = true;
        // The old charm needs the user's own Python, whose sets must not change their order between runs.
        settings
            .env
            .entry("PATH".into())
            .or_insert(std::env::var("PATH").unwrap_or_default());
        settings.env.insert("PYTHONHASHSEED".into(), "0".into());
        let control_plane =
            ControlPlane::start(&std::env::current_exe()?, settings.webhook_admission).await?;
        let model = Model::new(control_plane, settings).await?;
        Ok(Player::new(model, self.ours, Some(self.app.clone()), print)
            .with_charm(charm)
            .with_config(self.config.clone())
            .with_resources(self.resources.clone()))
    }
}
