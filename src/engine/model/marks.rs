//! Every label, annotation and field manager that kubecharm writes or looks for.

pub use crate::render::{CREATE_ONLY, KEEP, RECREATE};

/// The annotation whose expression over `object` replaces the health rule of its kind.
pub const READY_WHEN: &str = "kubecharm/ready-when";
/// The annotation that holds the digest of a child's body, as an inventory otherwise would.
pub const DIGEST: &str = "kubecharm/digest";

/// The annotation on a pod template by which a rotation rolls the pods.
pub const ROTATED: &str = "kubecharm/rotated";

/// How the label on an application's objects starts.
pub const OWNER_PREFIX: &str = "kubecharm/owner.";
/// How the annotation or label starts by which an object proves which content an application last gave it.
pub const PROOF_PREFIX: &str = "kubecharm/proof.";
/// How the label on a parent's children starts.
pub const PARENT_PREFIX: &str = "kubecharm/parent.";
/// How the label on the objects and inventories of a parent's components starts.
pub const COMPONENT_PREFIX: &str = "kubecharm/component-of.";

/// How the name of an inventory's Secret starts.
pub const INVENTORY_PREFIX: &str = "kubecharm.";
pub const INVENTORY_TYPE: &str = "kubecharm/inventory";
/// The label that tells others whether an inventory is [`LIVE`] or [`TORN_DOWN`], without its data.
pub const INVENTORY_STATE: &str = "kubecharm/inventory";
pub const LIVE: &str = "live";
pub const TORN_DOWN: &str = "torn-down";

/// The label on the Secrets that an application keeps beside its inventory, which says what each holds.
pub const STORE: &str = "kubecharm/store";
/// How the type of those Secrets starts.
pub const VAULT_TYPE_PREFIX: &str = "kubecharm/";
/// The label on a Job that an action has started.
pub const ACTION: &str = "kubecharm/action";

/// The label on the object of a chart's hook, with a digest of the application's namespace and name.
pub const HOOK_OF: &str = "kubecharm/hook-of";
/// The annotation that tells which run of the hook the object is.
pub const HOOK_ATTEMPT: &str = "kubecharm/hook-attempt";

/// How an application's field manager starts.
pub const MANAGER_PREFIX: &str = "kubecharm/";
/// How a controller's field manager starts.
pub const CONTROLLER_MANAGER_PREFIX: &str = "kubecharm-controller/";
/// Writes what belongs to no application's templates: its namespace, and a controller's Lease.
pub const PLAIN_MANAGER: &str = "kubecharm";
/// Changes marks outside an apply.
pub const LABELS_MANAGER: &str = "kubecharm-labels";
/// Replaces an object to remove what an apply cannot. The apply that follows inherits its fields.
pub const REPAIR_MANAGER: &str = "kubecharm-repair";
/// Holds the schema of a CRD that refuses new instances, as it is about to be deleted.
pub const SEAL_MANAGER: &str = "kubecharm-seal";
/// Changes the ports of Juju's own Service.
pub const PORTS_MANAGER: &str = "kubecharm-ports";
/// Holds the annotation that rolls pods. Our own next apply would drop it, and so roll them again.
pub const RESTART_MANAGER: &str = "kubecharm-restart";
/// Sets the limits of the containers in Juju's own pod.
pub const LIMITS_MANAGER: &str = "kubecharm-limits";
/// Holds `replicas` from when we drop it until an autoscaler scales. Unheld, it would reset to 1.
pub const AUTOSCALED_MANAGER: &str = "kubecharm-autoscaled";

/// Juju's webhook skips objects with this label.
pub const JUJU_OPT_OUT: &str = "model.juju.is/disable-webhook";
pub const JUJU_CREATED_BY: &str = "app.juju.is/created-by";
pub const JUJU_MODEL: &str = "model.juju.is/name";
/// A namespace that has neither is an older model's, in which Juju goes by [`JUJU_CREATED_BY`] alone.
pub const JUJU_IDS: [&str; 2] = ["model.juju.is/id", "controller.juju.is/id"];
/// What Juju's webhook sets, besides [`MANAGED_BY`].
pub const JUJU_LABELS: [&str; 4] = [JUJU_CREATED_BY, JUJU_MODEL, JUJU_IDS[0], JUJU_IDS[1]];
pub const APP_NAME: &str = "app.kubernetes.io/name";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// The Lease by which an application's controllers choose their leader.
pub fn lease_name(app: &str) -> String {
    format!("kubecharm.{app}")
}

/// `APP-history` is the ConfigMap by which a chart that was imported as templates knows whether it is the first.
pub const HISTORY: &str = "history";
