//! Rebuilding a lost inventory from the marks on the objects.

use super::{Entry, Inventory, Traits};
use crate::{
    cluster::{Class, Metadata, Query, Resource},
    engine::{Engine, ObjectId, body, concurrently, fields, id, problem::Result},
};

impl Traits {
    /// What an object says of itself.
    pub fn recovered(kind: &Resource, id: &ObjectId, object: &Metadata) -> Self {
        Self {
            version: kind.version.clone(),
            plural: kind.plural.clone(),
            step: "recovered".into(),
            keep: body::has_flag(object, body::KEEP),
            holds_data: id.is(id::CRD) || id.is(id::NAMESPACE) || id.is_volume(),
            ..Self::default()
        }
    }
}

impl Inventory {
    /// Adds every object that bears the application's mark. Their steps are unknown, and as none
    /// counts as created by us, no Namespace among them will be deleted.
    pub async fn rebuild(&mut self, engine: &Engine) -> Result<()> {
        let discovery = engine.cluster.discovery().await?;
        let query = Query::labels(format!("{},!kubecharm/inventory", engine.owner.label));
        let kinds: Vec<_> = discovery
            .stored_kinds()
            .filter(|resource| {
                resource.kind != "Event" && !discovery.stale_groups().contains(&resource.group)
            })
            .collect();
        let lists = concurrently(kinds.iter().map(|resource| async {
            match engine.cluster.api(resource, None).list(&query).await {
                // Whoever may not look everywhere has probably not written everywhere.
                Err(error) if error.class == Class::Forbidden && resource.namespaced => {
                    engine
                        .cluster
                        .api(resource, Some(&engine.owner.namespace))
                        .list(&query)
                        .await
                }
                listed => listed,
            }
        }));
        for (resource, listed) in kinds.iter().zip(lists.await) {
            let objects = match listed {
                // Someone else's broken or forbidden kind must not stop us for good.
                Err(error)
                    if matches!(
                        error.class,
                        Class::Forbidden | Class::NotServed | Class::WebhookDown
                    ) =>
                {
                    tracing::debug!(
                        "cannot look for our objects among {}: {error}",
                        resource.plural
                    );
                    continue;
                }
                listed => listed?,
            };
            for live in objects {
                let id = ObjectId::of(resource, &live);
                // Controllers copy labels to what they spawn, but not our field manager.
                let is_released = engine.owner.other_marks(&live.metadata).next().is_some();
                if fields::applied_by(&live.metadata, &engine.owner.manager).is_none()
                    && !is_released
                {
                    continue;
                }
                let traits = Traits::recovered(resource, &id, &live.metadata);
                self.objects.entry(id).or_insert(Entry {
                    traits,
                    created: false,
                    applied: None,
                });
            }
        }
        if !self.objects.is_empty() {
            tracing::warn!(
                "the inventory was lost; rebuilt it from {} marked objects",
                self.objects.len()
            );
        }
        Ok(())
    }
}
