//! Finding other applications by the labels of their inventories.

use std::collections::HashSet;

use super::{Inventory, secret};
use crate::{
    cluster::{
        Class, Cluster, Live, Pick, Query, View,
        kinds::{self, SECRET, SERVICE_ACCOUNT},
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
    match found.iter().find_map(owner_of) {
        Some(owner) if !is_abandoned(cluster, &owner).await? => Ok(Some(owner)),
        _ => Ok(None),
    }
}

/// Whether Juju has removed the application without its hook `remove` getting to the end.
pub async fn is_abandoned(cluster: &Cluster, owner: &Owner) -> Result<bool> {
    let accounts = cluster.api_of(SERVICE_ACCOUNT, Some(&owner.namespace));
    match accounts.get(&owner.app).await {
        Ok(None) => {}
        Err(error) if error.class != Class::Forbidden => return Err(error.into()),
        _ => return Ok(false),
    }
    let inventory = inventory_of(cluster, owner).await?;
    Ok(inventory.is_some_and(|inventory| inventory.under_juju))
}

/// The objects that another application lists, unless its inventory cannot be read.
pub async fn objects_of(cluster: &Cluster, owner: &Owner) -> Result<Option<HashSet<ObjectId>>> {
    let inventory = inventory_of(cluster, owner).await?;
    Ok(inventory.map(|inventory| inventory.objects.into_keys().collect()))
}

async fn inventory_of(cluster: &Cluster, owner: &Owner) -> Result<Option<Inventory>> {
    let secrets = cluster
        .api_of(SECRET, Some(&owner.namespace))
        .view(View::Whole);
    let name = format!("{INVENTORY_PREFIX}{}", owner.app);
    let found = secrets.list(&Query::named(&name)).await?;
    Ok(found
        .first()
        .and_then(|secret| secret::decode(secret).ok()?))
}

/// Every application in `namespace`, or in any, with its inventory if that can be read.
pub async fn all(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> Result<Vec<(Owner, Option<Inventory>)>> {
    let secrets = cluster.api_of(SECRET, namespace).view(View::Whole);
    let mut all = Vec::new();
    for secret in secrets.list(&Query::labels(INVENTORY_STATE)).await? {
        let inventory = secret::decode(&secret).unwrap_or_default();
        all.extend(owner_of(&secret).map(|owner| (owner, inventory)));
    }
    Ok(all)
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
    let is_independent = secret.metadata.label(&label.key).is_none();
    Ok(is_live && is_independent && !is_abandoned(&app.cluster, &app.owner).await?)
}

fn owner_of(inventory: &Live) -> Option<Owner> {
    let namespace = inventory.metadata.namespace.as_ref()?;
    let app = inventory.metadata.name.strip_prefix(INVENTORY_PREFIX)?;
    Some(Owner::new(namespace, app))
}
