//! A trial in a new model of the user's own Juju controller.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use super::{
    Arguments,
    output::{declined, print, report_leftovers},
    trial::Trial,
};
use crate::{
    charm::Charm,
    cli::{
        messages,
        session::{self, Destination, INTERRUPTED, interruption},
    },
    render::Renderer,
    sandbox::{Cluster, Controller, ObjectRef, Player, RealModel},
};

/// Where a model is to be added.
struct Place {
    controller: Controller,
    administrator: kube::Client,
    model: String,
}

/// Adds a model, plays the trial and destroys the model. `stop` ends the scenario early, or the wait of
/// `--keep`.
pub async fn run(
    target: Destination<'_>,
    trial: &Trial<'_>,
    arguments: &Arguments,
    mut stop: impl Future<Output = ()> + Unpin,
) -> Result<ExitCode> {
    let left_out = trial
        .scenario
        .check_for_real_juju()
        .context(trial.name.clone())?;
    let place = tokio::select! {
        place = agree_on_place(target, trial, &left_out, arguments.yes) => place?,
        () = &mut stop => return Ok(INTERRUPTED.into()),
    };
    let Some(Place {
        controller,
        administrator,
        model,
    }) = place
    else {
        return Ok(declined());
    };

    // Ctrl-C waits for this, or nobody would know whether there is a model to destroy.
    let hook_timeout = trial.scenario.settings.hook_timeout;
    let model = RealModel::add(&controller, administrator, &model, hook_timeout).await?;
    let code = tokio::select! {
        code = play(trial, &model) => Some(code),
        () = &mut stop => None,
    };
    if arguments.keep && code.is_some() {
        print(&format!(
            "\nThe model stays until Ctrl-C:\n  juju status -m {}",
            model.full_name()
        ));
        stop.await;
    }
    let is_gone = destroy(&model).await?;
    Ok(match code {
        Some(code) if is_gone => code,
        Some(_) => ExitCode::FAILURE,
        None => INTERRUPTED.into(),
    })
}

/// Chooses a free model name, says what will happen, and asks. `None` if the user declines.
async fn agree_on_place(
    target: Destination<'_>,
    trial: &Trial<'_>,
    left_out: &[usize],
    yes: bool,
) -> Result<Option<Place>> {
    let controller = Controller::current().await?;
    let access = target.connection.access().await;
    let access = access.context("--juju also needs a kubeconfig for the controller's cluster")?;
    let administrator = access.client()?;
    let cluster = Cluster::new(administrator.clone());
    let cluster_name = format!("{} ({})", access.context, access.url());

    let mut model = trial.scenario.settings.model.clone();
    let namespace = format!("Namespace/{model}").parse()?;
    let namespace = cluster
        .get(&namespace)
        .await
        .with_context(|| format!("cannot use the cluster {cluster_name}"))?;
    if namespace.is_some() || controller.models.contains(&model) {
        ensure!(
            target.application.namespace.is_none(),
            "a model or a namespace {model} exists already; name a new one with -n"
        );
        model = format!("{model}-{:04x}", fastrand::u16(..));
    }
    refuse_existing_objects(target, &cluster.in_namespace(&model), &model).await?;

    print(&format!(
        "The controller is {}, with Juju {}. The cluster is {cluster_name}.\n\
         The scenario adds the model {model}, and the charm may add objects to the whole cluster.\n\
         The model is destroyed at the end, with its storage and those objects.\n\
         Hooks and pods are not held back: they do whatever the charm's trust lets them.",
        controller.name, controller.version
    ));
    if !left_out.is_empty() {
        let numbers: Vec<_> = left_out.iter().map(usize::to_string).collect();
        print(&format!(
            "Steps for the simulated Juju are left out: {}.",
            numbers.join(", ")
        ));
    }
    let is_confirmed = yes || session::confirm("Go ahead?".into()).await?;
    Ok(is_confirmed.then_some(Place {
        controller,
        administrator,
        model,
    }))
}

/// Fails if an object of the charm exists already. A real hook cannot be stopped from taking it over, and
/// the end of the trial would delete it.
async fn refuse_existing_objects(
    target: Destination<'_>,
    cluster: &Cluster,
    model: &str,
) -> Result<()> {
    let charm = Charm::load(target.charm_dir)?;
    let rendered = target
        .application
        .offline_inputs(&charm)
        .and_then(|mut inputs| {
            inputs.namespace = model.into();
            Renderer::new(&charm, &inputs)?.all()
        });
    // A charm that needs its relations or its cluster to render says so itself, in a hook.
    for manifest in rendered.unwrap_or_default() {
        let object = ObjectRef {
            kind: manifest.kind().into(),
            group: Some(manifest.group().into()),
            namespace: manifest.namespace().map(str::to_owned),
            name: manifest.name().into(),
        };
        if let Ok(Some(_)) = cluster.get(&object).await {
            bail!(
                "{object} is on the cluster already, and the charm would take it over; try it on another cluster"
            );
        }
    }
    Ok(())
}

async fn play(trial: &Trial<'_>, model: &RealModel) -> ExitCode {
    if let Err(error) = model.find_namespace().await {
        return trial.conclude(Err(error));
    }
    trial.announce(model.name());
    let mut player = Player::new(model.clone(), trial.charm, trial.app.clone(), print)
        .with_config(trial.overrides.clone())
        .with_resources(trial.resources.clone());
    trial.conclude(player.play(&trial.text).await)
}

/// Destroys the model, and returns whether everything is gone. Another Ctrl-C gives up.
async fn destroy(model: &RealModel) -> Result<bool> {
    let stop = interruption()?;
    print(&format!("\nDestroying the model {}.", model.name()));
    tokio::select! {
        destroyed = model.destroy() => if let Err(error) = destroyed {
            messages::error("error:", &format!("{error:#}"));
        },
        () = stop => {}
    }
    Ok(report_leftovers(&model.leftovers()))
}
