//! Which kinds the server serves, from its aggregated discovery documents.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;
use serde::Deserialize;

use super::{Class, Cluster, Error, Request, Result};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// One version of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    /// Whether it can be listed and deleted, unlike reviews and metrics.
    pub stored: bool,
    /// Whether it has the subresource `status`.
    pub has_status: bool,
}

impl Resource {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// A `v1` kind that every server has, so that using it need not wait for discovery.
    pub fn well_known(group: &str, kind: &str, namespaced: bool) -> Self {
        let plural = format!("{}s", kind.to_lowercase());
        Self {
            group: group.into(),
            version: "v1".into(),
            kind: kind.into(),
            plural,
            namespaced,
            stored: true,
            has_status: false,
        }
    }
}

#[derive(Default)]
pub struct Discovery {
    /// Each group's resources, those of its preferred version first.
    groups: BTreeMap<String, Vec<Resource>>,
    /// Groups whose own server did not answer, so that their list may be incomplete.
    stale: BTreeSet<String>,
}

impl Discovery {
    /// The core group never changes, so it is taken from an `earlier` reading if there is one.
    pub(super) async fn read(cluster: &Cluster, earlier: Option<&Self>) -> Result<Self> {
        let read = async |path: &str| {
            cluster
                .send(&Request::new(Method::GET, path.into()).accept(AGGREGATED))
                .await?
                .json::<Document>()
        };
        let core = async {
            if earlier.is_some() {
                Ok(Document {
                    items: Some(Vec::new()),
                })
            } else {
                read("/api").await
            }
        };
        let (core, named) = tokio::try_join!(core, read("/apis"))?;
        let (Some(core), Some(named)) = (core.items, named.items) else {
            return Err(Error::new(
                Class::Invalid,
                "this cluster is too old: Kubernetes 1.27 or later is needed",
            ));
        };
        let mut discovery = Self::default();
        discovery
            .groups
            .extend(earlier.map(|earlier| (String::new(), earlier.group("").cloned().collect())));
        for Group {
            metadata: GroupName { name: group },
            versions,
        } in core.into_iter().chain(named)
        {
            if versions.iter().any(|version| version.freshness == "Stale") {
                discovery.stale.insert(group.clone());
            }
            let resources = versions
                .iter()
                .flat_map(|version| version.resources(&group))
                .collect();
            discovery.groups.insert(group, resources);
        }
        Ok(discovery)
    }

    /// Every served version of every kind in `group`.
    pub fn group(&self, group: &str) -> impl Iterator<Item = &Resource> {
        self.groups.get(group).into_iter().flatten()
    }

    /// A kind at exactly `version`.
    pub fn exact(&self, group: &str, version: &str, kind: &str) -> Option<&Resource> {
        self.group(group)
            .find(|resource| resource.kind == kind && resource.version == version)
    }

    /// A kind as a manifest names it.
    pub fn resolve(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        self.exact(group, version, kind)
    }

    /// A kind at its preferred version.
    pub fn preferred(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.group(group).find(|resource| resource.kind == kind)
    }

    /// A kind at `version` if that is served, and else at its preferred one.
    pub fn nearest(&self, group: &str, version: &str, kind: &str) -> Option<&Resource> {
        self.exact(group, version, kind)
            .or_else(|| self.preferred(group, kind))
    }

    /// Every kind that can be listed and deleted, once.
    pub fn stored_kinds(&self) -> impl Iterator<Item = &Resource> {
        let all = self.groups.values().flatten();
        all.filter(|resource| {
            resource.stored && self.preferred(&resource.group, &resource.kind) == Some(resource)
        })
    }

    pub fn stale_groups(&self) -> &BTreeSet<String> {
        &self.stale
    }
}

#[derive(Deserialize)]
struct Document {
    items: Option<Vec<Group>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: GroupName,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupName {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Listed>,
}

impl Version {
    fn resources(&self, group: &str) -> impl Iterator<Item = Resource> {
        self.resources.iter().filter_map(|listed| {
            Some(Resource {
                group: group.to_owned(),
                version: self.version.clone(),
                kind: listed.response_kind.as_ref()?.kind.clone(),
                plural: listed.resource.clone(),
                namespaced: listed.scope == "Namespaced",
                has_status: listed
                    .subresources
                    .iter()
                    .flatten()
                    .any(|part| part.subresource == "status"),
                stored: ["list", "delete"]
                    .iter()
                    .all(|needed| listed.verbs.iter().flatten().any(|verb| verb == needed)),
            })
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listed {
    resource: String,
    response_kind: Option<ResponseKind>,
    scope: String,
    verbs: Option<Vec<String>>,
    subresources: Option<Vec<Subresource>>,
}

#[derive(Deserialize)]
struct Subresource {
    subresource: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}
