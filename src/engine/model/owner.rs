//! The marks by which an application knows its objects. They are stored in clusters, so they never change.
//!
//! - The manager is `kubecharm/NAMESPACE/APP`. Beyond 128 bytes it is cut, and ends in a digest.
//! - The label is `kubecharm/owner.APP.HASH: NAMESPACE`, with at most 44 characters of `APP`.
//! - The proof is `kubecharm/proof.APP.HASH: BODY.NAMESPACE`, both as digests. It is an annotation, but on a
//!   Deployment a label.

use std::fmt;

use serde_json::Value;

use super::{ObjectId, body, digest, marks};
use crate::cluster::{
    Metadata,
    kinds::{CONFIG_MAP, DEPLOYMENT, RBAC, SECRET, SERVICE, SERVICE_ACCOUNT, STATEFUL_SET},
};

const LONGEST_MANAGER: usize = 128;

/// An application: a name in a namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub namespace: String,
    pub app: String,
    /// The key of the label on its objects. Each owner has its own key,
    /// so that sharing an object is no conflict.
    pub label: String,
    /// The value of that label.
    pub mark: String,
    /// Its field manager.
    pub manager: String,
}

impl Owner {
    /// Derives the label and the field manager of the application `app` in `namespace`.
    pub fn new(namespace: &str, app: &str) -> Self {
        let unique = digest([namespace.as_bytes(), app.as_bytes()]);
        let short_app: String = app.chars().take(44).collect();
        let mut manager = format!("{}{namespace}/{app}", marks::MANAGER_PREFIX);
        if manager.len() > LONGEST_MANAGER {
            manager.truncate(manager.floor_char_boundary(LONGEST_MANAGER - unique.len()));
            manager.push_str(&unique);
        }
        let label = format!("{}{short_app}.{}", marks::OWNER_PREFIX, &unique[..12]);
        Self {
            namespace: namespace.into(),
            app: app.into(),
            label,
            mark: namespace.into(),
            manager,
        }
    }

    /// The marks of a controller's parent. All parents share a key, so that one watch covers their children.
    /// The value goes by name, so that a parent made anew finds the volumes kept from its namesake.
    pub fn of_parent(controller: &str, namespace: &str, parent: &Metadata) -> Self {
        Self {
            namespace: namespace.into(),
            app: parent.name.clone(),
            label: format!("{}{controller}", marks::PARENT_PREFIX),
            mark: digest([
                parent.namespace.as_deref().unwrap_or_default().as_bytes(),
                parent.name.as_bytes(),
            ]),
            manager: format!("{}{controller}", marks::CONTROLLER_MANAGER_PREFIX),
        }
    }

    /// For a parent, the label on its components' objects and inventories.
    pub fn component_label(&self, controller: &str) -> Label {
        Label {
            key: format!("{}{controller}", marks::COMPONENT_PREFIX),
            value: self.mark.clone(),
        }
    }

    /// The key of an object's proof. Each owner has its own, as with its label.
    pub fn proof_key(&self) -> String {
        self.label
            .replacen(marks::OWNER_PREFIX, marks::PROOF_PREFIX, 1)
    }

    /// Puts on a body which content it is, and where it goes: a copy in another namespace proves nothing.
    pub fn add_proof(&self, id: &ObjectId, content: &str, body: &mut Value) {
        // An annotation would raise a Deployment's generation, and a label could end up in a selector
        // that an operator derives from it.
        let map = if id.is(DEPLOYMENT) {
            "labels"
        } else {
            "annotations"
        };
        let proof = format!("{content}.{}", place(id.namespace.as_deref()));
        body::mark(body, map, &self.proof_key(), &proof);
    }

    /// The digest of the content that we last gave this very object, if it says.
    pub fn proven_digest<'m>(&self, metadata: &'m Metadata) -> Option<&'m str> {
        let key = self.proof_key();
        let proof = metadata
            .annotations
            .get(&key)
            .or(metadata.labels.get(&key))?;
        let (content, given_at) = proof.split_once('.')?;
        (given_at == place(metadata.namespace.as_deref())).then_some(content)
    }

    /// Whether the object has this owner's label, with this owner's value.
    pub fn has_marked(&self, metadata: &Metadata) -> bool {
        metadata.labels.get(&self.label) == Some(&self.mark)
    }

    /// The labels that other applications put on an object, each with its application's namespace.
    pub fn other_marks<'a>(
        &'a self,
        metadata: &'a Metadata,
    ) -> impl Iterator<Item = (&'a String, &'a String)> {
        metadata
            .labels
            .iter()
            .filter(|(key, _)| key.starts_with(marks::OWNER_PREFIX) && **key != self.label)
    }

    /// Whether `manager` is that of some other application.
    pub fn is_other_manager(&self, manager: &str) -> bool {
        manager.starts_with(marks::MANAGER_PREFIX) && manager != self.manager
    }

    /// Whether Juju creates this object for the application. Losing it can cut the charm's own access.
    pub fn is_jujus(&self, id: &ObjectId) -> bool {
        if matches!(
            id.group_kind(),
            (RBAC, "ClusterRole" | "ClusterRoleBinding")
        ) {
            return self.jujus_cluster_roles().contains(&id.name);
        }
        let Some(suffix) = self.suffix_of(id) else {
            return false;
        };
        match id.group_kind() {
            STATEFUL_SET | SERVICE_ACCOUNT | (RBAC, "Role" | "RoleBinding") => suffix.is_empty(),
            SERVICE => matches!(suffix, "" | "-endpoints"),
            SECRET => matches!(suffix, "-application-config" | "-charm-secret"),
            _ => false,
        }
    }

    /// What Juju's own ClusterRole may be called. It goes by the model, and only the model `controller`
    /// has a namespace of another name.
    pub fn jujus_cluster_roles(&self) -> Vec<String> {
        let mut names = vec![format!("{}-{}", self.namespace, self.app)];
        if self.namespace.starts_with("controller-") {
            names.push(format!("controller-{}", self.app));
        }
        names
    }

    /// Whether the application's namespace is that of Juju's `model`.
    pub fn is_in_model(&self, model: &str) -> bool {
        self.namespace == model
            || (model == "controller" && self.namespace.starts_with("controller-"))
    }

    /// Whether a Juju 3 controller takes this object for the remains of a pod-spec charm when it
    /// starts. It then deletes the application's pod and its access.
    pub fn is_fatal_under_juju_3(&self, id: &ObjectId) -> bool {
        let Some(suffix) = self.suffix_of(id) else {
            return false;
        };
        match id.group_kind() {
            STATEFUL_SET | DEPLOYMENT | SERVICE | SERVICE_ACCOUNT => suffix == "-operator",
            (RBAC, "Role" | "RoleBinding") => suffix == "-operator",
            CONFIG_MAP => matches!(suffix, "-operator-config" | "-configurations-config"),
            SECRET => suffix == "-juju-operator-secret",
            _ => false,
        }
    }

    /// What follows the application's name in that of an object of its namespace.
    fn suffix_of<'i>(&self, id: &'i ObjectId) -> Option<&'i str> {
        if id.namespace.as_ref() != Some(&self.namespace) {
            return None;
        }
        id.name.strip_prefix(&self.app)
    }
}

/// A digest of the namespace, whose name may be too long for a label's value.
fn place(namespace: Option<&str>) -> String {
    digest([namespace.unwrap_or_default().as_bytes()])
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} in {}", self.app, self.namespace)
    }
}

#[derive(Clone)]
pub struct Label {
    pub key: String,
    pub value: String,
}

impl Label {
    /// The label as the selector `key=value`.
    pub fn selector(&self) -> String {
        format!("{}={}", self.key, self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_names_still_give_valid_and_distinct_marks() {
        let namespace = "n".repeat(63);
        let [a, b] =
            ["a", "b"].map(|end| Owner::new(&namespace, &format!("{}{end}", "x".repeat(62))));
        assert_eq!(
            (a.manager.len(), a.label.len() - "kubecharm/".len()),
            (128, 63)
        );
        assert!(a.manager != b.manager && a.label != b.label);
    }
}
