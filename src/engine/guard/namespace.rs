//! Whether a namespace holds anything that is not ours.

use std::collections::{HashMap, HashSet};

use crate::{
    cluster::{Class, Discovery, Metadata, Query},
    engine::{Engine, ObjectId, Problem, concurrently, inventory::STATE_LABEL, problem::Result},
};

/// An object in `namespace` that is neither among `ours`, spawned by them, nor Kubernetes' own furniture.
pub async fn stranger_in(
    engine: &Engine,
    namespace: &str,
    ours: &HashSet<String>,
) -> Result<Option<ObjectId>> {
    let discovery = engine.cluster.rediscover().await?;
    if let Some(group) = discovery.stale_groups().first() {
        return Err(Problem::pending(format!(
            "the API group {group} does not answer"
        )));
    }
    let kinds: Vec<_> = discovery
        .stored_kinds()
        .filter(|kind| kind.namespaced && kind.kind != "Event")
        .collect();
    let lists = kinds.iter().map(async |kind| {
        engine
            .cluster
            .api(kind, Some(namespace))
            .list(&Query::default())
            .await
    });
    let mut objects = HashMap::new();
    for (kind, listed) in kinds.iter().zip(concurrently(lists).await) {
        let listed = match listed {
            // Discovery lags behind the deletion of a CRD, such as one of ours a moment ago.
            Err(error)
                if error.class == Class::NotServed
                    && engine.is_undefined(&kind.plural, &kind.group).await? =>
            {
                continue;
            }
            listed => listed?,
        };
        objects.extend(listed.into_iter().map(|live| {
            (
                live.metadata.uid.clone(),
                (ObjectId::of(kind, &live), live.metadata),
            )
        }));
    }
    let contents = Contents {
        engine,
        discovery: &discovery,
        objects: &objects,
        ours,
    };
    let strangers = objects
        .values()
        .filter(|(id, object)| id.is_volume() || !contents.is_expendable(id, object, 0));
    Ok(strangers.map(|(id, _)| id).min().cloned())
}

struct Contents<'a> {
    engine: &'a Engine,
    discovery: &'a Discovery,
    objects: &'a HashMap<String, (ObjectId, Metadata)>,
    ours: &'a HashSet<String>,
}

impl Contents<'_> {
    /// Owner references can form a cycle.
    const MAX_DEPTH: usize = 16;

    fn is_expendable(&self, id: &ObjectId, object: &Metadata, depth: usize) -> bool {
        let is_furniture = match id.group_kind() {
            ("", "ServiceAccount") => id.name == "default",
            ("", "ConfigMap") => id.name == "kube-root-ca.crt",
            ("", "Secret") => object
                .labels
                .get(STATE_LABEL)
                .is_some_and(|state| state == "torn-down"),
            // They have no owner reference, but the labels of their Service.
            ("", "Endpoints") => self.engine.owner.has_marked(object),
            _ => false,
        };
        let is_spawned = || {
            !object.owner_references.is_empty()
                && object.owner_references.iter().all(|reference| {
                    match self.objects.get(&reference.uid) {
                        Some((id, owner)) => {
                            depth < Self::MAX_DEPTH && self.is_expendable(id, owner, depth + 1)
                        }
                        // An owner that would be here but is gone leaves only garbage.
                        None => {
                            self.ours.contains(&reference.uid)
                                || self
                                    .discovery
                                    .preferred(reference.group(), &reference.kind)
                                    .is_some_and(|kind| kind.namespaced)
                        }
                    }
                })
        };
        is_furniture || self.ours.contains(&object.uid) || is_spawned()
    }
}
