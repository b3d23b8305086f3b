//! A kind of Kubernetes object, as `charm.yaml` names it.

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
    pub fn group(&self) -> &str {
        let parts = self.api_version.split_once('/');
        parts.map_or("", |(group, _)| group)
    }

    /// Its name in roles, as far as that can be told without a cluster.
    pub fn plural(&self) -> String {
        let word = self.kind.to_lowercase();
        let is_hissed = ["s", "x", "ch", "sh"].iter().any(|end| word.ends_with(end));
        match (&self.plural, word.strip_suffix('y')) {
            (Some(plural), _) => plural.clone(),
            (_, Some(stem)) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
            _ if word == "endpoints" => word,
            _ if is_hissed => word + "es",
            _ => word + "s",
        }
    }
}
