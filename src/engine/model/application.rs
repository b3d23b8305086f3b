//! Whose objects a run is about, where they are, and who runs it.

use std::sync::Arc;

use super::{Containers, Listener, Memory, ObjectId, Owner, Progress, owner::Label};
use crate::cluster::{Cluster, Metadata, Resource};

/// What every stage of the engine is given.
#[derive(Clone)]
pub struct Application {
    pub cluster: Cluster,
    pub owner: Owner,
    pub host: Host,
    pub listener: Listener,
    pub containers: Option<Arc<dyn Containers>>,
    /// What the command line gives it, which a reconcile stores.
    pub memory: Option<Arc<Memory>>,
}

/// Who runs an application.
#[derive(Clone)]
pub enum Host {
    /// Juju, which owns some names and may sweep objects up.
    Juju(JujuRelease),
    /// The command line.
    Standalone,
    /// A controller, for a parent that finds its components' inventories by this label.
    Component(Label),
    /// A controller, for one parent. Its children are their own inventory.
    Parent(Arc<Parent>),
}

/// The releases of Juju that treat an application's objects differently.
#[derive(Clone, Copy, PartialEq)]
pub enum JujuRelease {
    /// It takes some names for the remains of an older kind of charm.
    Three,
    /// It may not wait for the hook `remove`.
    Four,
    /// The release is not known, as only a hook is told it.
    Unknown,
}

/// The object that a controller reconciles for.
///
/// It comes from a tenant and the controller is privileged, so it gets only objects of the declared
/// kinds, only in its own namespace, and never one that was there before.
pub struct Parent {
    pub resource: Resource,
    pub metadata: Metadata,
    /// The kinds that its children may have, as far as they are served.
    pub child_kinds: Vec<Resource>,
}

impl Application {
    /// Tells the driver's listener what the run is doing.
    pub fn announce(&self, progress: Progress) {
        (self.listener)(progress);
    }

    /// The name for logs: a parent's kind and name, or else `APP in NAMESPACE`.
    pub fn name(&self) -> String {
        match &self.host {
            Host::Parent(parent) => {
                let Metadata {
                    namespace, name, ..
                } = &parent.metadata;
                let id = ObjectId::new(parent.resource.group_kind(), namespace.as_deref(), name);
                format!("{id:#}")
            }
            _ => self.owner.to_string(),
        }
    }

    /// Whether Juju made this object for the application.
    pub fn is_jujus(&self, id: &ObjectId) -> bool {
        self.host.is_juju() && self.owner.is_jujus(id)
    }
}

impl Host {
    /// Whether Juju, of any release, runs the application.
    pub fn is_juju(&self) -> bool {
        matches!(self, Self::Juju(_))
    }

    /// Whether the application may be removed without the hook `remove` finishing, as under Juju 4.
    pub fn may_skip_removal(&self) -> bool {
        matches!(self, Self::Juju(JujuRelease::Four))
    }

    /// Whether a Secret lists the objects. A parent's children carry their own records instead.
    pub fn has_stored_inventory(&self) -> bool {
        !matches!(self, Self::Parent(_))
    }

    /// Whether it may take over an object, or fields, that someone else had.
    pub fn may_adopt(&self) -> bool {
        !matches!(self, Self::Parent(_))
    }

    /// Whether the run goes through the charm's own steps, and not those of a controller.
    pub fn runs_the_charms_steps(&self) -> bool {
        !matches!(self, Self::Parent(_))
    }

    /// Whether the run is one pass of a controller, which watches the cluster and passes again by itself.
    pub fn is_in_a_pass(&self) -> bool {
        matches!(self, Self::Parent(_))
    }

    /// Whether a tenant's input decides the objects, which then reach no further than that tenant may.
    pub fn serves_a_tenant(&self) -> bool {
        matches!(self, Self::Parent(_))
    }
}
