//! What an `expect` step can ask for.

use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{container::ContainerState, http::HttpAnswer, one_or_many::one_or_many};
use crate::sandbox::ObjectRef;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Expectation {
    /// Whose status and relation data are meant; by default the leader's.
    pub unit: Option<u32>,
    pub status: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub message: Vec<String>,
    pub app_status: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub app_message: Vec<String>,
    pub version: Option<String>,
    pub relation: Option<RelationData>,
    pub container: Option<ContainerState>,
    /// Every port that the unit has opened.
    pub ports: Option<Vec<Value>>,

    // These are about the last Juju operation.
    pub hooks: Option<Vec<String>>,
    #[serde(deserialize_with = "one_or_many")]
    pub log: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub never_shown: Vec<String>,
    pub wrote: Option<Vec<ObjectRef>>,
    pub results: Option<Map<String, Value>>,
    pub failed: Option<String>,
    /// A part of the error with which the step before was refused.
    pub refused: Option<String>,
    /// Whether each fault in force has struck, or else none has.
    pub struck: Option<bool>,

    pub objects: IndexMap<ObjectRef, Value>,
    pub present: Vec<ObjectRef>,
    pub absent: Vec<ObjectRef>,
    pub same_uid: Vec<ObjectRef>,
    /// What a Service has to answer. Only a real cluster can meet it.
    pub http: Option<HttpAnswer>,
    /// How long the cluster has to come to match.
    #[serde(with = "humantime_serde")]
    pub within: Option<Duration>,
}

impl Expectation {
    /// Whether it could not fail. `unit` and `within` only say how to look.
    pub fn is_empty(&self) -> bool {
        self.http.is_none() && !self.asks_for_more_than_http()
    }

    /// Whether it expects anything besides `http`, which is checked only where containers run.
    pub fn asks_for_more_than_http(&self) -> bool {
        let has_status =
            self.status.is_some() || self.app_status.is_some() || self.version.is_some();
        let has_text = [
            &self.message,
            &self.app_message,
            &self.log,
            &self.never_shown,
        ]
        .iter()
        .any(|texts| !texts.is_empty());
        let has_operation = self.hooks.is_some()
            || self.wrote.is_some()
            || self.refused.is_some()
            || self.struck.is_some();
        let has_action = self.results.is_some() || self.failed.is_some();
        let has_objects = !self.objects.is_empty()
            || [&self.present, &self.absent, &self.same_uid]
                .iter()
                .any(|objects| !objects.is_empty());
        has_status
            || has_text
            || has_operation
            || has_action
            || has_objects
            || self.relation.is_some()
            || self.ports.is_some()
            || self
                .container
                .as_ref()
                .is_some_and(|state| !state.is_empty())
    }
}

/// Our side of a relation.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct RelationData {
    pub endpoint: String,
    pub remote: Option<String>,
    #[serde(default)]
    pub app_data: Map<String, Value>,
    #[serde(default)]
    pub unit_data: Map<String, Value>,
    /// By the key of the application's bag that names each: its `content`, and its number of `revisions`.
    pub secrets: Option<Value>,
}
