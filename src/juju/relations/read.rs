//! The other side's data, as templates see it.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Relations, pyyaml, unless_vanished};
use crate::{
    charm::{Charm, Endpoint, Required},
    engine::Problem,
    juju::{
        context::Unit,
        tools::{self, Bag},
    },
    yaml,
};

/// The keys of the serialized-data-interface format.
pub const VERSIONS: &str = "_supported_versions";
pub const DATA: &str = "data";
/// What Juju itself puts in every unit's bag.
pub const JUJUS_KEYS: [&str; 3] = ["egress-subnets", "ingress-address", "private-address"];

type Data = Map<String, Value>;

#[derive(Serialize)]
struct Remote {
    id: String,
    app: String,
    data: Data,
    /// Each unit's data, by the unit's name.
    units: Map<String, Value>,
    /// Whether the other side has sent what the charm requires, or else anything at all.
    ready: bool,
}

impl Relations {
    /// The value of `relations` in templates, and the reason not to render, if there is one.
    pub fn read(&self, charm: &Charm, unit: &Unit) -> Result<(Data, Option<Problem>)> {
        let unseen = self
            .unseen
            .iter()
            .map(|name| Problem::pending(format!("the relation `{name}` is being set up")));
        let (mut all, mut problems) = (Data::new(), unseen.collect::<Vec<_>>());
        for (name, endpoint) in charm
            .spec
            .relations
            .iter()
            .filter(|(_, endpoint)| endpoint.is_read())
        {
            let (mut remotes, earlier) = (Vec::new(), problems.len());
            for id in self.ids.get(name).into_iter().flatten() {
                let Some(raw) = unless_vanished(Raw::fetch(id))? else {
                    continue;
                };
                match raw.decode(id, endpoint) {
                    Ok(remote) => remotes.push(remote),
                    Err(error) => problems.push(Problem::blocked(format!(
                        "relation `{name}` with {}: {error:#}",
                        raw.app
                    ))),
                }
            }
            if endpoint.is_required()
                && problems.len() == earlier
                && self.unseen.as_ref() != Some(name)
            {
                problems.extend(unmet(name, endpoint, &remotes, &unit.app));
            }
            // So that `relations.NAME[0]` of a required endpoint always has its data.
            remotes.sort_by_key(|remote| !remote.ready);
            all.insert(name.clone(), json!(remotes));
        }
        Ok((all, Problem::worst(&problems)))
    }
}

fn unmet(name: &str, endpoint: &Endpoint, remotes: &[Remote], app: &str) -> Option<Problem> {
    let Some(first) = remotes.first() else {
        return Some(Problem::blocked(format!(
            "the relation `{name}` is missing; run `juju integrate {app}:{name} <application>`"
        )));
    };
    let wanted = match &endpoint.required {
        Required::Keys(keys) if !keys.is_empty() => keys.join(", "),
        _ => "its data".to_owned(),
    };
    let problem = Problem::pending(format!(
        "{} has not sent {wanted} on the relation `{name}` yet",
        first.app
    ));
    remotes
        .iter()
        .all(|remote| !remote.ready)
        .then_some(problem)
}

struct Raw {
    app: String,
    bag: Bag,
    units: Vec<(String, Bag)>,
}

impl Raw {
    fn fetch(id: &str) -> Result<Self> {
        let app = tools::relation_app(id)?;
        // Juju names no application once the other side is gone.
        ensure!(!app.is_empty(), "the application of {id} is not found");
        let mut units = Vec::new();
        for unit in tools::relation_units(id)? {
            units.extend(unless_vanished(tools::relation_get(id, &unit))?.map(|bag| (unit, bag)));
        }
        Ok(Self {
            bag: tools::relation_get(id, &app)?,
            app,
            units,
        })
    }

    fn decode(&self, id: &str, endpoint: &Endpoint) -> Result<Remote> {
        if let (Some(ours), Some(theirs)) = (&endpoint.serialized, self.bag.get(VERSIONS)) {
            let theirs: Vec<Value> = yaml::from_str(theirs)
                .ok()
                .with_context(|| format!("{VERSIONS} is not a list"))?;
            let is_spoken = |version: &Value| {
                ours.iter()
                    .any(|name| version == name || format!("v{version}") == *name)
            };
            ensure!(
                theirs.iter().any(is_spoken),
                "it speaks none of the versions {}",
                ours.join(", ")
            );
        }
        let decode = |bag: &Bag| match (&endpoint.serialized, bag.get(DATA)) {
            (None, _) => Ok(bag
                .iter()
                .map(|(key, value)| (key.clone(), value.as_str().into()))
                .collect()),
            // Not the parser's message, which could quote a password.
            (Some(_), Some(text)) if self.bag.contains_key(VERSIONS) => pyyaml::load(text)
                .ok()
                .context("its data is not a YAML map"),
            (Some(_), _) => Ok(Data::new()),
        };
        let data = decode(&self.bag)?;
        let units = self
            .units
            .iter()
            .map(|(name, bag)| Ok((name.clone(), decode(bag)?)))
            .collect::<Result<Vec<_>>>()?;
        let mut bags = std::iter::once(&data).chain(units.iter().map(|(_, data)| data));
        let ready = match &endpoint.required {
            Required::Keys(keys) if !keys.is_empty() => {
                bags.any(|bag| keys.iter().all(|key| bag.contains_key(key)))
            }
            _ => bags
                .flat_map(Data::keys)
                .any(|key| !JUJUS_KEYS.contains(&key.as_str())),
        };
        let units = units
            .into_iter()
            .map(|(name, data)| (name, data.into()))
            .collect();
        Ok(Remote {
            id: id.to_owned(),
            app: self.app.clone(),
            data,
            units,
            ready,
        })
    }
}
