//! The CPU and memory limits of the containers in Juju's own pod.
//!
//! Juju has no setting for one container, so the leader applies them to Juju's StatefulSet. That replaces every pod.
//! The server respells quantities, so they are compared as numbers, or each new pod would replace itself again.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    charm::Expression,
    cluster::{ApplyOptions, Cluster, View, kinds::STATEFUL_SET},
    engine::{Cause, Owner, Problem, marks::LIMITS_MANAGER},
    json,
    render::{Renderer, quantity},
    text,
};

/// Each resource, with the least limit that can be meant and the request that goes with a limit. Without a request,
/// a pod would ask for its whole limit, and one that no node has room for runs no hook that could lower it.
const RESOURCES: [(&str, &str, &str); 2] = [("cpu", "1m", "250m"), ("memory", "16Mi", "200Mi")];

/// The limits of each container that has any to declare, as `{NAME: {cpu, memory}}`. Null if there is none.
pub fn wanted(renderer: &Renderer) -> Result<Value, Problem> {
    let mut wanted = Value::Null;
    for (name, workload) in renderer.charm.spec.workloads() {
        let Some(limits) = &workload.limits else {
            continue;
        };
        for ((resource, least, _), expression) in
            RESOURCES.into_iter().zip([&limits.cpu, &limits.memory])
        {
            let limit = evaluate(renderer, expression.as_ref(), least);
            let limit = limit.with_context(|| format!("the {resource} limit of Container/{name}"));
            wanted[name][resource] = limit.map_err(Problem::in_charm)?;
        }
    }
    Ok(wanted)
}

fn evaluate(renderer: &Renderer, expression: Option<&Expression>, least: &str) -> Result<Value> {
    let Some(expression) = expression else {
        return Ok(Value::Null);
    };
    let limit = renderer.optional_value_in(renderer.scope(), expression)?;
    if limit.is_null() || limit == "" {
        return Ok(Value::Null);
    }
    ensure!(
        quantity::parse(&limit)? >= quantity::parse(&least.into())?,
        "{limit} is less than {least}"
    );
    Ok(text::of_value(&limit).into())
}

/// Gives Juju's StatefulSet the `wanted` limits, and takes away those of ours that are no longer wanted.
pub async fn converge(cluster: &Cluster, owner: &Owner, wanted: &Value) -> Result<(), Problem> {
    let api = cluster
        .api_of(STATEFUL_SET, Some(&owner.namespace))
        .view(View::Whole);
    let live = match api.get(&owner.app).await.map_err(Problem::from) {
        // An application that was never trusted has set none.
        Err(problem) if problem.cause == Cause::Forbidden && json::strings(wanted).is_empty() => {
            return Ok(());
        }
        live => live?,
    };
    let Some(live) = live else {
        return Ok(());
    };
    let ours = live
        .metadata
        .managed_fields
        .iter()
        .find(|entry| entry.manager == LIMITS_MANAGER);
    let held = ours.map(|entry| entry.fields()).unwrap_or_default();
    let held = &held["f:spec"]["f:template"]["f:spec"]["f:containers"];
    let mut containers = Vec::new();
    let mut is_current = true;
    for container in live["spec"]["template"]["spec"]["containers"]
        .as_array()
        .into_iter()
        .flatten()
    {
        let name = container["name"].as_str().unwrap_or_default();
        let held = &held[format!("k:{}", json!({"name": name}))]["f:resources"];
        let mut resources = Value::Null;
        for (resource, _, request) in RESOURCES {
            let limit = &wanted[name][resource];
            let is_ours = |field: &str| !held[field][format!("f:{resource}")].is_null();
            let has = |field: &str| amount(&container["resources"][field][resource]);
            if limit.is_null() {
                is_current &= !is_ours("f:limits");
                continue;
            }
            is_current &= has("limits") == amount(limit);
            resources["limits"][resource] = limit.clone();
            // One that Juju's constraints set stays, if it fits.
            if is_ours("f:requests")
                || has("requests").is_none_or(|request| Some(request) > amount(limit))
            {
                let request = Value::from(request);
                resources["requests"][resource] = if amount(limit) < amount(&request) {
                    limit.clone()
                } else {
                    request
                };
            }
        }
        if !resources.is_null() {
            containers.push(json!({"name": name, "resources": resources}));
        }
    }
    if is_current {
        return Ok(());
    }
    let mut body =
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": owner.app}});
    if !containers.is_empty() {
        body["spec"] = json!({"template": {"spec": {"containers": containers}}});
    }
    api.apply(&owner.app, &body, ApplyOptions::by(LIMITS_MANAGER).forced())
        .await?;
    tracing::info!("changed the limits in Juju's StatefulSet, which replaces the pods");
    Ok(())
}

/// A quantity in thousandths, to which the server rounds up.
fn amount(quantity: &Value) -> Option<u128> {
    Some((quantity::parse(quantity).ok()? * 1000.0 - 1e-6).ceil() as u128)
}
