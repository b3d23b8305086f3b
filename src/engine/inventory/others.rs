//! Finding other applications by the labels of their inventories.

use std::collections::HashSet;

use super::secret;
use crate::{
    cluster::{
        Cluster, Live, Pick, Query, View,
        kinds::{self, SECRET},
    },
    engine::model::{
        Application, Host, Label, ObjectId, Owner, Result,
        marks::{INVENTORY_PREFIX, INVENTORY_STATE, LIVE},
    },
};

/// The application that marks its objects with `label`, if it exists and is not torn down.
pub async fn live_owner(cluster: &Cluster, label: &str, namespace: &str) -> Result<Option<Owner>> {
    let query = Query::labels(format!("{label},{INVENTORY_STATE}={LIVE}"));
    let found = cluster.api_of(SECRET, Some(namespace)).list(&query).await?;
    Ok(found.iter().find_map(owner_of))
}

/// The objects that another application lists, unless its inventory cannot be read.
pub async fn objects_of(cluster: &Cluster, owner: &Owner) -> Result<Option<HashSet<ObjectId>>> {
    let secrets = cluster
        .api_of(SECRET, Some(&owner.namespace))
        .view(View::Whole);
    let name = format!("{INVENTORY_PREFIX}{}", owner.app);
    let found = secrets.list(&Query::named(&name)).await?;
    let inventory = found
        .first()
        .and_then(|secret| secret::decode(secret).ok()?);
    Ok(inventory.map(|inventory| inventory.objects.into_keys().collect()))
}

/// The live applications whose inventory has a label.
pub async fn labelled(cluster: &Cluster, label: &Label) -> Result<Vec<Owner>> {
    let selector = format!("{},{INVENTORY_STATE}={LIVE}", label.selector());
    let found = cluster
        .find(&kinds::resource(SECRET), None, Pick::Labelled(&selector))
        .await?;
    Ok(found.iter().filter_map(owner_of).collect())
}

/// Whether a component's name is that of a live application which no parent installed.
pub async fn has_independent_namesake(app: &Application) -> Result<bool> {
    let Host::Component(label) = &app.host else {
        return Ok(false);
    };
    let secrets = app.cluster.api_of(SECRET, Some(&app.owner.namespace));
    let Some(secret) = secrets
        .get(&format!("{INVENTORY_PREFIX}{}", app.owner.app))
        .await?
    else {
        return Ok(false);
    };
    let is_live = secret.metadata.label(INVENTORY_STATE) == Some(LIVE);
    Ok(is_live && secret.metadata.label(&label.key).is_none())
}

fn owner_of(inventory: &Live) -> Option<Owner> {
    let namespace = inventory.metadata.namespace.as_ref()?;
    let app = inventory.metadata.name.strip_prefix(INVENTORY_PREFIX)?;
    Some(Owner::new(namespace, app))
}
