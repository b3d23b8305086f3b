//! Removing an application, from its inventory and without its templates.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    chart,
    inventory::{
        Inventory, Store, rebuild, strays,
        vault::{self, Vault},
    },
    juju_cleanup,
    juju_cleanup::Inherited,
    model::{
        ATTEMPTS, Application, Cause, Entry, Host, ObjectId, Outcome, Problem, RemovalPolicy,
        Result, Tier, marks,
    },
    remove::{Removal, RemovalMode},
    report::{ObjectReport, Report},
};
use crate::{
    cluster::{
        Class, Discovery, Live,
        kinds::{CLAIM, LEASE},
    },
    time::{Backoff, scaled},
};

/// How to tear an application down.
pub struct Teardown<'a> {
    /// `None` if it is unknown, in which case the stricter of the recorded one and `keep-data` holds.
    pub policy: Option<RemovalPolicy>,
    /// How long to wait, in all, for objects to go.
    pub timeout: Duration,
    /// Asked before each phase. False stops the teardown where it is.
    pub may_proceed: &'a (dyn Fn() -> bool + Sync),
}

/// Removes what the policy lets go, waiting out outages. The inventory stays only to list what remains.
pub async fn teardown(app: &Application, options: &Teardown<'_>) -> Report {
    let deadline = Instant::now() + scaled(options.timeout);
    let mut backoff = Backoff::from_millis(500, 8000);
    let mut retries = ATTEMPTS - 1;
    let mut earlier = Report::default();
    loop {
        let mut report = Report::default();
        let ending = attempt(app, options, deadline, &mut report).await;
        // A try that broke off knows less about what is left than the one before it.
        report.carry_over(earlier, |object| {
            object.outcome.is_change() || ending.is_err()
        });
        let has_raced = ending.as_ref().is_err_and(Problem::is_race);
        let report = report.conclude(ending);

        let pause = backoff.pause();
        let has_time = Instant::now() + pause < deadline;
        let cause = report.problem.as_ref().map(|problem| problem.cause);
        if has_time && cause == Some(Cause::Unavailable) {
            // No hook follows a removal, so an outage is waited out for as long as time allows.
            sleep(pause).await;
        } else if has_time
            && retries > 0
            && may_blame_own_webhook(&report, cause)
            && (options.may_proceed)()
        {
            retries -= 1;
            sleep(pause).await;
        } else if has_raced && retries > 0 {
            retries -= 1;
        } else {
            return report;
        }
        earlier = report;
    }
}

/// Our own webhook, whose backend may well be broken, could have refused a deletion before it went.
fn may_blame_own_webhook(report: &Report, cause: Option<Cause>) -> bool {
    let has_lost_webhook = report
        .objects()
        .any(|object| object.id.tier() == Tier::Webhooks && object.outcome == Outcome::Deleted);
    has_lost_webhook && matches!(cause, Some(Cause::Pending | Cause::Blocked))
}

async fn attempt(
    app: &Application,
    options: &Teardown<'_>,
    deadline: Instant,
    report: &mut Report,
) -> Result<()> {
    let (store, discovery) = tokio::join!(Store::load_or_rebuild(app), app.cluster.rediscover());
    let mut store = store?;
    discovery?;

    // Juju's own clean-up follows whether or not we finish, so what must survive it is shielded first.
    let policy = RemovalPolicy::resolve(options.policy, store.inventory.policy);
    let relabelled = juju_cleanup::change_policy(app, &mut store.inventory, policy).await;
    let shielded = juju_cleanup::shield_inherited(app, policy, Inherited::InUse).await;
    if let Err(problem) = relabelled.and(shielded) {
        tracing::warn!("cannot relabel for the policy {policy}: {problem}");
    }

    let mut release = chart::removal::installed(app, policy).await?;
    if let Some(release) = release.as_mut().filter(|_| (options.may_proceed)()) {
        chart::removal::begin(release).await?;
        if policy != RemovalPolicy::DeleteAll {
            chart::removal::describe_hooks(release, policy)
                .inspect(|note| tracing::warn!("{note}"));
        } else {
            Box::pin(chart::removal::run_hooks(
                app,
                release,
                "pre-delete",
                deadline,
                report,
            ))
            .await?;
        }
    }

    add_unlisted(app, &mut store.inventory).await?;
    let doomed = store.inventory.ids();
    let removal = Removal {
        app,
        policy,
        deadline,
        mode: RemovalMode::Teardown,
        may_proceed: options.may_proceed,
    };
    let mut ending = removal.run(&mut store.inventory, &doomed, report).await;
    if let Some(release) = release.as_mut().filter(|_| ending.is_ok()) {
        ending = Box::pin(finish_release(&removal, release, report)).await;
    }
    if ending.is_ok() && app.host.has_stored_inventory() {
        ending = remove_unlisted(&removal, &store.inventory, report).await;
    }
    if store.inventory.objects.is_empty() {
        store.delete().await?;
        return ending;
    }

    let has_leftovers = report.has(Outcome::Left);
    store.inventory.paused = false;
    store.inventory.torn_down = match app.host {
        // A controller will try again, and finds what it has to finish by the inventory's being live.
        Host::Component(_) => ending.is_ok() && !has_leftovers,
        // Leftovers are still ours to finish, but no longer a reason for another application to block.
        _ => ending.is_ok() || has_leftovers,
    };
    let saved = store.save().await;
    ending.and(saved)
}

/// Runs a chart's last hooks, and removes what all its hooks have left.
async fn finish_release(
    removal: &Removal<'_>,
    release: &mut chart::ChartRelease,
    report: &mut Report,
) -> Result<()> {
    let app = removal.app;
    if removal.policy == RemovalPolicy::DeleteAll {
        chart::removal::run_hooks(app, release, "post-delete", removal.deadline, report).await?;
    }
    let mut left = chart::removal::left_by_hooks(app, release).await?;
    let doomed = left.ids();
    removal.run(&mut left, &doomed, report).await?;
    chart::removal::uninstall(release).await
}

/// Adds to `report` what a teardown would do with each object. Nothing is written.
pub async fn preview(
    app: &Application,
    policy: Option<RemovalPolicy>,
    report: &mut Report,
) -> Result<()> {
    let mut inventory = Store::load_or_rebuild(app).await?.inventory;
    let policy = RemovalPolicy::resolve(policy, inventory.policy);
    add_unlisted(app, &mut inventory).await?;
    if let Some(release) = chart::removal::installed(app, policy).await? {
        report
            .notes
            .extend(chart::removal::describe_hooks(&release, policy));
    }
    let doomed = inventory.ids();
    let removal = Removal::new(app, policy, RemovalMode::DryRun);
    removal.run(&mut inventory, &doomed, report).await?;
    for object in report
        .objects()
        .filter(|object| object.outcome != Outcome::Kept)
    {
        inventory.objects.remove(&object.id);
    }
    remove_unlisted(&removal, &inventory, report).await
}

/// Adds what is ours although no run has listed it: strays, and the Jobs that actions have left running.
async fn add_unlisted(app: &Application, inventory: &mut Inventory) -> Result<()> {
    if !app.host.has_stored_inventory() {
        return Ok(());
    }
    strays::recall(app, inventory).await?;
    inventory
        .objects
        .extend(rebuild::jobs_of_actions(app).await?);
    Ok(())
}

/// Removes what the application made for itself and no template gives: its Lease and its vaults.
async fn remove_unlisted(
    removal: &Removal<'_>,
    remaining: &Inventory,
    report: &mut Report,
) -> Result<()> {
    remove_lease(removal, remaining, report).await?;
    for purpose in [vault::GENERATED, vault::RELEASE] {
        remove_generated(removal, purpose, remaining, report).await?;
    }
    remove_given(removal, remaining).await
}

/// What the application was given stays, without a word, for as long as any data may. Data that a later
/// version wrote must not meet the default image.
async fn remove_given(removal: &Removal<'_>, remaining: &Inventory) -> Result<()> {
    let app = removal.app;
    if !remaining.objects.is_empty() || removal.mode == RemovalMode::DryRun || app.host.is_juju() {
        return Ok(());
    }
    let vault = Vault::load(app, vault::GIVEN).await?;
    // No inventory lists the claims of a StatefulSet.
    if vault.exists() && removal.policy != RemovalPolicy::DeleteAll {
        let claims = app.cluster.api_of(CLAIM, Some(&app.owner.namespace));
        if !claims.first(1).await.is_ok_and(|page| page.is_empty()) {
            return Ok(());
        }
    }
    vault.delete().await
}

/// The Lease of its controllers goes once no workload stays that could be one of them.
async fn remove_lease(
    removal: &Removal<'_>,
    remaining: &Inventory,
    report: &mut Report,
) -> Result<()> {
    if remaining.objects.keys().any(ObjectId::makes_pods) {
        return Ok(());
    }
    let Application { cluster, owner, .. } = removal.app;
    let name = marks::lease_name(&owner.app);
    let api = cluster.api_of(LEASE, Some(&owner.namespace));
    let lease = match api.get(&name).await {
        Ok(Some(lease)) => lease.metadata,
        Err(error) if error.class != Class::Forbidden => return Err(error.into()),
        _ => return Ok(()),
    };
    let mut entries = lease.managed_fields.iter();
    if !entries.any(|entry| entry.manager == marks::PLAIN_MANAGER) {
        return Ok(());
    }
    if removal.mode != RemovalMode::DryRun {
        api.delete(&lease).await?;
    }
    let id = ObjectId::new(LEASE, Some(&owner.namespace), &name);
    report.add("lease", [ObjectReport::new(&id, Outcome::Deleted)]);
    Ok(())
}

/// Deletes a vault with generated values, only under `delete-all` and only if nothing stays that could need them.
async fn remove_generated(
    removal: &Removal<'_>,
    purpose: &'static str,
    remaining: &Inventory,
    report: &mut Report,
) -> Result<()> {
    let vault = Vault::load(removal.app, purpose).await?;
    if !vault.exists() {
        return Ok(());
    }
    let kept = ObjectReport::new(&vault.id, Outcome::Kept);
    let result = if removal.policy != RemovalPolicy::DeleteAll {
        kept.because("data anywhere may need its values; only delete-all deletes it")
    } else if let Some(id) = remaining.objects.keys().next() {
        kept.because(format!("{id} stays, and may need its values"))
    } else {
        ObjectReport::new(&vault.id, Outcome::Deleted)
    };
    if result.outcome == Outcome::Deleted && removal.mode != RemovalMode::DryRun {
        if !(removal.may_proceed)() {
            return Err(Problem::pending("removal was called off"));
        }
        vault.delete().await?;
    }
    report.add(purpose, [result]);
    Ok(())
}

/// Deletes objects that a lookup gave, under the usual guards and without waiting for them to go.
pub async fn delete_foreign(
    app: &Application,
    objects: &[Value],
    policy: RemovalPolicy,
    report: &mut Report,
) -> Result<()> {
    let discovery = app.cluster.discovery().await?;
    let mut inventory = Inventory::default();
    for object in objects {
        let Some((id, entry)) = entry_for(object, &discovery) else {
            return Err(Problem::blocked("only objects from lookups can be deleted"));
        };
        inventory.objects.insert(id, entry);
    }
    let doomed = inventory.ids();
    Removal::new(app, policy, RemovalMode::Prune)
        .run(&mut inventory, &doomed, report)
        .await
}

fn entry_for(object: &Value, discovery: &Discovery) -> Option<(ObjectId, Entry)> {
    let kind = discovery.resolve(object["apiVersion"].as_str()?, object["kind"].as_str()?)?;
    let live: Live = serde_json::from_value(object.clone()).ok()?;
    let id = ObjectId::of(kind, &live);
    let entry = Entry::of_live(kind, &live.metadata, &id, "");
    Some((id, entry))
}
