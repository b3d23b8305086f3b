//! Reconciling for a controller's parent object, whose children are their own inventory.
//!
//! A parent comes from a tenant and the controller is privileged, so it gets only objects of the
//! declared kinds, only in its own namespace, and never one that was there before.

use std::{collections::HashMap, sync::Arc};

use anyhow::ensure;
use serde_json::{Value, json};

use crate::engine::{
    Cause, Engine, ObjectId, Options, Owner, Problem, RemovalPolicy, Report, body, fields,
    id::{CRD, NAMESPACE},
    inventory::{Applied, Entry, Fingerprint, Inventory, Store, Traits},
    planner::Target,
    problem::Result,
    run::Run,
    sources::Sources,
};
use crate::{
    cluster::{Cluster, Live, Metadata, Pick, Resource},
    render::{Renderer, Scope},
};

/// The annotation that holds the digest of a child's body, as an inventory otherwise would.
const DIGEST: &str = "kubecharm/digest";

pub struct Parent {
    pub resource: Resource,
    pub metadata: Metadata,
    /// The kinds that its children may have, as far as they are served.
    pub child_kinds: Vec<Resource>,
}

impl Engine {
    /// `namespace` is where the children of a cluster-scoped parent go if they name none.
    pub fn for_parent(cluster: Cluster, controller: &str, namespace: &str, parent: Parent) -> Self {
        let owner = Owner::of_parent(controller, namespace, &parent.metadata);
        Self {
            parent: Some(Arc::new(parent)),
            ..Self::new(cluster, owner)
        }
    }

    /// Runs the renderer's steps without waiting. Also returns the names that they got as far as defining.
    pub async fn reconcile_children(
        &self,
        renderer: &Renderer<'_>,
        policy: RemovalPolicy,
    ) -> (Report, Scope) {
        let (mut report, mut sources) = (Report::default(), Sources::new(self, renderer));
        let rendered = sources.render_from(0).await;
        let mut scope = sources.reached.clone();
        let ending = async {
            rendered?;
            let mut run = Run::new(
                self,
                sources,
                Store::load(self).await?,
                policy,
                Options::default(),
            )?;
            let ending = run.all_steps(&mut report).await;
            scope = run.sources.reached.clone();
            ending
        };
        let ending = ending.await;
        (report.conclude(ending), scope)
    }

    /// Carries out the lookups of steps that have no templates. Fails with what they wait for.
    pub async fn pass_through(&self, renderer: &Renderer<'_>) -> Result<()> {
        Sources::render(self, renderer, false)
            .await?
            .gap
            .map_or(Ok(()), |(_, why)| Err(why))
    }

    /// The parent's children, from the cache.
    pub async fn children(&self) -> Result<Vec<(&Resource, Live)>> {
        let (mut children, selector) = (
            Vec::new(),
            format!("{}={}", self.owner.label, self.owner.mark),
        );
        let Some(parent) = &self.parent else {
            return Ok(children);
        };
        for kind in &parent.child_kinds {
            let found = self
                .cluster
                .find(
                    kind,
                    parent.metadata.namespace.as_deref(),
                    Pick::Labelled(&selector),
                )
                .await?;
            // Controllers copy labels to what they spawn, but give it their own owner reference.
            let is_spawned = |live: &Live| {
                fields::applied_by(&live.metadata, &self.owner.manager).is_none()
                    && !parent.is_referenced_by(&live.metadata)
            };
            children.extend(
                found
                    .into_iter()
                    .filter(|live| !is_spawned(live))
                    .map(|live| (kind, live)),
            );
        }
        Ok(children)
    }

    /// An inventory made of what the children say of themselves, and the children.
    pub(in crate::engine) async fn inventory_of_children(
        &self,
    ) -> Result<(Inventory, HashMap<ObjectId, Live>)> {
        let (mut inventory, mut children) = (Inventory::default(), HashMap::new());
        for (kind, live) in self.children().await? {
            let id = ObjectId::of(kind, &live);
            let applied = Applied {
                digest: live
                    .metadata
                    .annotations
                    .get(DIGEST)
                    .cloned()
                    .unwrap_or_default(),
                seen: Fingerprint::of(&id, &live.metadata, &self.owner.manager),
                ..Applied::default()
            };
            let traits = Traits::recovered(kind, &id, &live.metadata);
            inventory.objects.insert(
                id.clone(),
                Entry {
                    traits,
                    created: true,
                    applied: Some(applied),
                },
            );
            children.insert(id, live);
        }
        Ok((inventory, children))
    }
}

impl Parent {
    /// Fails for an object that the parent may not have.
    pub(in crate::engine) fn admit(&self, target: &Target) -> anyhow::Result<()> {
        let Target { id, file, .. } = target;
        let is_declared = self
            .child_kinds
            .iter()
            .any(|kind| id.is((&kind.group, &kind.kind)));
        ensure!(
            is_declared || target.is_unresolved(),
            "templates/{file}: {} is not among the controller's `children`",
            id.kind
        );
        if let Some(namespace) = &self.metadata.namespace {
            ensure!(
                id.namespace.as_ref() == Some(namespace),
                "{id:#} is outside the namespace {namespace} of its parent"
            );
        }
        Ok(())
    }

    /// Garbage collection asks no guard, so what must not go unchecked gets no reference.
    pub(in crate::engine) fn refer(&self, id: &ObjectId, traits: &Traits, body: &mut Value) {
        let takes_claims =
            body["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
        body::remove(&mut body["metadata"], "ownerReferences");
        if !(traits.keep || takes_claims || id.is_volume() || id.is(CRD) || id.is(NAMESPACE)) {
            let (
                Self {
                    resource, metadata, ..
                },
                api_version,
            ) = (self, self.resource.api_version());
            body["metadata"]["ownerReferences"] = json!([{"apiVersion": api_version, "kind": resource.kind, "name": metadata.name, "uid": metadata.uid, "controller": true}]);
        }
    }

    pub(in crate::engine) fn stamp(body: &mut Value, digest: &str) {
        body::mark(body, "annotations", DIGEST, digest);
    }

    fn is_referenced_by(&self, object: &Metadata) -> bool {
        object
            .owner_references
            .iter()
            .any(|reference| reference.uid == self.metadata.uid)
    }

    /// Makes the apply of `body` fail unless the object is the parent's, or does not exist.
    pub(in crate::engine) fn confine(
        &self,
        owner: &Owner,
        live: Option<&Live>,
        body: &mut Value,
    ) -> Result<()> {
        match live.map(|live| &live.metadata) {
            // No object has this version, and the server ignores it when it creates one.
            None => body["metadata"]["resourceVersion"] = "1".into(),
            Some(live) if owner.has_marked(live) || self.is_referenced_by(live) => {
                body["metadata"]["uid"] = live.uid.as_str().into()
            }
            Some(_) => {
                let (kind, name) = (&self.resource.kind, &self.metadata.name);
                return Err(Problem::blocked(format!(
                    "it exists and does not belong to {kind}/{name}; delete it or choose another name"
                )));
            }
        }
        Ok(())
    }

    /// Fails if the parent has changed since the cached copy that this run rests on.
    pub(in crate::engine) async fn check_current(&self, cluster: &Cluster) -> Result<()> {
        let current = cluster
            .api(&self.resource, self.metadata.namespace.as_deref())
            .get(&self.metadata.name)
            .await?;
        let is_current = current
            .is_some_and(|live| live.metadata.resource_version == self.metadata.resource_version);
        if is_current {
            Ok(())
        } else {
            Err(Problem::new(Cause::Raced, "the parent has changed"))
        }
    }
}
