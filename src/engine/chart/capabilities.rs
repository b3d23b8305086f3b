//! What a chart can ask of the cluster under `.Capabilities`.

use std::collections::{BTreeMap, BTreeSet};

use super::record::Capabilities;
use crate::{
    engine::model::{Application, Result, digest},
    helm::chart::Files,
};

impl Capabilities {
    pub async fn of_cluster(app: &Application) -> Result<Self> {
        let (version, discovery) =
            tokio::try_join!(app.cluster.version(), app.cluster.discovery())?;
        let mut kinds = BTreeMap::<_, BTreeSet<_>>::new();
        for resource in discovery.all() {
            kinds
                .entry(&resource.group)
                .or_default()
                .insert([&resource.version, &resource.kind]);
        }
        let mut groups = BTreeMap::new();
        for (group, kinds) in kinds {
            groups.insert(
                group.clone(),
                digest(kinds.iter().flatten().map(|name| name.as_bytes())),
            );
        }
        // Such a group's own server is down, which must not switch a part of the chart off.
        for group in discovery.stale_groups() {
            groups.insert(group.clone(), String::new());
        }
        Ok(Self { version, groups })
    }

    /// Whether the chart could tell them from the `earlier` ones. It cannot ask for a group that it does not
    /// name, so other people's CRDs come and go without a release.
    pub fn differ_for(&self, chart: &Files, earlier: &Self) -> bool {
        let mut groups: BTreeSet<_> = self.groups.keys().chain(earlier.groups.keys()).collect();
        groups.retain(|group| {
            let now = self.groups.get(*group);
            now != earlier.groups.get(*group) && !now.is_some_and(String::is_empty)
        });
        let groups: Vec<_> = groups.into_iter().map(String::as_str).collect();
        self.version != earlier.version || (!groups.is_empty() && chart.mention(&groups))
    }
}
