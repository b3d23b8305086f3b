//! The ports of Juju's own Service.
//!
//! Each unit opens its ports, and Juju puts them on the Service. It knows no name or target other than
//! its own, and keeps every port that it did not name. So the leader adds those that have either, and
//! clears away what an earlier charm patched in, which would collide with Juju's.

use serde_json::{Value, json};

use super::{context::Event, hook::Hook, notes::Notes, snapshot::Snapshot, tools};
use crate::{
    charm,
    cluster::{Cluster, Live, Metadata, View, kinds::SERVICE},
    engine::{Owner, Problem, marks::PORTS_MANAGER, retry_races},
    render,
    render::{
        Renderer,
        ports::{Port, Ports, Route},
    },
    text,
};

const JUJUS_PREFIX: &str = "juju-";
const OUR_PREFIX: &str = "kubecharm-";
/// Juju's own stand-in, as a Service must have a port.
const PLACEHOLDER: u16 = 65535;
/// Juju drops its own placeholder while any unit has a port open, and keeps this one.
const OUR_PLACEHOLDER: &str = "kubecharm-placeholder";

/// Opens and closes this unit's ports. On the leader it also updates the Service, where Juju would not.
pub async fn converge(
    hook: &Hook,
    snapshot: &Snapshot,
    renderer: &Renderer<'_>,
) -> Result<(), Problem> {
    let context = &hook.context;
    let declared = &renderer.charm.spec.ports;
    // Ports outlast a refresh to a charm that has none.
    let were_due = snapshot.notes.are_ports_due;
    if declared.is_empty() && !were_due {
        return Ok(());
    }
    let set_due = |is_due| Notes::change(&context.charm_dir, |notes| notes.are_ports_due = is_due);

    let wanted = render::ports::wanted(renderer).map_err(Problem::in_charm)?;
    let has_changed = open(&wanted)?;
    let may_have_leftovers = were_due || (has_changed && context.event != Event::Install);
    if !snapshot.is_leader() {
        // It may come to lead before the Service has been seen to.
        set_due(may_have_leftovers && !declared.is_empty());
        return Ok(());
    }

    let is_mapped = |port: &charm::Port| matches!(port, charm::Port::Mapped { .. });
    if !may_have_leftovers && !declared.iter().any(is_mapped) {
        return Ok(());
    }
    set_due(may_have_leftovers);
    let mut predecessors = Vec::new();
    if !declared.is_empty() {
        predecessors = renderer.previous_managers().map_err(Problem::in_charm)?;
        // Python's client names no manager, and so goes by its own name.
        predecessors.extend(["python-httpx".into(), context.app.clone()]);
    }
    let engine = hook.engine().await?;
    update_service(engine.cluster(), engine.owner(), &wanted, &predecessors).await?;
    set_due(false);
    Ok(())
}

/// Makes this unit's open ports the unmapped ones of `wanted`. Returns whether any was opened or closed.
fn open(wanted: &Ports) -> Result<bool, Problem> {
    let opened: Vec<_> = tools::opened_ports()?
        .iter()
        .filter_map(|text| Port::parse(text))
        .collect();
    let is_wanted = |port: &Port| wanted.get(port).is_some_and(|route| route.is_plain(*port));
    let mut has_changed = false;
    for port in opened.iter().filter(|port| !is_wanted(port)) {
        tools::close_port(&port.to_string())?;
        tracing::info!("closed the port {port}");
        has_changed = true;
    }
    for port in wanted
        .keys()
        .filter(|port| is_wanted(port) && !opened.contains(port))
    {
        tools::open_port(&port.to_string())?;
        tracing::info!("opened the port {port}");
        has_changed = true;
    }
    Ok(has_changed)
}

/// Patches the ports of Juju's Service, which needs no trust. `predecessors` are earlier charms' field
/// managers.
async fn update_service(
    cluster: &Cluster,
    owner: &Owner,
    wanted: &Ports,
    predecessors: &[String],
) -> Result<(), Problem> {
    let api = cluster
        .api_of(SERVICE, Some(&owner.namespace))
        .view(View::Whole);
    let update = async || {
        let Some(service) = api.get(&owner.app).await? else {
            return Ok(());
        };
        let ports = ports_for(&service, wanted, predecessors);
        if service["spec"]["ports"] == ports {
            return Ok(());
        }
        let patch = json!({
            "metadata": {"resourceVersion": service.metadata.resource_version},
            "spec": {"ports": ports},
        });
        api.merge(&owner.app, &patch, PORTS_MANAGER).await?;
        tracing::info!("updated the ports of Service/{}", owner.app);
        Ok(())
    };
    let updated = retry_races(update).await;
    updated.map_err(|problem| problem.about(format!("Service/{}", owner.app)))
}

/// The Service's new `ports`. One that is wanted is renamed in place, so that it never stops answering.
fn ports_for(service: &Live, wanted: &Ports, predecessors: &[String]) -> Value {
    let has_own_port = wanted.iter().any(|(port, route)| !route.is_plain(*port));
    let mut missing = wanted.clone();
    let mut ports = Vec::new();
    for entry in service["spec"]["ports"].as_array().into_iter().flatten() {
        let name = entry["name"].as_str().unwrap_or_default();
        let port = Port::parse(&format!(
            "{}/{}",
            entry["port"],
            text::of_value(&entry["protocol"])
        ));
        match port.and_then(|port| missing.remove_entry(&port)) {
            Some((port, route)) => ports.push(describe(entry.clone(), port, route)),
            None if name == OUR_PLACEHOLDER && !wanted.is_empty() => {}
            // Juju drops it only for a port that a unit opens. It would stand first, where clients look.
            None if entry["port"] == PLACEHOLDER && name == "placeholder" && has_own_port => {}
            None if entry["port"] == PLACEHOLDER || name.starts_with(JUJUS_PREFIX) => {
                ports.push(entry.clone())
            }
            None if name.starts_with(OUR_PREFIX)
                || wanted
                    .values()
                    .any(|route| route.name.as_deref() == Some(name))
                || is_held_by(&service.metadata, entry, &[PORTS_MANAGER.into()])
                || is_held_by(&service.metadata, entry, predecessors) => {}
            None => ports.push(entry.clone()),
        }
    }
    for (port, route) in missing {
        if !route.is_plain(port) || ports.is_empty() {
            ports.push(describe(json!({}), port, route));
        }
    }
    // Kubernetes would refuse the Service once Juju had closed its last port.
    let is_jujus = |entry: &Value| text::of_value(&entry["name"]).starts_with(JUJUS_PREFIX);
    if wanted.is_empty() && ports.iter().all(is_jujus) {
        ports.push(json!({"name": OUR_PLACEHOLDER, "port": PLACEHOLDER}));
    }
    ports.into()
}

fn describe(mut entry: Value, port: Port, route: Route) -> Value {
    let prefix = if route.is_plain(port) {
        JUJUS_PREFIX
    } else {
        OUR_PREFIX
    };
    entry["name"] = route
        .name
        .unwrap_or(format!("{prefix}{}-{}", port.number, port.protocol))
        .into();
    entry["protocol"] = port.protocol.to_uppercase().into();
    entry["port"] = port.number.into();
    entry["targetPort"] = route.target.into();
    entry
}

fn is_held_by(service: &Metadata, port: &Value, managers: &[String]) -> bool {
    let member = format!(
        "k:{}",
        json!({"port": port["port"], "protocol": port["protocol"]})
    );
    service.managed_fields.iter().any(|entry| {
        managers.contains(&entry.manager) && !entry.fields()["f:spec"]["f:ports"][&member].is_null()
    })
}
