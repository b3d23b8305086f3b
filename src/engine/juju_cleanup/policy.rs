//! Bringing every object in line with a removal policy, without the templates.

use super::{
    cleanup::{JujuCleanup, relabel},
    labels::{Subject, SweepLabels},
};
use crate::{
    cluster::{
        Api, Live, Query, View, concurrently,
        kinds::{CRD, NAMESPACE},
    },
    engine::{
        inventory::Inventory,
        model::{
            Application, Entry, ObjectId, RemovalPolicy, Result,
            marks::{JUJU_CREATED_BY, JUJU_IDS, JUJU_MODEL},
        },
        observe::{
            definitions, reads,
            reads::{Found, Freshness, Read, Unread},
        },
    },
};

/// Relabels every object for a new policy. It needs no templates, so it works while the charm is blocked.
pub async fn change_policy(
    app: &Application,
    inventory: &mut Inventory,
    policy: RemovalPolicy,
) -> Result<()> {
    if inventory.policy != policy && app.host.is_juju() {
        let mut objects = Vec::new();
        for (id, entry) in &inventory.objects {
            objects.push(Read {
                id,
                version: &entry.declared.version,
                view: View::Metadata,
            });
        }
        let found = reads::read_all(app, &objects, Freshness::Consistent).await?;
        let cleanup = JujuCleanup::new(app, policy);
        let relabelling = inventory
            .objects
            .iter()
            .zip(found)
            .map(|((id, entry), found)| correct(app, &cleanup, id, entry, found));
        for relabelled in concurrently(relabelling).await {
            relabelled?;
        }
    }
    inventory.policy = policy;
    Ok(())
}

async fn correct(
    app: &Application,
    cleanup: &JujuCleanup<'_>,
    id: &ObjectId,
    entry: &Entry,
    found: Found,
) -> Result<()> {
    let live = match found {
        Ok(Some(live)) if entry.describes(&live.metadata, &app.owner) => live,
        Err(Unread::Failed(problem)) => return Err(problem),
        _ => return Ok(()),
    };
    let discovery = app.cluster.discovery().await?;
    if let Some(api) = reads::api_for(&app.cluster, &discovery, id, &entry.declared.version) {
        let subject = Subject {
            id,
            declared: &entry.declared,
            created: entry.created,
        };
        let corrected = cleanup.correct(&api, subject, live).await;
        corrected.map_err(|problem| problem.about(id))?;
    }
    Ok(())
}

/// Which of the CRDs that an earlier charm left are to be shielded.
#[derive(Clone, Copy, PartialEq)]
pub enum Inherited {
    InUse,
    /// For when there may be no later chance, and any of them may be in use by then.
    All,
}

/// Shields CRDs that Juju counts as the application's although we never applied them, as when a
/// refresh from another charm blocked.
pub async fn shield_inherited(
    app: &Application,
    policy: RemovalPolicy,
    which: Inherited,
) -> Result<()> {
    if !app.host.is_juju() || policy == RemovalPolicy::DeleteAll {
        return Ok(());
    }
    let api = app.cluster.api_of(CRD, None);
    let labelled = definitions_in_reach(app, &api).await?;
    let shielding = labelled.into_iter().map(async |crd| {
        let name = &crd.metadata.name;
        if policy != RemovalPolicy::KeepAll && which == Inherited::InUse {
            let instances = definitions::first_instances(&app.cluster, name, 1).await;
            if instances.is_ok_and(|page| page.is_empty()) {
                return Ok(());
            }
        }
        tracing::info!(
            "kept CustomResourceDefinition/{name} from Juju's clean-up: it may have instances"
        );
        relabel(app, &api, SweepLabels::Shielded, crd).await?;
        Ok(())
    });
    concurrently(shielding).await.into_iter().collect()
}

/// The CRDs that Juju would delete with the application.
async fn definitions_in_reach(app: &Application, api: &Api) -> Result<Vec<Live>> {
    let owner = &app.owner;
    let selector = format!("{JUJU_CREATED_BY}={}", owner.app);
    let mut labelled = api.list(&Query::labels(selector)).await?;
    if labelled.is_empty() {
        return Ok(labelled);
    }
    let namespaces = app.cluster.api_of(NAMESPACE, None);
    let Some(namespace) = namespaces.get(&owner.namespace).await? else {
        return Ok(labelled);
    };
    let model = &namespace.metadata;
    if JUJU_IDS.iter().any(|id| model.labels.contains_key(*id)) {
        let name = model.label(JUJU_MODEL).unwrap_or(&owner.namespace);
        labelled.retain(|crd| crd.metadata.label(JUJU_MODEL).is_none_or(|of| of == name));
    }
    Ok(labelled)
}
