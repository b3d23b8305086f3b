//! A relation's wire format, as data: a shipped file, or one under the charm's `interfaces/`.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::inside;
use crate::{text, yaml};

macro_rules! shipped {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("interfaces/", $name, ".yaml"))),)*]
    };
}

/// The interfaces built into the executable, each as its name and its YAML text.
pub const SHIPPED: &[(&str, &str)] = shipped![
    "certificate-transfer",
    "cross-model-mesh",
    "cross-model-mesh-provider",
    "dashboard-links",
    "dashboard-links-provider",
    "forward-auth",
    "gateway-metadata",
    "grafana-dashboard",
    "ingress",
    "istio-ingress-config",
    "istio-ingress-config-provider",
    "istio-ingress-route",
    "istio-ingress-route-provider",
    "istio-pilot-ingress",
    "k8s-backup-target",
    "k8s-service",
    "k8s-service-info",
    "k8s-service-info-provider",
    "k8s-service-provider",
    "kubernetes-manifest",
    "loki",
    "mysql",
    "object-storage",
    "object-storage-provider",
    "postgresql",
    "prometheus",
    "s3",
    "service-mesh",
    "service-mesh-provider",
    "tls-certificates",
    "tracing",
    "velero-backup",
];

/// An interface's definition. Each of its templates gives a YAML map, and prints values as under `autoescape`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Interface {
    pub summary: String,
    /// The interface's name in Juju's metadata.
    pub interface: String,
    /// The side of the relation that it is for. Without one, it serves either side.
    pub role: Option<Role>,
    #[serde(default)]
    pub arguments: IndexMap<String, Parameter>,

    /// The versions that it speaks, if it is in the format of serialized-data-interface.
    pub serialized: Option<Vec<String>>,
    #[serde(default)]
    pub encoding: Encoding,
    pub publish: Option<String>,
    pub publish_unit: Option<String>,
    /// The keys of the application's bag that cannot change once any of them is published.
    #[serde(default)]
    pub fixed: Vec<String>,
    /// For keys of the application's bag, the content of a Juju secret that the key is to name.
    #[serde(default)]
    pub shares: IndexMap<String, String>,
    /// Whether each unit keeps a private key, and a request to certify the argument `names`.
    #[serde(default)]
    pub requests_certificate: bool,

    /// The keys of the other side's bag that name Juju secrets, whose content then joins that bag.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// Turns `remote` into the fields under `gives`. Without it, they are keys of the application's bag.
    pub read: Option<String>,
    #[serde(default)]
    pub gives: IndexMap<String, Field>,

    /// What each relation that is ready adds to every container's layer.
    pub layer: Option<String>,
    /// The labels that it puts on Juju's own pod and Service.
    pub pod_labels: Option<String>,
    #[serde(default)]
    pub example: Example,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Provides,
    Requires,
    Peers,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    pub about: String,
    /// The value if the charm gives none. Without a default the argument is required; `null` counts as one.
    #[serde(default, deserialize_with = "present")]
    pub default: Option<Value>,
    /// Whether messages hide its value.
    #[serde(default)]
    pub secret: bool,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    /// A string as it is, and any other value as JSON.
    #[default]
    Plain,
    /// Strings too are JSON.
    Json,
}

/// A type, with `?` if the relation is ready without the field.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Field {
    pub kind: String,
    pub is_optional: bool,
}

/// What the other side might send, for `lint`, `render` and `try`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Example {
    pub app_data: BTreeMap<String, String>,
    pub units: Option<Vec<BTreeMap<String, String>>>,
    /// The content of each Juju secret, by the key of the bag that names it.
    pub secrets: BTreeMap<String, BTreeMap<String, String>>,
    /// What templates see, where no fixed data could give it.
    pub gives: Option<Map<String, Value>>,
}

impl Interface {
    /// The charm's own file of that name, or else the shipped one.
    pub fn load(charm_dir: &Path, name: &str) -> Result<Self> {
        if let Some(file) = own_file(charm_dir, name) {
            return yaml::from_str(&text::read(&inside(charm_dir, &file)?)?).context(file);
        }
        yaml::from_str(shipped_text(name)?)
    }

    /// The fields without which a relation is not ready.
    pub fn needed_fields(&self) -> impl Iterator<Item = &String> {
        let needed = self.gives.iter().filter(|(_, field)| !field.is_optional);
        needed.map(|(name, _)| name)
    }

    /// Whether it has no use for the other side's data.
    pub(super) fn only_publishes(&self) -> bool {
        let is_blind = |(key, source): &(&str, &String)| {
            ["publish", "publish-unit", "shares"].contains(key) && !source.contains("relation")
        };
        self.gives.is_empty()
            && self.secrets.is_empty()
            && !self.requests_certificate
            && self.templates().iter().all(is_blind)
    }

    /// The source of each of the interface's templates, with the key that holds it, such as `publish`.
    pub fn templates(&self) -> Vec<(&str, &String)> {
        let single = [
            ("publish", &self.publish),
            ("publish-unit", &self.publish_unit),
            ("read", &self.read),
            ("layer", &self.layer),
            ("pod-labels", &self.pod_labels),
        ];
        let mut templates = Vec::new();
        for (key, source) in single {
            templates.extend(source.iter().map(|source| (key, source)));
        }
        templates.extend(self.shares.values().map(|source| ("shares", source)));
        templates
    }

    /// Fails if a name `given` under `with` is no argument of the interface, or a required one is missing.
    pub(super) fn check_arguments<'a>(
        &self,
        given: impl Iterator<Item = &'a String> + Clone,
    ) -> Result<()> {
        let known = || self.arguments.keys().map(String::as_str);
        for name in given.clone() {
            ensure!(
                self.arguments.contains_key(name),
                "it has no argument `{name}`{}",
                text::did_you_mean(name, known())
            );
        }
        for (name, parameter) in &self.arguments {
            let is_given = given.clone().any(|each| each == name);
            ensure!(
                is_given || parameter.default.is_some(),
                "it needs `{name}` under `with` ({})",
                parameter.about
            );
        }
        Ok(())
    }
}

/// The relative path of the charm's own `interfaces/NAME.yaml`, or `None` if it has no such file.
pub fn own_file(charm_dir: &Path, name: &str) -> Option<String> {
    let file = format!("interfaces/{name}.yaml");
    charm_dir.join(&file).exists().then_some(file)
}

/// The YAML of a shipped interface. For an unknown name, the error suggests the nearest one.
pub fn shipped_text(name: &str) -> Result<&'static str> {
    match SHIPPED.iter().find(|(known, _)| *known == name) {
        Some((_, text)) => Ok(text),
        None => bail!(
            "there is no interface `{name}`{} `kubecharm interfaces` lists them",
            match text::did_you_mean(name, SHIPPED.iter().map(|(known, _)| *known)) {
                hint if hint.is_empty() => ";".to_owned(),
                hint => hint,
            }
        ),
    }
}

impl Role {
    /// The key of `charm.yaml` under which endpoints of this role are declared.
    pub fn name(self) -> &'static str {
        match self {
            Self::Provides => "provides",
            Self::Requires => "requires",
            Self::Peers => "peers",
        }
    }
}

impl Field {
    const KINDS: [&str; 6] = ["string", "secret", "integer", "boolean", "list", "map"];

    /// Whether `value` has the field's type. A `secret` is a string.
    pub fn admits(&self, value: &Value) -> bool {
        match self.kind.as_str() {
            "integer" => value.is_i64(),
            "boolean" => value.is_boolean(),
            "list" => value.is_array(),
            "map" => value.is_object(),
            _ => value.is_string(),
        }
    }

    /// Whether messages must hide the field's value.
    pub fn is_secret(&self) -> bool {
        self.kind == "secret"
    }
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let kind = text.strip_suffix('?').unwrap_or(&text);
        if !Self::KINDS.contains(&kind) {
            return Err(format!(
                "expected one of {}, perhaps with `?`",
                Self::KINDS.join(", ")
            ));
        }
        Ok(Self {
            kind: kind.to_owned(),
            is_optional: text.ends_with('?'),
        })
    }
}
