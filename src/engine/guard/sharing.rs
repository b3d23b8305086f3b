//! Objects that two applications both render.
//!
//! They are shared while the two agree. On a disagreement the one that wants a change blocks and lets
//! go of its fields, keeping its label, so that the other can make the same change and unblock it.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json, value::to_raw_value};
use tokio::sync::Mutex;

use crate::{
    cluster::{self, Api, ApplyOptions, Live, Metadata, kinds::NAMESPACE},
    engine::{
        inventory::others,
        model::{Application, ObjectId, Owner, Problem, Result, fields},
    },
};

/// The other applications met during one run, by their label. One that is gone is `None`.
pub struct Neighbours<'a> {
    app: &'a Application,
    known: Mutex<HashMap<String, Option<Owner>>>,
    /// What each of them listed, when we last looked.
    listed: Mutex<HashMap<String, HashSet<ObjectId>>>,
}

impl<'a> Neighbours<'a> {
    pub fn new(app: &'a Application) -> Self {
        Self {
            app,
            known: Mutex::default(),
            listed: Mutex::default(),
        }
    }

    /// The other live applications that claim an object.
    pub async fn of(&self, id: &ObjectId, object: &Metadata) -> Result<Vec<Owner>> {
        let mut owners = Vec::new();
        for (label, namespace) in self.app.owner.other_marks(object) {
            let mut known = self.known.lock().await;
            if !known.contains_key(label) {
                let owner = others::live_owner(&self.app.cluster, label, namespace).await?;
                known.insert(label.clone(), owner);
            }
            if let Some(Some(owner)) = known.get(label)
                && !self.is_a_copy(id, owner).await?
            {
                owners.push(owner.clone());
            }
        }
        Ok(owners)
    }

    /// Whether the object only has `owner`'s mark because it was copied from one that is `owner`'s.
    async fn is_a_copy(&self, id: &ObjectId, owner: &Owner) -> Result<bool> {
        let is_elsewhere = id
            .namespace
            .as_ref()
            .is_some_and(|name| *name != owner.namespace);
        if !is_elsewhere && !id.is(NAMESPACE) {
            return Ok(false);
        }
        let mut listed = self.listed.lock().await;
        if listed.get(&owner.label).is_some_and(|ids| ids.contains(id)) {
            return Ok(false);
        }
        // It may have listed the object since we last looked.
        let Some(ids) = others::objects_of(&self.app.cluster, owner).await? else {
            return Ok(false);
        };
        let is_listed = ids.contains(id);
        listed.insert(owner.label.clone(), ids);
        Ok(!is_listed)
    }
}

/// The problem, if a field `conflict` is with one of `others`.
pub fn disagreement(conflict: &cluster::Error, others: &[Owner]) -> Option<Problem> {
    for cause in &conflict.causes {
        let manager = cluster::manager_named_by(cause);
        if let Some(owner) = others.iter().find(|owner| owner.manager == manager) {
            return Some(Problem::blocked(format!(
                "application {owner} also owns it and disagrees on {}; make the two agree or remove one",
                cause.field
            )));
        }
    }
    None
}

/// Gives up our fields but not our claim. An empty apply would delete the fields as well.
pub async fn release_fields(api: &Api, live: &Live, owner: &Owner) -> Result<()> {
    if fields::applied_by(&live.metadata, &owner.manager).is_some() {
        let patch = without_our_fields(&live.metadata, owner);
        api.merge(&live.metadata.name, &patch, &owner.manager)
            .await?;
    }
    Ok(())
}

/// Gives up our fields and our claim, leaving the object as it is for others.
pub async fn release(api: &Api, live: &Live, owner: &Owner) -> Result<()> {
    let mut patch = without_our_fields(&live.metadata, owner);
    unmark(&mut patch, owner);
    api.merge(&live.metadata.name, &patch, &owner.manager)
        .await?;
    Ok(())
}

/// Makes a merge patch take off the marks by which the object is `owner`'s.
pub fn unmark(patch: &mut Value, owner: &Owner) {
    patch["metadata"]["labels"][&owner.label] = Value::Null;
    for map in ["labels", "annotations"] {
        patch["metadata"][map][owner.proof_key()] = Value::Null;
    }
}

/// Takes our keys and marks out of someone else's Secret or ConfigMap.
pub async fn withdraw(api: &Api, id: &ObjectId, live: &Live, owner: &Owner) -> Result<()> {
    // Otherwise a key that someone gave as `stringData`, and we as `data`, would go as if it were only ours.
    let mut entries = live.metadata.managed_fields.clone();
    for entry in &mut entries {
        entry.fields_v1 = to_raw_value(&fields::set_of(entry)).ok();
    }
    let live = api
        .merge(
            &id.name,
            &fields::replacement(&live.metadata, &entries),
            &owner.manager,
        )
        .await?;
    let nothing = json!({
        "apiVersion": "v1",
        "kind": id.kind,
        "metadata": {"name": id.name, "resourceVersion": live.metadata.resource_version},
    });
    api.apply(&id.name, &nothing, ApplyOptions::by(&owner.manager))
        .await?;
    Ok(())
}

/// A patch that drops our `managedFields` entry. If that is the only one, the server takes the empty list as
/// "no change". That suits us: whoever applies next inherits the entry of an application that has left.
fn without_our_fields(object: &Metadata, owner: &Owner) -> Value {
    let others = object
        .managed_fields
        .iter()
        .filter(|entry| !entry.is_applied_by(&owner.manager));
    fields::replacement(object, &others.cloned().collect::<Vec<_>>())
}
