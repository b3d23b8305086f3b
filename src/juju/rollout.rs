//! Keeping followers behind their leader.
//!
//! The leader may hold a container back, as an earlier step is unhealthy or a command fails. So it tells the others,
//! on the peer relation, under which options it last brought each container in line, and they go no further.

use super::{
    context::Context,
    tools::{self, ToolError, unless_gone},
};
use crate::{
    charm::{OWN_PEERS, RunOn, Spec},
    interfaces::Bag,
};

/// The containers that run on every unit, and that objects or commands can hold back.
pub fn led_containers(spec: &Spec) -> Vec<&String> {
    let mut names = Vec::new();
    let mut follows_objects = false;
    for step in &spec.steps {
        follows_objects |= step.gives_objects();
        for (name, workload) in &step.containers {
            if workload.run_on == RunOn::All && (follows_objects || workload.commands.is_some()) {
                names.push(name);
            }
        }
    }
    names
}

/// Tells the followers that the containers `given` have what the options of this `version` declare.
pub fn announce(
    context: &Context,
    spec: &Spec,
    version: &str,
    given: &[String],
) -> Result<(), ToolError> {
    let mut names = led_containers(spec);
    names.retain(|name| given.contains(name));
    if names.is_empty() {
        return Ok(());
    }
    let Some((id, bag)) = read(context)? else {
        return Ok(());
    };
    let mut news: Bag = names
        .iter()
        .map(|name| (key(name), version.into()))
        .collect();
    news.retain(|key, version| bag.get(key) != Some(version));
    if !news.is_empty() {
        unless_gone(tools::relation_set(&id, &context.app, &news))?;
    }
    Ok(())
}

/// The containers that the leader last brought in line under other options than those of this `version`.
pub fn held_back(context: &Context, spec: &Spec, version: &str) -> Result<Vec<String>, ToolError> {
    let names = led_containers(spec);
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let (_, bag) = read(context)?.unwrap_or_default();
    let is_behind = |name: &&String| {
        bag.get(&key(name))
            .is_some_and(|reached| reached != version)
    };
    Ok(names.into_iter().filter(is_behind).cloned().collect())
}

/// The id of the peer relation, and the application's bag on it.
fn read(context: &Context) -> Result<Option<(String, Bag)>, ToolError> {
    let Some(id) = tools::relation_ids(OWN_PEERS)?.pop() else {
        return Ok(None);
    };
    Ok(unless_gone(tools::relation_get(&id, &context.app))?.map(|bag| (id, bag)))
}

fn key(container: &str) -> String {
    format!("container-{container}")
}
