//! What runs in Juju's own pod: a step's `containers`, and `ports`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Expression, Templates};

/// What one of the pod's containers is to hold and to run.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Workload {
    /// A template under `templates/` that gives a Pebble layer.
    pub layer: Option<String>,
    /// A template under `templates/` that gives commands by name. Each runs once for each change, before the services.
    pub commands: Option<String>,
    /// The most that the container may use. Changing them replaces the pods.
    pub limits: Option<Limits>,
    /// The units on which it runs.
    #[serde(default)]
    pub run_on: RunOn,
    /// Files to push, by their path in the container.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, File>")]
    pub files: IndexMap<String, File>,
}

/// Expressions for quantities, such as `500m` or `2Gi`. One that gives nothing sets no limit.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub cpu: Option<Expression>,
    pub memory: Option<Expression>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum RunOn {
    #[default]
    All,
    Leader,
}

/// A file in a container. It is left out while its content is empty.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct File {
    /// A template under `templates/`. For a path that ends in `/`, a glob.
    pub template: Option<String>,
    /// An expression. For a path that ends in `/`, it gives a map of files by name.
    pub content: Option<Expression>,
    /// One of `resources` with `type: file`, which need not be text.
    pub resource: Option<String>,
    /// Three octal digits in quotes, such as `"0600"`. The default is 644.
    pub mode: Option<String>,
    /// A user's name or id, and perhaps `:` and a group's. The default is Pebble's own.
    pub owner: Option<Owner>,
    /// Whether a change restarts the container's services.
    #[serde(default = "enabled")]
    pub restart: bool,
    /// A signal, such as `HUP`, that a change sends to the container's services instead of restarting them.
    pub signal: Option<String>,
}

/// The signals that programs take for a call to read their files again.
const SIGNALS: [&str; 7] = ["HUP", "USR1", "USR2", "INT", "QUIT", "TERM", "WINCH"];

fn enabled() -> bool {
    true
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a user's name or id, or USER:GROUP")]
pub enum Owner {
    Id(u32),
    Text(String),
}

/// A port of Juju's Service.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "an expression, or a map with expressions under `port` and `target`, and a `name`"
)]
pub enum Port {
    /// An expression for `8080` or `"53/udp"`, for a list of them, or for none.
    Same(Expression),
    /// A port that has a name, or that leads to another of the pod.
    Mapped {
        port: Expression,
        target: Option<Expression>,
        /// Plain text, such as `grpc-api`.
        name: Option<String>,
    },
}

impl File {
    /// The file's mode as Pebble writes it, such as `644`.
    pub fn permissions(&self) -> String {
        let mode = self.mode.as_deref().unwrap_or("644");
        let digits = mode.strip_prefix('0').filter(|rest| rest.len() == 3);
        digits.unwrap_or(mode).to_owned()
    }

    /// The name of the file's signal, without `SIG`.
    pub fn signal(&self) -> Option<&str> {
        Some(self.signal.as_deref()?.trim_start_matches("SIG"))
    }

    /// The user, and perhaps the group. Either is a name or a number.
    pub fn user_and_group(&self) -> (Option<String>, Option<String>) {
        match &self.owner {
            None => (None, None),
            Some(Owner::Id(id)) => (Some(id.to_string()), None),
            Some(Owner::Text(text)) => match text.split_once(':') {
                Some((user, group)) => (Some(user.into()), Some(group.into())),
                None => (Some(text.clone()), None),
            },
        }
    }

    /// Fails if the file's path, source, mode or owner is invalid.
    /// `is_file` says whether a resource of that name is declared as a file.
    pub(super) fn check(
        &self,
        path: &str,
        is_file: impl Fn(&str) -> bool,
        templates: &Templates,
    ) -> Result<()> {
        let is_plain = |part: &str| !matches!(part, "" | "." | "..");
        let parts = path
            .strip_prefix('/')
            .map(|rest| rest.trim_end_matches('/'));
        ensure!(
            parts.is_some_and(|parts| parts.split('/').all(is_plain))
                && !path.contains(char::is_control),
            "its path must be absolute, without `.`, `..` or `//`"
        );
        let sources = [
            self.template.is_some(),
            self.content.is_some(),
            self.resource.is_some(),
        ];
        ensure!(
            sources.iter().filter(|given| **given).count() == 1,
            "give one of `template`, `content` and `resource`"
        );
        match (&self.template, path.ends_with('/')) {
            (Some(glob), true) => drop(templates.matching(std::slice::from_ref(glob))?),
            (Some(name), false) => drop(templates.one(name)?),
            (None, is_folder) => ensure!(
                !is_folder || self.content.is_some(),
                "a folder takes a glob under `template`, or a map under `content`"
            ),
        }
        if let Some(name) = &self.resource {
            ensure!(
                is_file(name),
                "`{name}` is not one of `resources` with `type: file`"
            );
        }
        ensure!(
            self.signal().is_none_or(|signal| SIGNALS.contains(&signal)),
            "its signal must be one of {}",
            SIGNALS.join(", ")
        );
        let digits = self.permissions();
        ensure!(
            digits.len() == 3 && digits.chars().all(|digit| digit.is_digit(8)),
            "its mode must be three octal digits, such as \"0600\""
        );
        let (user, group) = self.user_and_group();
        ensure!(
            [user, group].iter().flatten().all(|part| !part.is_empty()),
            "its owner must be USER or USER:GROUP"
        );
        Ok(())
    }
}
