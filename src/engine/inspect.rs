//! The state of an application, from its inventory and without its templates.

use serde::Serialize;

use super::{
    generated,
    inventory::{Inventory, Store, learn_secrets, others},
    model::{Application, Fingerprint, Outcome, Owner, Problem, Result, Target, marks},
    observe::{
        definitions,
        health::{self, Ailments},
        reads::{self, Freshness},
        warnings,
    },
    report::{ObjectReport, Report, Standing},
};
use crate::cluster::{
    Class, Cluster, concurrently,
    kinds::{CRD, STATEFUL_SET},
};

/// Reports each recorded object's drift and health, with the warning events that explain a problem.
pub async fn inspect(app: &Application) -> Report {
    let mut report = Report::default();
    let ending = describe(app, &mut report).await;
    report.warnings = warnings::explaining(&app.cluster, &report).await;
    report.conclude(ending)
}

/// Whether Juju runs the application, by its StatefulSet's label or else by the inventory.
pub async fn is_run_by_juju(app: &Application) -> Result<bool> {
    let sets = app.cluster.api_of(STATEFUL_SET, Some(&app.owner.namespace));
    match sets.get(&app.owner.app).await {
        Ok(None) => Ok(false),
        Ok(Some(set)) if set.metadata.label(marks::MANAGED_BY) == Some("juju") => Ok(true),
        Err(error) if error.class != Class::Forbidden => Err(error.into()),
        _ => Ok(Store::load(app).await?.inventory.under_juju),
    }
}

/// One of the applications on a cluster.
#[derive(Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub standing: Standing,
    /// How many objects its inventory lists, unless that cannot be read.
    pub objects: Option<usize>,
}

/// Every application that has an inventory in `namespace`, or in any.
pub async fn applications(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Listed>> {
    let found = others::all(cluster, namespace).await?;
    let listed = found.into_iter().map(async |(owner, inventory)| {
        let objects = inventory.as_ref().map(|inventory| inventory.objects.len());
        let mut standing = standing(&owner, &inventory.unwrap_or_default());
        if standing.under_juju {
            standing.torn_down |= others::is_abandoned(cluster, &owner).await?;
        }
        Ok(Listed { standing, objects })
    });
    concurrently(listed).await.into_iter().collect()
}

fn standing(owner: &Owner, inventory: &Inventory) -> Standing {
    Standing {
        name: owner.app.clone(),
        namespace: owner.namespace.clone(),
        under_juju: inventory.under_juju,
        paused: inventory.paused,
        torn_down: inventory.torn_down,
        removal_policy: inventory.policy,
        release: inventory.release.clone(),
        given: inventory.given.clone(),
    }
}

async fn describe(app: &Application, report: &mut Report) -> Result<()> {
    let mut store = Store::load_or_rebuild(app).await?;
    if store.inventory.under_juju && !app.host.is_juju() {
        store.inventory.torn_down |= others::is_abandoned(&app.cluster, &app.owner).await?;
    }
    let inventory = &store.inventory;
    if store.is_lost() && inventory.objects.is_empty() {
        return Err(Problem::blocked(format!(
            "there is no application {}",
            app.owner
        )));
    }
    report.application = Some(Standing {
        under_juju: app.host.is_juju(),
        ..standing(&app.owner, inventory)
    });

    let mut targets: Vec<_> = inventory
        .objects
        .iter()
        .map(|(id, entry)| Target::recorded(id, entry))
        .collect();
    targets.sort_by(Target::order);
    // First, as a pod's last words are cut short once they are masked.
    learn_secrets(app, inventory).await?;
    let mut ailments = examine(app, inventory, &mut targets).await?;

    for target in &targets {
        let outcome = state_of(target, inventory, &app.owner);
        if outcome == Outcome::Missing && inventory.torn_down && inventory.under_juju {
            // Juju has cleared it away.
            continue;
        }
        let unfinished = match outcome {
            Outcome::Missing => Some(Problem::pending("it does not exist")),
            Outcome::Held => Some(Problem::pending("its new content has not been applied")),
            _ => None,
        };
        let mut object = ObjectReport::new(&target.id, outcome);
        if let Some(problem) = ailments.remove(&target.id).or(unfinished) {
            object = object.with_problem(problem);
        }
        report.add(&target.declared.step, [object]);
    }
    if !inventory.torn_down
        && let Some(ailing) = generated::examine(app, inventory).await?
    {
        report.add("generated", [ailing]);
    }
    let is_unfinished = inventory.release.is_none() && !inventory.torn_down && !store.is_lost();
    if is_unfinished && report.objects().all(|object| object.problem.is_none()) {
        return Err(Problem::pending("not every step has been applied yet"));
    }
    Ok(())
}

/// Reads the targets, and says what ails those that exist.
async fn examine(
    app: &Application,
    inventory: &Inventory,
    targets: &mut [Target],
) -> Result<Ailments> {
    let mut present: Vec<_> = targets.iter_mut().collect();
    reads::read_targets(app, &mut present, Freshness::Consistent).await?;
    present.retain(|target| target.live.is_some());
    for target in &present {
        if let (Some(entry), Some(live)) = (inventory.objects.get(&target.id), &target.live) {
            entry.learn_secrets_in(live);
        }
    }
    let present: Vec<_> = present.iter().map(|target| &**target).collect();
    let mut ailments = health::look(&app.cluster, &present).await;
    let crds = targets
        .iter()
        .filter(|target| target.id.is(CRD) && target.live.is_some());
    ailments.extend(definitions::await_served(&app.cluster, crds.collect()).await?);
    Ok(ailments)
}

fn state_of(target: &Target, inventory: &Inventory, owner: &Owner) -> Outcome {
    let applied = inventory.applied(&target.id);
    let Some(live) = target.live_metadata() else {
        let has_expired = target.declared.expires && applied.is_some_and(|applied| !applied.failed);
        return if has_expired {
            Outcome::Unchanged
        } else {
            Outcome::Missing
        };
    };
    if inventory.torn_down {
        return Outcome::Kept;
    }
    match applied {
        _ if target.declared.create_only => Outcome::Unchanged,
        Some(applied) if applied.seen.is_superseded() => Outcome::Held,
        Some(applied) => {
            let now = Fingerprint::of(&target.id, live, &owner.manager);
            let has_other_content = owner
                .proven_digest(live)
                .is_some_and(|digest| digest != applied.digest);
            if has_other_content || !applied.seen.has_same_fields(&now) {
                Outcome::Drifted
            } else {
                Outcome::Unchanged
            }
        }
        None => Outcome::Unchanged,
    }
}
