//! The steps that a scenario can hold.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::expectation::Expectation;
use crate::redact;
use crate::{
    sandbox::{
        Fault, ObjectRef, RemoteData,
        juju::{Bag, Integration, Quirks, ToolFault},
        node::NodeSettings,
        pebble::PebbleSettings,
    },
    yaml,
};

pub(super) struct Step {
    /// By default the first application that was deployed.
    pub app: Option<String>,
    /// The only Juju under which it is played.
    pub juju: Option<Only>,
    pub operation: Operation,
    /// As it was written, on one line.
    pub title: String,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case", expecting = "3, 4, `simulated` or `real`")]
pub(super) enum Only {
    Simulated,
    Real,
    #[serde(untagged)]
    Major(u32),
}

impl Only {
    /// Whether a step with this restriction is played under the given Juju.
    pub fn admits(self, major: u32, is_real: bool) -> bool {
        match self {
            Self::Simulated => !is_real,
            Self::Real => is_real,
            Self::Major(only) => only == major,
        }
    }
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "kebab-case",
    rename_all_fields = "kebab-case"
)]
pub(super) enum Operation {
    Deploy {
        charm: Option<PathBuf>,
        #[serde(default)]
        config: Map<String, Value>,
        #[serde(default)]
        trust: bool,
        units: Option<u32>,
        #[serde(default)]
        resources: Map<String, Value>,
    },
    Config(Map<String, Value>),
    Trust(bool),
    Refresh {
        charm: Option<PathBuf>,
        #[serde(default)]
        config: Map<String, Value>,
        base: Option<String>,
        #[serde(default)]
        resources: Map<String, Value>,
    },
    AttachResource(Map<String, Value>),
    RestartContainer {
        name: Option<String>,
        unit: Option<u32>,
    },
    Pebble(PebbleSettings),
    Scale(u32),
    Elect(u32),
    ReplacePod {
        unit: Option<u32>,
        #[serde(default)]
        crash: bool,
    },
    UpdateStatus {},
    Remove {
        #[serde(default)]
        force: bool,
    },
    DestroyModel {},
    RestartController {},
    Model(Quirks),
    Resolve {
        retry: Option<bool>,
    },
    Hook(NamedHook),
    Race(Vec<NamedHook>),
    Integrate(Integration),
    RemoteData(RemoteData),
    RemoveRelation {
        endpoint: String,
        remote: Option<String>,
        #[serde(default)]
        force: bool,
    },
    Secret {
        name: String,
        #[serde(default)]
        content: Bag,
        grant: Option<bool>,
    },
    Action {
        name: String,
        unit: Option<u32>,
        #[serde(default)]
        params: Map<String, Value>,
    },

    Operate {
        deployment: Option<String>,
    },
    Apply(Apply),
    Patch(Box<Patch>),
    Delete(ObjectRef),
    Node(NodeSettings),
    Fault(Fault),
    ToolFault(ToolFault),
    ClearFaults {},
    ApiServer(Switch),
    Sleep(#[serde(with = "humantime_serde")] Duration),

    Expect(Box<Expectation>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NamedHook {
    pub name: String,
    pub unit: Option<u32>,
    pub app: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Apply {
    pub manager: Option<String>,
    pub file: Option<PathBuf>,
    #[serde(flatten)]
    pub object: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Patch {
    pub object: ObjectRef,
    pub subresource: Option<String>,
    pub manager: Option<String>,
    pub merge: Option<Value>,
    pub strategic: Option<Value>,
    pub json: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Switch {
    Stop,
    Start,
}

impl Step {
    /// Reads a bare name, or a map with one operation and perhaps `app` and `juju`. Refuses an empty `expect`.
    pub fn parse(step: Value) -> Result<Self> {
        let mut step = match step {
            Value::String(name) => Map::from_iter([(name, Value::Null)]),
            Value::Object(step) => step,
            other => bail!("{other} is not a step"),
        };
        let app: Option<String> = yaml::from_value(step.shift_remove("app").unwrap_or_default())?;
        let juju = yaml::from_value(step.shift_remove("juju").unwrap_or_default())?;
        let keys: Vec<_> = step.keys().cloned().collect();
        ensure!(
            keys.len() == 1,
            "a step has one operation, and perhaps `app` and `juju`; found {keys:?}"
        );
        let name = keys[0].as_str();
        let argument = step[&keys[0]].take();

        learn_secrets(&argument);
        let mut words = vec![name.to_owned()];
        words.extend(app.clone());
        words.push(summary(&argument));
        let title = words.join(" ").trim_end().to_owned();
        let argument = match (name, argument) {
            (_, Value::Null) => json!({}),
            ("hook" | "action" | "restart-container", Value::String(name)) => json!({"name": name}),
            ("integrate" | "remove-relation", Value::String(name)) => json!({"endpoint": name}),
            (_, argument) => argument,
        };
        let operation = yaml::from_value(json!({name: argument}))?;
        if let Operation::Expect(expectation) = &operation {
            ensure!(
                !expectation.is_empty(),
                "`expect` asks for nothing; give it a status, objects or the like"
            );
        }
        Ok(Self {
            app,
            juju,
            operation,
            title,
        })
    }

    /// The operation's key as the scenario spells it, such as `deploy`.
    pub fn name(&self) -> &str {
        self.title.split(' ').next().unwrap_or_default()
    }

    /// What an `expect` step asks for. `None` for any other step.
    pub fn expectation(&self) -> Option<&Expectation> {
        match &self.operation {
            Operation::Expect(expectation) => Some(expectation),
            _ => None,
        }
    }

    /// Why it cannot be played on a user's cluster, if it cannot.
    pub fn why_throw_away(&self) -> Option<&'static str> {
        match self.operation {
            Operation::Node(_) => Some("it steers the simulated node"),
            Operation::ApiServer(_) => Some("it stops or starts the API server"),
            Operation::Remove { force: true } => {
                Some("a forced removal abandons what the charm made")
            }
            Operation::DestroyModel {} => Some("it deletes by labels, across the cluster"),
            _ => None,
        }
    }

    /// Why it cannot be played on a real Juju, if it cannot.
    pub fn why_simulated(&self) -> Option<&'static str> {
        use Operation::*;
        Some(match &self.operation {
            Fault(_) | ToolFault(_) | ClearFaults {} => "it is about injected faults",
            Expect(expected) if expected.struck.is_some() => "it is about injected faults",
            Node(_) => "it steers the simulated node",
            Pebble(_) => "it steers the simulated Pebble",
            Model(_) => "it steers the simulated Juju",
            ApiServer(_) => "it stops or starts the API server",
            RestartController {} => "it would restart your controller",
            Elect(_) => "Juju chooses its leaders itself",
            Race(_) => "Juju chooses when its hooks run",
            Hook(hook) if hook.name.contains("-relation-") => {
                "only Juju can start a relation's hook"
            }
            Integrate(remote) if remote.needs_simulation() => {
                "a scripted application there has no `offer` or `remote-endpoint`, and needs a unit"
            }
            _ => return None,
        })
    }

    /// Whether it is an operation of Juju's, which later expectations about hooks refer to.
    pub fn involves_juju(&self) -> bool {
        use Operation::*;
        if let Pebble(settings) = &self.operation {
            return settings.check.is_some();
        }
        !matches!(
            self.operation,
            Operate { .. }
                | Apply(_)
                | Patch(_)
                | Delete(_)
                | Node(_)
                | Model(_)
                | Fault(_)
                | ToolFault(_)
                | ClearFaults {}
                | ApiServer(_)
                | Sleep(_)
                | Expect(_)
        )
    }
}

/// Keeps the credentials that a step gives or expects out of the transcript.
fn learn_secrets(argument: &Value) {
    redact::learn_by_name(argument);
    redact::learn_secret(argument);
    redact::learn_values(&argument["content"]);
    redact::learn_values(&argument["secrets"]);
    redact::learn_values(&argument["relation"]["secrets"]);
}

fn summary(argument: &Value) -> String {
    let plain = |value: &Value| match value.as_str() {
        Some(text) if !text.is_empty() && !text.contains(char::is_control) => text.to_owned(),
        _ => value.to_string(),
    };
    match argument {
        Value::Null => String::new(),
        Value::Object(object) if object.contains_key("apiVersion") => {
            format!(
                "{}/{}",
                plain(&argument["kind"]),
                plain(&argument["metadata"]["name"])
            )
        }
        Value::Object(fields) => {
            let shown = fields.iter().filter(|(key, _)| *key != "content");
            shown
                .map(|(key, value)| format!("{key}={}", plain(value)))
                .collect::<Vec<_>>()
                .join(" ")
        }
        other => plain(other),
    }
}
