//! Whether a namespace holds anything that is not ours.

use std::collections::{HashMap, HashSet};

use crate::{
    cluster::{
        Class, Discovery, Metadata, OwnerReference, Query, concurrently, group_of, kinds::SECRET,
    },
    engine::{
        model::{Application, ObjectId, Owner, Problem, Result, marks},
        observe::definitions,
    },
};

/// How far owner references are followed, as they can form a cycle.
const MAX_DEPTH: usize = 16;

/// An object in `namespace` that is neither among the UIDs `ours`, spawned by them, nor Kubernetes' own furniture.
pub async fn stranger_in(
    app: &Application,
    namespace: &str,
    ours: &HashSet<String>,
) -> Result<Option<ObjectId>> {
    let discovery = app.cluster.rediscover().await?;
    if let Some(group) = discovery.stale_groups().first() {
        return Err(Problem::pending(format!(
            "the API group {group} does not answer"
        )));
    }
    let contents = Contents {
        owner: &app.owner,
        discovery: &discovery,
        objects: everything_in(app, &discovery, namespace).await?,
        ours,
    };
    let strangers = contents
        .objects
        .values()
        .filter(|object| object.id.is_volume() || !contents.is_expendable(object, 0));
    Ok(strangers.map(|object| &object.id).min().cloned())
}

struct Object {
    id: ObjectId,
    metadata: Metadata,
}

/// Every object in the namespace but events, by UID. It takes one list for each kind.
async fn everything_in(
    app: &Application,
    discovery: &Discovery,
    namespace: &str,
) -> Result<HashMap<String, Object>> {
    let cluster = &app.cluster;
    let kinds: Vec<_> = discovery
        .stored_kinds()
        .filter(|kind| kind.namespaced && kind.kind != "Event")
        .collect();
    let lists = kinds.iter().map(async |kind| {
        cluster
            .api(kind, Some(namespace))
            .list(&Query::default())
            .await
    });
    let mut objects = HashMap::new();
    for (kind, listed) in kinds.iter().zip(concurrently(lists).await) {
        // Discovery lags behind the deletion of a CRD, such as one of ours a moment ago.
        if listed
            .as_ref()
            .is_err_and(|error| error.class == Class::NotServed)
            && definitions::is_undefined(cluster, &kind.plural, &kind.group).await?
        {
            continue;
        }
        for live in listed? {
            let object = Object {
                id: ObjectId::of(kind, &live),
                metadata: live.metadata,
            };
            objects.insert(object.metadata.uid.clone(), object);
        }
    }
    Ok(objects)
}

struct Contents<'a> {
    owner: &'a Owner,
    discovery: &'a Discovery,
    objects: HashMap<String, Object>,
    ours: &'a HashSet<String>,
}

impl Contents<'_> {
    fn is_expendable(&self, object: &Object, depth: usize) -> bool {
        if self.is_furniture(object) || self.ours.contains(&object.metadata.uid) {
            return true;
        }
        let owners = &object.metadata.owner_references;
        !owners.is_empty()
            && owners
                .iter()
                .all(|owner| self.is_expendable_owner(owner, depth))
    }

    fn is_furniture(&self, Object { id, metadata }: &Object) -> bool {
        match id.group_kind() {
            ("", "ServiceAccount") => id.name == "default",
            ("", "ConfigMap") => id.name == "kube-root-ca.crt",
            SECRET => metadata.label(marks::INVENTORY_STATE) == Some(marks::TORN_DOWN),
            // They have no owner reference, but the labels of their Service.
            ("", "Endpoints") => self.owner.has_marked(metadata),
            _ => false,
        }
    }

    fn is_expendable_owner(&self, reference: &OwnerReference, depth: usize) -> bool {
        if let Some(owner) = self.objects.get(&reference.uid) {
            return depth < MAX_DEPTH && self.is_expendable(owner, depth + 1);
        }
        // An owner that would be here but is gone leaves only garbage.
        let kind = self
            .discovery
            .preferred(group_of(&reference.api_version), &reference.kind);
        self.ours.contains(&reference.uid) || kind.is_some_and(|kind| kind.namespaced)
    }
}
