//! What a charm does on an endpoint: the entries of `relations` in `charm.yaml`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Argument, Interface, Templates, spec::Expression};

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

    /// For `prometheus_scrape`: what Prometheus should scrape and alert on.
    pub scrape: Option<Scrape>,
    /// For `grafana_dashboard`: a folder of dashboards under `templates/`, which are not rendered.
    pub dashboards: Option<String>,
    /// For `kubeflow_dashboard_links`: the links to show.
    pub links: Option<Vec<Link>>,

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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Scrape {
    /// An expression for a `host:port`, or for a list of them.
    pub targets: Expression,
    /// The path of the metrics.
    #[serde(default = "metrics_path")]
    pub path: String,
    /// A folder of Prometheus rule files under `templates/`, which are not rendered.
    pub alert_rules: Option<String>,
}

fn metrics_path() -> String {
    "/metrics".into()
}

/// A link in the Kubeflow dashboard.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Link {
    text: String,
    link: String,
    location: Location,
    #[serde(default = "link_icon")]
    icon: String,
    #[serde(default = "link_type")]
    r#type: String,
    #[serde(default)]
    desc: String,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Location {
    Menu,
    External,
    Quick,
    Documentation,
}

fn link_icon() -> String {
    "icons:link".into()
}

fn link_type() -> String {
    "item".into()
}

impl Endpoint {
    pub fn is_required(&self) -> bool {
        !matches!(self.required, Required::Flag(false)) && self.one_of.is_none()
    }

    /// Whether the charm needs this endpoint, or another of its `one-of`.
    pub fn is_needed(&self) -> bool {
        self.is_required() || self.one_of.is_some()
    }

    /// Whether all that it does is to publish in a format that needs nothing of the other side.
    pub fn only_publishes(&self) -> bool {
        let is_one_way = match &self.interface {
            Some(interface) => interface.only_publishes(),
            None => self.scrape.is_some() || self.dashboards.is_some() || self.links.is_some(),
        };
        is_one_way && self.serialized.is_none() && !self.is_needed()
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

    pub(super) fn check(&self, templates: &Templates) -> Result<()> {
        for folder in self
            .scrape
            .iter()
            .filter_map(|scrape| scrape.alert_rules.as_ref())
            .chain(&self.dashboards)
        {
            ensure!(
                templates.under(folder).next().is_some(),
                "templates/{folder} is not a folder with files"
            );
        }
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
