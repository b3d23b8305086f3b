//! Making the cluster equal the render: open the inventory, render, and run the steps.

use super::{
    inventory::{Store, given},
    juju_cleanup,
    juju_cleanup::Inherited,
    model::{ATTEMPTS, Application, Cause, Problem, RemovalPolicy, Result},
    observe::warnings,
    plan::Sources,
    report::Report,
    run::{Options, Run, containers},
};
use crate::{
    charm::Config,
    render::{Renderer, Scope},
};

pub struct Reconciled {
    pub report: Report,
    /// The names that the steps got as far as defining.
    pub scope: Scope,
}

/// A run that never got to its steps.
impl From<Report> for Reconciled {
    fn from(report: Report) -> Self {
        Self {
            report,
            scope: Scope::default(),
        }
    }
}

/// Renders, applies and prunes. If it loses a race, it starts over unless that is for the driver to do.
pub async fn reconcile(app: &Application, renderer: &Renderer<'_>, options: Options) -> Reconciled {
    // A parent that changed, or options that another run gave, need a new renderer. Only the driver can make that.
    let mut retries = if app.host.is_in_a_pass() || app.memory.is_some() {
        0
    } else {
        ATTEMPTS - 1
    };
    let mut earlier = Report::default();
    loop {
        let mut sources = Sources::new(app, renderer);
        let mut report = Report::default();
        let ending = attempt(app, &mut sources, options, &mut report).await;
        report.follow(earlier);
        if retries > 0 && ending.as_ref().is_err_and(Problem::is_race) {
            tracing::debug!("another run wrote the inventory; starting over");
            retries -= 1;
            earlier = report;
            continue;
        }
        if options.with_warnings {
            report.warnings = warnings::explaining(&app.cluster, &report).await;
        }
        return Reconciled {
            report: report.conclude(ending),
            scope: sources.reached,
        };
    }
}

async fn attempt<'a>(
    app: &'a Application,
    sources: &mut Sources<'a>,
    options: Options,
    report: &mut Report,
) -> Result<()> {
    containers::check_reachable(app, &sources.renderer.charm.spec)?;
    let config = &sources.renderer.config;
    // Another thread reads while this one renders. A parent's children would keep that thread too busy.
    let loading = (!app.host.is_in_a_pass()).then(|| tokio::spawn(load(app.clone())));
    let rendered = match RemovalPolicy::check(config) {
        Ok(()) => sources.render_from(0).await,
        Err(problem) => Err(problem),
    };
    let loaded = match loading {
        Some(task) => task.await.map_err(Problem::pending)?,
        None => load(app.clone()).await,
    };
    // A change of policy takes effect even if the charm is about to block.
    let opened = match loaded {
        Ok(store) => open(app, store, config).await,
        Err(problem) => Err(problem),
    };
    let store = match (rendered, opened) {
        (_, Err(paused)) if paused.cause == Cause::Paused => return Err(paused),
        (Err(problem), _) | (_, Err(problem)) => return Err(problem),
        (Ok(()), Ok(store)) => store,
    };
    if options.only_if_new && store.inventory.release.is_some() {
        return Err(Problem::pending(
            "Juju has yet to tell this unit of its relations",
        ));
    }
    Run::new(app, sources, store, options, report)?
        .execute()
        .await
}

/// Makes the config's removal policy take effect if it can, and reports `problem`, or the pause if paused.
pub async fn record_policy(app: &Application, problem: Problem, config: &Config) -> Report {
    let opened = match Store::load(app).await {
        Ok(store) => open(app, store, config).await,
        Err(refusal) => Err(refusal),
    };
    if let Err(refusal) = opened {
        if refusal.cause == Cause::Paused {
            return refusal.into();
        }
        tracing::debug!("recording the removal policy: {refusal}");
    }
    problem.into()
}

/// Shields every CRD that Juju would delete with the application, unless the policy is `delete-all`.
pub async fn shield_inherited(app: &Application, config: &Config) -> Result<()> {
    let policy = RemovalPolicy::from_config(config).unwrap_or_default();
    juju_cleanup::shield_inherited(app, policy, Inherited::All).await
}

/// Runs the steps' lookups and checks without applying. Fails with what a step waits for.
pub async fn look_up(app: &Application, renderer: &Renderer<'_>) -> Result<Scope> {
    let mut sources = Sources::new(app, renderer);
    sources.render_from(0).await?;
    match sources.first_unrendered {
        Some(unrendered) => Err(unrendered.why),
        None => Ok(sources.reached),
    }
}

/// Reads the inventory, and discovery beside it.
async fn load(app: Application) -> Result<Store> {
    let (store, discovery) = tokio::join!(Store::read(&app), app.cluster.discovery());
    let store = store?;
    discovery?;
    Ok(store)
}

/// Makes the config's removal policy take effect. Fails if the application is paused.
async fn open(app: &Application, mut store: Store, config: &Config) -> Result<Store> {
    store.allow_names();
    let policy = RemovalPolicy::resolve(RemovalPolicy::from_config(config), store.inventory.policy);
    juju_cleanup::change_policy(app, &mut store.inventory, policy).await?;
    if !store.is_lost() {
        if RemovalPolicy::check(config).is_ok() {
            given::save_policy(app, &store.inventory).await?;
        }
        store.save().await?;
    }
    if store.inventory.paused {
        return Err(Problem::paused());
    }
    Ok(store)
}
