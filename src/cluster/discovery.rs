//! Which kinds the server serves, from its aggregated discovery documents.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use http::Method;
use kube::core::discovery::v2::ACCEPT_AGGREGATED_DISCOVERY_V2;
use serde::Deserialize;

use super::{
    Class, Error, Request, Result, group_of, kinds::Resource, transport::Connection, version_of,
};

#[derive(Default)]
pub struct Discovery {
    /// Each group's resources, those of its preferred version first.
    groups: BTreeMap<String, Vec<Resource>>,
    /// Groups whose own server did not answer, so that their list may be incomplete.
    stale: BTreeSet<String>,
}

impl Discovery {
    /// Reads the served kinds. The core group never changes, so an `earlier` reading saves its request.
    pub(super) async fn read(connection: &Connection, earlier: Option<&Self>) -> Result<Self> {
        let mut discovery = Self::default();
        if let Some(earlier) = earlier {
            let core = earlier.group("").cloned().collect();
            discovery.groups.insert(String::new(), core);
            discovery.add(groups_under(connection, "/apis").await?);
        } else {
            let (core, named) = tokio::try_join!(
                groups_under(connection, "/api"),
                groups_under(connection, "/apis")
            )?;
            discovery.add(core);
            discovery.add(named);
        }
        Ok(discovery)
    }

    fn add(&mut self, groups: Vec<Group>) {
        for Group { metadata, versions } in groups {
            let name = metadata.name;
            if versions.iter().any(|version| version.freshness == "Stale") {
                self.stale.insert(name.clone());
            }
            let resources = versions
                .iter()
                .flat_map(|version| version.resources(&name))
                .collect();
            self.groups.insert(name, resources);
        }
    }

    /// A discovery of just these resources, made without a server. A kind's first version is its preferred one.
    #[cfg(test)]
    pub fn serving(resources: impl IntoIterator<Item = Resource>) -> Self {
        let mut discovery = Self::default();
        for resource in resources {
            discovery
                .groups
                .entry(resource.group.clone())
                .or_default()
                .push(resource);
        }
        discovery
    }

    /// Every served version of every kind.
    pub fn all(&self) -> impl Iterator<Item = &Resource> {
        self.groups.values().flatten()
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
        self.exact(group_of(api_version), version_of(api_version), kind)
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

    /// Whether both serve the same kinds at the same versions, in any order.
    pub fn has_the_kinds_of(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|each| each.groups.values().flatten());
        ours.collect::<HashSet<_>>() == theirs.collect()
    }

    /// The groups whose own server did not answer, so that a kind missing from them may still exist.
    pub fn stale_groups(&self) -> &BTreeSet<String> {
        &self.stale
    }
}

async fn groups_under(connection: &Connection, path: &str) -> Result<Vec<Group>> {
    let request = Request::new(Method::GET, path.into()).accept(ACCEPT_AGGREGATED_DISCOVERY_V2);
    let document: Document = connection.send(&request).await?.json()?;
    let too_old = "this cluster is too old: Kubernetes 1.27 or later is needed";
    document
        .items
        .ok_or_else(|| Error::new(Class::Invalid, too_old))
}

/// kube's own type refuses `"verbs": null`, which the server gives for a resource that has only
/// subresources, as those of custom metrics do. One such resource would hide every other.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_without_verbs_hides_no_other() {
        let document = r#"{"items": [{"metadata": {"name": "g"}, "versions": [{"version": "v1", "resources": [
            {"resource": "pods", "responseKind": {"kind": ""}, "verbs": null, "subresources": [{"subresource": "cpu"}]},
            {"resource": "things", "responseKind": {"kind": "Thing"}, "verbs": ["list", "delete"]}]}]}]}"#;
        let mut discovery = Discovery::default();
        discovery.add(
            serde_json::from_str::<Document>(document)
                .unwrap()
                .items
                .unwrap(),
        );
        let stored: Vec<_> = discovery.stored_kinds().map(|kind| &kind.plural).collect();
        assert_eq!(stored, ["things"]);
    }
}
