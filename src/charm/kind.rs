//! A kind of Kubernetes object, as `charm.yaml` names it.

use kube::core::{ApiResource, GroupVersionKind};
use schemars::JsonSchema;
use serde::Deserialize;

/// A kind of object.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ObjectKind {
    pub api_version: String,
    pub kind: String,
    /// The kind's name in roles, if it is not the regular English plural.
    pub plural: Option<String>,
}

impl ObjectKind {
    /// The API group, which is empty for the core kinds.
    pub fn group(&self) -> &str {
        let parts = self.api_version.split_once('/');
        parts.map_or("", |(group, _)| group)
    }

    /// The resource name that RBAC rules use: the declared plural, or else a guess from the kind.
    pub fn plural(&self) -> String {
        let guess = || ApiResource::from_gvk(&GroupVersionKind::gvk("", "", &self.kind)).plural;
        self.plural.clone().unwrap_or_else(guess)
    }
}
