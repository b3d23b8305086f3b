//! The other side's data, as templates see it.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, HashMap},
};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Relations, request::Request};
use crate::{
    charm::{Charm, Config, Endpoint},
    engine::Problem,
    interfaces::{Bags, Data, Remote},
    juju::{
        context::Context,
        tools::{self, ToolError, unless_gone},
    },
    redact,
    render::arguments_for_reading,
    state_file::StateFile,
};

pub struct Remotes {
    by_endpoint: IndexMap<String, Vec<Remote>>,
    /// The reason not to render, if there is one.
    pub lack: Option<Problem>,
    /// The problem of an optional relation with bad data, or of a refused renewal. Neither is such a reason.
    pub bad_data: Option<Problem>,
    /// Whether a relation is left out, as it could not be understood.
    pub has_gaps: bool,
}

impl Remotes {
    /// The value of `relations` in templates.
    pub fn to_json(&self) -> Data {
        self.by_endpoint
            .iter()
            .map(|(name, remotes)| (name.clone(), json!(remotes)))
            .collect()
    }

    /// Those of `ids` on which some unit has yet to join this one. `may_guess` that one will if there is none at all.
    pub fn unjoined_among(&self, ids: &[String], may_guess: bool) -> Vec<String> {
        let goal = LazyCell::new(|| tools::goal_state().ok());
        let mut unjoined = Vec::new();
        for (endpoint, remotes) in &self.by_endpoint {
            for remote in remotes.iter().filter(|remote| ids.contains(&remote.id)) {
                // Of a unit in another model, `goal-state` says nothing.
                let is_unjoined = (may_guess && remote.units.is_empty())
                    || goal.as_ref().is_some_and(|goal| {
                        goal.units_of(endpoint, &remote.app) > remote.units.len()
                    });
                if is_unjoined {
                    unjoined.push(remote.id.clone());
                }
            }
        }
        unjoined
    }
}

/// Fetches and decodes the other sides' data, at up to three hook tools for each relation and one for each unit.
/// It takes out of `relations` those that have ended, and notes those that could not be read.
pub fn read(
    relations: &mut Relations,
    charm: &Charm,
    context: &Context,
    config: &Config,
) -> Remotes {
    let mut by_endpoint = IndexMap::new();
    let mut problems = Vec::new();
    // The endpoints of which it is not known what they have.
    let mut unclear: Vec<_> = relations.unseen.iter().cloned().collect();
    if let Some(name) = &relations.unseen {
        problems.push(Problem::pending(format!(
            "the relation `{name}` is being set up"
        )));
    }
    let mut fetched = fetch_all(relations, charm);
    let needed = charm.spec.needed_endpoints();
    let (mut bad_data, mut refused) = (None, None);
    // Leaving out what a relation gave so far could restart a service without its database, or prune objects.
    let (mut state_file, last_good): (_, BTreeMap<String, Bags>) =
        StateFile::open(&context.charm_dir, "relations");
    let mut good = BTreeMap::new();
    for (name, endpoint) in &charm.spec.relations {
        if !endpoint.is_read() {
            continue;
        }
        let mut remotes = Vec::new();
        let args =
            LazyCell::new(|| arguments_for_reading(charm, || context.inputs(config.clone()), name));
        for id in relations.ids.get(name).into_iter().flatten() {
            let is_optional = !needed.iter().flatten().any(|needed| needed == name);
            let understand = |bags: &Bags| {
                let about = format!("relation `{name}` with {}", bags.app);
                let remote = understand(context, name, endpoint, bags.clone(), &args)
                    .map_err(|why| why.about(about))?;
                Ok((remote, bags.clone()))
            };
            let mut understood = match fetched.remove(id) {
                Some(Ok(bags)) => understand(&bags),
                Some(Err(error)) => Err(Problem::from(error).about(format!("relation `{name}`"))),
                None => continue,
            };
            match &understood {
                Err(problem) if is_optional && problem.needs_a_person() => {
                    bad_data = bad_data.or(Some(problem.clone()));
                    understood = last_good.get(id).map_or(understood, understand);
                }
                Err(problem) => problems.push(problem.clone()),
                Ok(_) => {}
            }
            if let Ok((remote, bags)) = understood {
                // It leaves the relation readable, as asking for something else is the way out.
                match refusal_in(name, endpoint, &remote) {
                    Some(refusal) if is_optional || remote.ready => {
                        refused = refused.or(Some(refusal))
                    }
                    refusal => problems.extend(refusal),
                }
                remotes.push(remote);
                good.extend(is_optional.then(|| (id.clone(), bags)));
            } else {
                relations.unread.push(id.clone());
                unclear.push(name.clone());
                good.extend(last_good.get(id).map(|bags| (id.clone(), bags.clone())));
            }
        }
        // So that `relations.NAME[0]` of a required endpoint always has its data.
        remotes.sort_by_key(|remote| !remote.ready);
        by_endpoint.insert(name.clone(), remotes);
    }
    if let Err(error) = state_file.save(&good) {
        tracing::warn!("{error:#}");
    }
    for names in needed {
        if !unclear.iter().any(|name| names.contains(&name.as_str())) {
            problems.extend(unmet(&names, charm, &by_endpoint, &context.app));
        }
    }
    Remotes {
        by_endpoint,
        lack: Problem::worst(&problems),
        bad_data: bad_data.or(refused),
        has_gaps: !unclear.is_empty(),
    }
}

/// The bags of each relation that templates see, by its id. One that has ended leaves `relations`.
fn fetch_all(relations: &mut Relations, charm: &Charm) -> HashMap<String, Result<Bags, ToolError>> {
    let ids = relations.read_by(charm, true);
    let fetched = tools::each(&ids, |id| fetch(id));
    let by_id: HashMap<_, _> = ids.into_iter().zip(fetched).collect();
    for ids in relations.ids.values_mut() {
        ids.retain(|id| !matches!(by_id.get(id), Some(Err(ToolError::Gone(_)))));
    }
    by_id
}

fn fetch(id: &str) -> Result<Bags, ToolError> {
    let app = tools::relation_app(id)?;
    let mut of_units = IndexMap::new();
    for unit in tools::relation_units(id)? {
        if let Some(bag) = unless_gone(tools::relation_get(id, &unit))? {
            of_units.insert(unit, bag);
        }
    }
    Ok(Bags {
        id: id.to_owned(),
        of_app: tools::relation_get(id, &app)?,
        app,
        of_units,
        of_secrets: Data::new(),
    })
}

fn understand(
    context: &Context,
    name: &str,
    endpoint: &Endpoint,
    mut bags: Bags,
    args: &Value,
) -> Result<Remote, Problem> {
    let mut request = Value::Null;
    if let Some(interface) = &endpoint.interface {
        for key in &interface.secrets {
            let Some(uri) = bags.of_app.get(key) else {
                continue;
            };
            if !uri.starts_with("secret:") {
                return Err(Problem::blocked(format!("`{key}` does not name a secret")));
            }
            let content = match tools::secret_get(uri) {
                Err(error) if error.may_lack_a_grant() => {
                    return Err(Problem::pending(format!(
                        "the secret under `{key}` is missing or not granted"
                    )));
                }
                content => content?,
            };
            // What `gives` calls plain, such as a user's name, stays readable.
            for (key, value) in &content {
                if interface
                    .gives
                    .get(key)
                    .is_none_or(|field| field.is_secret())
                {
                    redact::learn(value.as_str().unwrap_or_default());
                }
            }
            bags.of_secrets.extend(content);
        }
        if interface.requests_certificate {
            request = json!(Request::load(context, name, &bags.id)?.unwrap_or_default());
        }
    }
    Remote::read(endpoint, &bags, &request, args).map_err(Problem::in_charm)
}

/// The other side's reason for not serving our request, if its interface gives one.
fn refusal_in(name: &str, endpoint: &Endpoint, remote: &Remote) -> Option<Problem> {
    let reason = remote
        .data
        .get("refusal")
        .filter(|_| endpoint.interface.is_some())?
        .as_str()?;
    Some(Problem::blocked(format!(
        "{} refuses the request on the relation `{name}`: {reason}",
        remote.app
    )))
}

/// The problem, unless exactly one of the endpoints `names` is related and has a relation that is ready.
fn unmet(
    names: &[&str],
    charm: &Charm,
    by_endpoint: &IndexMap<String, Vec<Remote>>,
    our_app: &str,
) -> Option<Problem> {
    let mut related = names.to_vec();
    related.retain(|name| !by_endpoint[*name].is_empty());
    let name = match related[..] {
        [name] => name,
        [] => {
            return Some(Problem::blocked(format!(
                "the relation `{}` is missing; run `juju integrate {our_app}:{} <application>`",
                names.join("` or `"),
                names[0]
            )));
        }
        _ => {
            return Some(Problem::blocked(format!(
                "the relations `{}` exclude each other; remove all but one",
                related.join("` and `")
            )));
        }
    };
    let first = &by_endpoint[name][0];
    if first.ready {
        return None;
    }
    let endpoint = &charm.spec.relations[name];
    let mut keys: Vec<_> = endpoint.required_keys().map(String::as_str).collect();
    if endpoint.interface.is_some() {
        keys.retain(|key| !first.data.contains_key(*key));
    }
    let wanted = if keys.is_empty() {
        "its data".to_owned()
    } else {
        keys.join(", ")
    };
    Some(Problem::pending(format!(
        "{} has not sent {wanted} on the relation `{name}` yet",
        first.app
    )))
}
