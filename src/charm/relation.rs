//! What a charm does on an endpoint: the entries of `relations` in `charm.yaml`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Argument, Interface, expression::Expression};

/// What the charm reads and publishes on one endpoint.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Endpoint {
    /// The interface that it speaks: a shipped one, or `interfaces/NAME.yaml` of this charm.
    #[serde(rename = "use")]
    pub uses: Option<String>,
    /// That interface's arguments.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Argument>")]
    pub with: IndexMap<String, Argument>,
    /// A name that several endpoints share, of which exactly one must be related. `relations` has it too.
    pub one_of: Option<String>,
    /// Whether nothing is applied until it is related and has data. A list names the keys to wait for.
    #[serde(default)]
    pub required: Required,
    /// The versions of a serialized-data-interface schema that the charm speaks, such as `[v1]`.
    pub serialized: Option<Vec<String>>,
    /// Expressions for the application's data. Values other than strings become JSON.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Expression>")]
    pub publish: IndexMap<String, Expression>,
    /// Expressions for each unit's own data.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Expression>")]
    pub publish_unit: IndexMap<String, Expression>,

    /// What `use` names, once the charm is loaded.
    #[serde(skip)]
    pub interface: Option<Interface>,
    /// Whether some Jinja reads it, although it would not be read for its own sake.
    #[serde(skip)]
    pub is_mentioned: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "true, false or a list of keys")]
pub enum Required {
    Flag(bool),
    Keys(Vec<String>),
}

impl Default for Required {
    fn default() -> Self {
        Self::Flag(false)
    }
}

impl Endpoint {
    /// Whether this very endpoint must be related. That is never so for a member of a `one-of`.
    pub fn is_required(&self) -> bool {
        !matches!(self.required, Required::Flag(false)) && self.one_of.is_none()
    }

    /// Whether the charm needs this endpoint, or another of its `one-of`.
    pub fn is_needed(&self) -> bool {
        self.is_required() || self.one_of.is_some()
    }

    /// Whether all that it does is to publish in a format that needs nothing of the other side.
    pub fn only_publishes(&self) -> bool {
        let is_one_way = self
            .interface
            .as_ref()
            .is_some_and(Interface::only_publishes);
        is_one_way && self.serialized.is_none() && !self.is_needed()
    }

    /// Whether the charm or its interface has values for the application's bag.
    pub fn has_app_data(&self) -> bool {
        let has_some = |each: &Interface| each.publish.is_some() || !each.shares.is_empty();
        !self.publish.is_empty() || self.interface.as_ref().is_some_and(has_some)
    }

    /// Whether the charm or its interface has values for each unit's bag.
    pub fn has_unit_data(&self) -> bool {
        let has_some = |each: &Interface| each.publish_unit.is_some();
        !self.publish_unit.is_empty() || self.interface.as_ref().is_some_and(has_some)
    }

    /// Whether templates see the other side's data.
    pub fn is_read(&self) -> bool {
        self.is_mentioned || !self.only_publishes()
    }

    /// Whether it has expressions that see `relation`.
    pub(super) fn has_expressions(&self) -> bool {
        !(self.with.is_empty() && self.publish.is_empty() && self.publish_unit.is_empty())
    }

    /// The keys that the other side must have sent.
    pub fn required_keys(&self) -> impl Iterator<Item = &String> {
        let own: &[String] = match &self.required {
            Required::Keys(keys) => keys,
            Required::Flag(_) => &[],
        };
        let needed = self.interface.iter().flat_map(Interface::needed_fields);
        needed.chain(own)
    }

    /// Fails if `required: true` is combined with `one-of`, or `serialized` lists anything but versions.
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            !(matches!(self.required, Required::Flag(true)) && self.one_of.is_some()),
            "give `required: true` or `one-of`, not both"
        );
        let is_version = |name: &String| {
            name.strip_prefix('v')
                .is_some_and(|number| number.parse::<u32>().is_ok())
        };
        let are_versions = |names: &Vec<String>| !names.is_empty() && names.iter().all(is_version);
        ensure!(
            self.serialized.as_ref().is_none_or(are_versions),
            "`serialized` takes versions such as [v1]"
        );
        Ok(())
    }
}
