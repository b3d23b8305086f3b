//! Answers a running hook's tools.
//!
//! Each tool is this executable under another name. Its `client` sends the arguments over a socket, and
//! the model parses and answers them, one call at a time, with Juju's own errors and exit codes.

mod action;
mod arguments;
mod client;
mod pod;
mod relation;
mod secret;
mod unit;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::PathBuf,
    time::Instant,
};

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
};

pub use self::{
    arguments::TOOLS,
    client::{SOCKET_VARIABLE, call_tool},
};
use self::{
    arguments::{Arguments, Usage},
    client::{Call, Reply},
};
use super::{
    LogLine, Status, ToolCall,
    record::Bag,
    secret::Secret,
    state::{Event, State, Task},
};
use crate::{charm::OWN_PEERS, sandbox::shared::Shared};

/// What one hook has said so far, and the changes that wait for its success.
#[derive(Default)]
pub(super) struct HookContext {
    app: String,
    unit: u32,
    event: Event,
    stored: Bag,
    ports: BTreeSet<String>,
    pub model_uuid: String,
    pub resources_dir: PathBuf,
    /// What `relation-set` has written, by relation id and by the bag's owner.
    relation_writes: BTreeMap<(usize, String), Bag>,
    /// The secrets that the hook has made or changed, by URI.
    secret_writes: BTreeMap<String, Secret>,
    pub calls: Vec<ToolCall>,
    pub log: Vec<LogLine>,
    pub statuses: Vec<Status>,
    pub results: Map<String, Value>,
    pub failure: Option<String>,
}

impl HookContext {
    /// Begins a hook's context, and brings the unit's view of its relations and storage up to the event.
    pub fn open(state: &mut State, app: &str, unit: u32, event: &Event) -> Result<Self> {
        let related: Vec<_> = state.live_relations(app).map(|(id, _)| id).collect();
        let agent = state.app(app)?.unit(unit)?;
        // The first of these hooks sees every relation, though none of their units.
        if event.name.ends_with("-relation-created") {
            for id in related {
                agent.scope.entry(id).or_default();
            }
        }
        agent.observe(event);
        Ok(Self {
            app: app.into(),
            unit,
            event: event.clone(),
            stored: agent.stored.clone(),
            ports: agent.ports.clone(),
            ..Self::default()
        })
    }

    /// Answers one call at a time, as Juju does, for as long as the socket works.
    pub async fn serve(&mut self, socket: &UnixListener, state: &Shared<State>) -> io::Error {
        loop {
            match socket.accept().await {
                // A tool that was killed in mid-call harms nobody.
                Ok((stream, _)) => drop(self.answer(stream, state).await),
                Err(error) => return error,
            }
        }
    }

    /// Makes a successful hook's changes take effect. Returns whether the unit's ports have changed.
    pub fn commit(&self, state: &mut State) -> Result<bool> {
        self.commit_secrets(state);
        let unit = state.app(&self.app)?.unit(self.unit)?;
        unit.stored.clone_from(&self.stored);
        let has_new_ports = std::mem::replace(&mut unit.ports, self.ports.clone()) != self.ports;
        for ((id, owner), changes) in &self.relation_writes {
            let relation = &mut state.relations[*id];
            if relation.write(owner, changes) && relation.is_peer() {
                let changed =
                    relation.event(*id, "changed", Some(owner).filter(|o| **o != self.app));
                for (number, peer) in &mut state.app(&self.app)?.units {
                    // The leader hears of its own write to the application's bag.
                    let is_told = *number != self.unit || *owner == self.app;
                    if is_told && !peer.dying {
                        peer.queue.push_back(Task::Run(changed.clone()));
                    }
                }
            }
        }
        Ok(has_new_ports)
    }

    /// The keys that `relation-set` is about to change, by endpoint. An empty value deletes its key.
    pub fn publications(&self, state: &State) -> Vec<(String, Bag)> {
        let mut publications = Vec::new();
        for ((id, owner), changes) in &self.relation_writes {
            let relation = &state.relations[*id];
            let known = |key: &str| relation.bags.get(owner).and_then(|bag| bag.get(key));
            let mut changes = changes.clone();
            changes.retain(|key, value| known(key.as_str()).map_or("", String::as_str) != value);
            if !changes.is_empty() && relation.endpoint != OWN_PEERS {
                publications.push((relation.endpoint.clone(), changes));
            }
        }
        publications
    }

    async fn answer(&mut self, mut stream: UnixStream, state: &Shared<State>) -> Result<()> {
        let mut request = Vec::new();
        stream.read_to_end(&mut request).await?;
        let call: Call = serde_json::from_slice(&request)?;
        let at = Instant::now();
        let outcome = Arguments::parse(&call).and_then(|args| {
            args.format(&state.with(|state| {
                for fault in &mut state.tool_faults {
                    fault.strike(&call.tool, &call.args)?;
                }
                self.perform(&call.tool, &args, state)
            })?)
        });
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        self.calls.push(ToolCall {
            tool: call.tool,
            args: call.args,
            at,
            error,
        });
        let reply = outcome
            .map(Reply::Output)
            .unwrap_or_else(|error| Reply::Failure {
                message: format!("{error:#}"),
                code: if error.is::<Usage>() { 2 } else { 1 },
            });
        Ok(stream.write_all(&serde_json::to_vec(&reply)?).await?)
    }

    fn perform(&mut self, tool: &str, args: &Arguments, state: &mut State) -> Result<Value> {
        let silent = |outcome: Result<()>| outcome.map(|()| Value::Null);
        match tool {
            "action-fail" => silent(self.action_fail(args)),
            "action-get" => self.action_get(args),
            "action-log" => silent(self.action_log(args)),
            "action-set" => silent(self.action_set(args)),
            "application-version-set" => silent(self.application_version_set(args, state)),
            "close-port" => silent(self.set_port(args, false)),
            "config-get" => self.config_get(args, state),
            "goal-state" => self.goal_state(state),
            "is-leader" => self.is_leader(state).map(Value::Bool),
            "juju-log" => silent(self.juju_log(args)),
            "network-get" => self.network_get(args, state),
            "open-port" => silent(self.set_port(args, true)),
            "opened-ports" => Ok(json!(self.ports)),
            "relation-get" => self.relation_get(args, state),
            "relation-ids" => self.relation_ids(args, state),
            "relation-list" => self.relation_list(args, state),
            "relation-model-get" => Ok(json!({"uuid": self.model_uuid})),
            "relation-set" => silent(self.relation_set(args, state)),
            "resource-get" => self.resource_get(args, state),
            "secret-add" => self.secret_add(args, state),
            "secret-get" => self.secret_get(args, state),
            "secret-grant" => silent(self.secret_grant(args, state)),
            "secret-ids" => self.secret_ids(state),
            "secret-info-get" => self.secret_info_get(args, state),
            "secret-remove" => silent(self.secret_remove(args, state)),
            "secret-revoke" => silent(self.secret_revoke(args, state)),
            "secret-set" => silent(self.secret_set(args, state)),
            "state-delete" => silent(self.state_delete(args)),
            "state-get" => Ok(pick(
                serde_json::to_value(&self.stored)?,
                args.words.first(),
            )),
            "state-set" => silent(self.state_set(args)),
            "status-get" => self.status_get(args, state),
            "status-set" => silent(self.status_set(args, state)),
            "storage-get" => self.storage_get(args, state),
            "storage-list" => self.storage_list(args, state),
            "unit-get" => Ok(address(self.unit).into()),
            _ => bail!("unknown command {tool:?}"),
        }
    }

    fn unit_name(&self) -> String {
        format!("{}/{}", self.app, self.unit)
    }

    fn is_leader(&self, state: &mut State) -> Result<bool> {
        Ok(state.app(&self.app)?.leader == Some(self.unit))
    }
}

/// The address of a unit's pod.
pub(super) fn address(unit: u32) -> String {
    std::net::Ipv4Addr::from_bits(0x7f42_0001 + unit).to_string()
}

/// One key of a map, or for `-` and no key the whole of it.
fn pick(map: Value, key: Option<&&str>) -> Value {
    match key {
        None | Some(&"-") => map,
        Some(key) => map[key].clone(),
    }
}
