//! Rebuilding a lost inventory from the marks on the objects.

use super::Inventory;
use crate::{
    cluster::{
        Class, Live, Query, Resource, concurrently,
        kinds::{self, JOB},
    },
    engine::model::{Application, Declared, Entry, ObjectId, Result, fields, marks},
};

/// Every object that bears the application's mark and is not `known`. Their steps are unknown, and as none counts as
/// created by us, no Namespace among them will be deleted.
pub async fn marked_objects(
    app: &Application,
    known: &Inventory,
) -> Result<Vec<(ObjectId, Entry)>> {
    let discovery = app.cluster.discovery().await?;
    let kinds: Vec<_> = discovery
        .stored_kinds()
        .filter(|kind| kind.kind != "Event" && !discovery.stale_groups().contains(&kind.group))
        .collect();
    let selector = format!("!{},!{}", marks::INVENTORY_STATE, marks::STORE);
    let lists = concurrently(kinds.iter().map(|kind| list_marked(app, kind, &selector))).await;

    let mut objects = Vec::new();
    for (kind, listed) in kinds.iter().zip(lists) {
        for live in listed? {
            // Controllers copy labels to what they spawn, but not our field manager.
            let is_applied = fields::applied_by(&live.metadata, &app.owner.manager).is_some();
            let is_shared = app.owner.other_marks(&live.metadata).next().is_some();
            let id = ObjectId::of(kind, &live);
            if !(is_applied || is_shared) || known.objects.contains_key(&id) {
                continue;
            }
            let is_elsewhere = id
                .namespace
                .as_ref()
                .is_some_and(|name| *name != app.owner.namespace);
            if is_elsewhere && app.owner.proven_digest(&live.metadata).is_none() {
                tracing::warn!("{id:#} bears our mark, but may be a copy; leaving it alone");
                continue;
            }
            let entry = Entry {
                declared: Declared::recovered(kind, &id, &live.metadata),
                created: false,
                applied: None,
                rotated: None,
            };
            objects.push((id, entry));
        }
    }
    Ok(objects)
}

/// The Jobs that the application's actions have started, and that are still there. They go before any step.
pub async fn jobs_of_actions(app: &Application) -> Result<Vec<(ObjectId, Entry)>> {
    let kind = kinds::resource(JOB);
    let mut jobs = Vec::new();
    for live in list_marked(app, &kind, marks::ACTION).await? {
        let id = ObjectId::of(&kind, &live);
        // A copy of the namespace has the mark too.
        if app.owner.proven_digest(&live.metadata).is_some() {
            let mut entry = Entry::of_live(&kind, &live.metadata, &id, &app.owner.manager);
            entry.declared.step = "actions".into();
            entry.declared.position = u32::MAX as usize;
            jobs.push((id, entry));
        }
    }
    Ok(jobs)
}

/// The objects of a kind that have our label and fit `selector`.
async fn list_marked(app: &Application, kind: &Resource, selector: &str) -> Result<Vec<Live>> {
    let query = Query::labels(format!("{},{selector}", app.owner.label));
    let mut listed = app.cluster.api(kind, None).list(&query).await;
    // Whoever may not look everywhere has probably not written everywhere.
    if kind.namespaced
        && listed
            .as_ref()
            .is_err_and(|error| error.class == Class::Forbidden)
    {
        listed = app
            .cluster
            .api(kind, Some(&app.owner.namespace))
            .list(&query)
            .await;
    }
    match listed {
        // Someone else's broken or forbidden kind must not stop us for good.
        Err(error) if error.is_about_its_kind() => {
            tracing::debug!("cannot look for our objects among {}: {error}", kind.plural);
            Ok(Vec::new())
        }
        listed => Ok(listed?),
    }
}
