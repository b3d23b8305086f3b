//! Keeping objects out of Juju's own clean-up.
//!
//! From 3.6.11 Juju labels whatever a charm writes, and deletes it with the application: CRDs too,
//! and with them every instance. Whatever we might keep therefore opts out and sheds those labels.
//! The rest stays labelled, so that Juju clears it away even after `remove-application --force`.

use serde_json::{Map, Value, json};

use crate::cluster::{Api, Live, Metadata, Query, View};
use crate::engine::{
    Engine, ObjectId, Owner, RemovalPolicy, concurrently, fields,
    id::CRD,
    inventory::{Inventory, Traits},
    problem::Result,
    reads::{Freshness, Read, Unread},
};

/// Juju's webhook skips objects with this label.
pub const OPT_OUT: &str = "model.juju.is/disable-webhook";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const CREATED_BY: &str = "app.juju.is/created-by";
const MODEL: &str = "model.juju.is/name";
const JUJUS_LABELS: [&str; 4] = [
    CREATED_BY,
    MODEL,
    "model.juju.is/id",
    "controller.juju.is/id",
];
/// The field manager of changes to marks that are made outside an apply.
pub const MANAGER: &str = "kubecharm-labels";

/// Juju's own objects need their labels, whatever we would like.
pub fn applies_to(engine: &Engine, id: &ObjectId) -> bool {
    engine.under_juju && !engine.owner.is_jujus(id)
}

pub fn may_be_kept(traits: &Traits, policy: RemovalPolicy) -> bool {
    match policy {
        RemovalPolicy::KeepAll => true,
        RemovalPolicy::KeepData => traits.keep || traits.holds_data,
        RemovalPolicy::DeleteAll => traits.keep,
    }
}

/// Whether Juju's clean-up may take an object.
#[derive(Clone, Copy, PartialEq)]
pub enum Exposure {
    Shielded,
    Sweepable,
    /// Not ours to say.
    AsItIs,
}

impl Exposure {
    pub fn of(
        engine: &Engine,
        id: &ObjectId,
        traits: &Traits,
        policy: RemovalPolicy,
        live: &Metadata,
    ) -> Self {
        if !applies_to(engine, id) {
            Self::AsItIs
        } else if traits.unswept
            || may_be_kept(traits, policy)
            || engine.owner.other_marks(live).next().is_some()
        {
            Self::Shielded
        } else {
            Self::Sweepable
        }
    }

    /// The labels to set or remove next, if any. The webhook looks at the old object too, so Juju's
    /// labels can only be shed by a second write.
    pub fn next_change(self, live: &Metadata, our_manager: &str) -> Option<Map<String, Value>> {
        let is_set_by =
            |manager, label| fields::holds(live, manager, &["metadata", "labels", label]);
        let mut labels = Map::new();
        match (self, live.labels.contains_key(OPT_OUT)) {
            (Self::Shielded, false) => drop(labels.insert(OPT_OUT.into(), "true".into())),
            (Self::Shielded, true) => {
                let managed_by = live
                    .labels
                    .get(MANAGED_BY)
                    .filter(|value| *value == "juju")
                    .map(|_| MANAGED_BY);
                let present = JUJUS_LABELS
                    .into_iter()
                    .filter(|label| live.labels.contains_key(*label))
                    .chain(managed_by);
                labels.extend(
                    present
                        .filter(|label| !is_set_by(our_manager, label))
                        .map(|label| (label.into(), Value::Null)),
                );
            }
            // An operator who opted an object out by hand has their reasons.
            (Self::Sweepable, true)
                if is_set_by(MANAGER, OPT_OUT) || is_set_by(our_manager, OPT_OUT) =>
            {
                labels.insert(OPT_OUT.into(), Value::Null);
            }
            _ => {}
        }
        Some(labels).filter(|labels| !labels.is_empty())
    }

    /// Changes the object's labels to match, and returns it as it then is.
    pub async fn enforce(self, api: &Api, mut live: Live, our_manager: &str) -> Result<Live> {
        for _ in 0..2 {
            let Some(labels) = self.next_change(&live.metadata, our_manager) else {
                break;
            };
            let patch = json!({"metadata": {"uid": live.metadata.uid, "labels": labels}});
            live = api.merge(&live.metadata.name, &patch, MANAGER).await?;
        }
        Ok(live)
    }
}

impl Engine {
    /// Relabels every object for a new policy. It needs no templates, so it works while the charm is blocked.
    pub(in crate::engine) async fn change_policy(
        &self,
        inventory: &mut Inventory,
        policy: RemovalPolicy,
    ) -> Result<()> {
        if inventory.policy != policy && self.under_juju {
            let discovery = self.cluster.discovery().await?;
            let entries = || inventory.objects.iter();
            let reads = entries().map(|(id, entry)| Read {
                id,
                version: &entry.traits.version,
                view: View::Metadata,
            });
            let found = self
                .read_all(&reads.collect::<Vec<_>>(), Freshness::Consistent)
                .await?;
            let relabelled = entries().zip(found).map(async |((id, entry), found)| {
                match (found, self.api(&discovery, id, &entry.traits.version)) {
                    (Ok(Some(live)), Some(api)) if entry.describes(&live.metadata, &self.owner) => {
                        let exposure =
                            Exposure::of(self, id, &entry.traits, policy, &live.metadata);
                        exposure
                            .enforce(&api, live, &self.owner.manager)
                            .await
                            .map(drop)
                            .map_err(|why| why.about(id))
                    }
                    (Err(Unread::Failed(problem)), _) => Err(problem),
                    _ => Ok(()),
                }
            });
            concurrently(relabelled)
                .await
                .into_iter()
                .collect::<Result<()>>()?;
        }
        inventory.policy = policy;
        Ok(())
    }

    /// Shields the CRDs in use that Juju counts as the application's although we never applied them,
    /// as when a refresh from another charm blocked.
    pub(in crate::engine) async fn shield_inherited(&self, policy: RemovalPolicy) -> Result<()> {
        if !self.under_juju || policy == RemovalPolicy::DeleteAll {
            return Ok(());
        }
        let (
            api,
            Owner {
                app,
                namespace,
                manager,
                ..
            },
        ) = (self.definitions(), &self.owner);
        let labelled = api
            .list(&Query::labels(format!(
                "{CREATED_BY}={app},{MODEL}={namespace}"
            )))
            .await?;
        let shielded = labelled.into_iter().map(async |crd| {
            let is_unused = policy != RemovalPolicy::KeepAll
                && self
                    .first_instances(&crd.metadata.name, 1)
                    .await
                    .is_ok_and(|page| page.is_empty());
            if !is_unused {
                tracing::info!(
                    "kept {}/{}: it is not ours, and may have instances",
                    CRD.1,
                    crd.metadata.name
                );
                Exposure::Shielded.enforce(&api, crd, manager).await?;
            }
            Ok(())
        });
        concurrently(shielded).await.into_iter().collect()
    }
}
