//! Leaving an application's objects to another tool, such as the Python charm that it replaced.
//!
//! While we hold a field, that tool cannot drop it. So our fields become its own, and its next apply
//! removes those that it does not send.

use serde_json::{Value, value::to_raw_value};

use super::{
    guard::sharing,
    inventory::{
        Store,
        vault::{self, Vault},
    },
    juju_cleanup,
    model::{
        Application, Entry, ObjectId, Outcome, Owner, Problem, Result, body, fields, marks,
        retry_races,
    },
    observe::{definitions, reads},
    report::{ObjectReport, Report},
};
use crate::cluster::{Api, FieldsEntry, Metadata, concurrently};

/// Gives our fields on every recorded object to `manager`, and deletes the inventory unless one failed.
pub async fn hand_over(app: &Application, manager: &str, report: &mut Report) -> Result<()> {
    let mut store = Store::load_or_rebuild(app).await?;
    let entries = store.inventory.objects.clone();
    if store.is_lost() && entries.is_empty() {
        let owner = &app.owner;
        return Err(Problem::blocked(format!("there is no application {owner}")));
    }
    let handovers = entries
        .iter()
        .map(|(id, entry)| hand_over_one(app, manager, id, entry));
    for ((id, entry), handed) in entries.iter().zip(concurrently(handovers).await) {
        let object = match handed {
            Ok(Some(note)) => ObjectReport::new(id, Outcome::Released).because(note),
            Ok(None) => continue,
            Err(problem) => ObjectReport::new(id, Outcome::Failed).with_problem(problem),
        };
        report.add(&entry.declared.step, [object]);
    }
    if report.has(Outcome::Failed) {
        return Ok(());
    }
    store.fence().await?;
    Vault::load(app, vault::GIVEN).await?.delete().await?;
    store.delete().await
}

/// Says who has the object now, unless it is gone or is someone's namesake.
async fn hand_over_one(
    app: &Application,
    manager: &str,
    id: &ObjectId,
    entry: &Entry,
) -> Result<Option<String>> {
    let discovery = app.cluster.discovery().await?;
    let Some(api) = reads::api_for(&app.cluster, &discovery, id, &entry.declared.version) else {
        if definitions::is_undefined(&app.cluster, &entry.declared.plural, &id.group).await? {
            return Ok(None);
        }
        return Err(Problem::pending("the cluster does not serve its kind now"));
    };
    retry_races(async || attempt(&api, &app.owner, manager, id, entry).await).await
}

async fn attempt(
    api: &Api,
    owner: &Owner,
    manager: &str,
    id: &ObjectId,
    entry: &Entry,
) -> Result<Option<String>, Problem> {
    let live = match api.get(&id.name).await? {
        Some(live) if entry.describes(&live.metadata, owner) => live,
        _ => return Ok(None),
    };
    let live = juju_cleanup::untie(api, live).await?;
    let is_known = fields::applied_by(&live.metadata, manager).is_some();
    let entries = with_heir(&live.metadata, &owner.manager, manager);
    let mut patch = fields::replacement(&live.metadata, &entries);
    sharing::unmark(&mut patch, owner);
    api.merge(&id.name, &patch, marks::LABELS_MANAGER).await?;
    Ok(Some(if is_known {
        format!("{manager} has it")
    } else {
        format!("{manager} has not applied it; delete it if nothing needs it")
    }))
}

/// The object's entries, with ours made part of `heir`'s.
fn with_heir(object: &Metadata, our_manager: &str, heir: &str) -> Vec<FieldsEntry> {
    let mut entries = object.managed_fields.clone();
    let Some(at) = entries
        .iter()
        .position(|entry| entry.is_applied_by(our_manager))
    else {
        return entries;
    };
    let ours = entries.remove(at);
    let mut set = ours.fields();
    // Nobody holds the opt-out then, so it stays, and Juju goes on sparing the object.
    if let Some(labels) = set.pointer_mut("/f:metadata/f:labels") {
        body::remove(labels, &format!("f:{}", marks::JUJU_OPT_OUT));
    }
    let raw = |set: &Value| to_raw_value(set).ok();
    match entries.iter_mut().find(|entry| entry.is_applied_by(heir)) {
        // Sets of different versions cannot be merged.
        Some(theirs) if theirs.api_version != ours.api_version => {}
        Some(theirs) => {
            fields::unite(&mut set, theirs.fields());
            theirs.fields_v1 = raw(&set);
        }
        None => entries.push(FieldsEntry {
            manager: heir.to_owned(),
            fields_v1: raw(&set),
            ..ours
        }),
    }
    entries
}
