//! Times kubecharm against a Python charm, kubectl, Helm and the server's own floor. See `benches/run`.

mod charms;
mod crowd;
mod floor;
mod measure;
mod python;
mod sidecar;
mod table;
#[path = "../timing/mod.rs"]
mod timing;
mod tools;
mod upgrade;
mod work;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use kubecharm::sandbox::{ControlPlane, Credentials, JujuVersion, Model, Settings};

use table::Table;
use tools::Tool;
use work::Work;

const KUBECHARM: &str = env!("CARGO_BIN_EXE_kubecharm");
const NAMESPACE: &str = "kubeflow";

#[derive(Parser)]
struct Arguments {
    /// The charm to deploy
    #[arg(default_value = ".")]
    charm: PathBuf,
    /// Timed runs of each contender, after one that warms up and counts requests
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Numbers of small objects to apply as well
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "100,1000,5000")]
    sizes: Vec<usize>,
    /// Timed runs at each size
    #[arg(long, default_value_t = 3)]
    size_runs: usize,
    /// Contenders to leave out: python, kubectl, helm
    #[arg(long, value_delimiter = ',')]
    without: Vec<String>,
    /// Another build of kubecharm, such as an earlier release, to take the charm through its life too
    #[arg(long, value_name = "EXECUTABLE")]
    against: Option<PathBuf>,
    /// Timed runs of the whole model
    #[arg(long, default_value_t = 3)]
    model_runs: usize,
    /// The parts to run [default: all]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Only write the charms for benches/juju_model.py into this folder
    #[arg(long, value_name = "FOLDER")]
    juju_charms: Option<PathBuf>,
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// The charm, from its deploy to its removal
    Life,
    /// Many small objects
    Sizes,
    /// The charm's idle hook beside others' objects
    Crowd,
    /// A diff of the charm's CRDs
    Diff,
    /// A sidecar charm's idle hooks
    Sidecar,
    /// Ten sidecar charms
    Model,
}

/// An idle hook is so short that it takes more runs to tell its time.
const SHORT_RUNS: usize = 3;

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let Arguments { runs, without, .. } = &arguments;
    if let Some(folder) = &arguments.juju_charms {
        return sidecar::Contest::new(true)?.write_charms(folder);
    }
    let has = |part| arguments.only.is_empty() || arguments.only.contains(&part);
    let work = Work::load(&arguments.charm)?;
    if has(Part::Life) {
        println!("## {}\n\n{}\n", work.name, work.describe()?);
        let mut charms = vec![("kubecharm", work.kubecharm.clone())];
        if let Some(executable) = &arguments.against {
            charms.push(("Other build", work.repacked_with(executable)?));
        }
        charms.push(("Python", work.python.clone()));
        contest(&work, &charms, *runs, without).await?.print();
    }
    for size in arguments.sizes.iter().filter(|_| has(Part::Sizes)) {
        println!("## {size} ConfigMaps\n");
        let work = Work::of_small_objects(*size)?;
        let mut charms = vec![("kubecharm", work.kubecharm.clone())];
        if let Some(executable) = &arguments.against {
            charms.push(("Other build", work.repacked_with(executable)?));
        }
        contest(&work, &charms, arguments.size_runs, without)
            .await?
            .print();
    }
    if has(Part::Crowd) {
        println!("## A crowded cluster\n");
        crowd::contest(&work, runs * SHORT_RUNS).await?.print();
    }
    if has(Part::Diff) {
        println!("## An upgrade\n");
        upgrade::contest(&work, *runs).await?.print();
    }
    if has(Part::Sidecar) || has(Part::Model) {
        println!("## Sidecar charms\n");
        let contest = sidecar::Contest::new(takes_part("python", without))?;
        let mut table = Table::default();
        if has(Part::Sidecar) {
            contest.idle(runs * SHORT_RUNS, &mut table).await?;
        }
        if has(Part::Model) {
            contest
                .whole_model(arguments.model_runs, &mut table)
                .await?;
        }
        table.print();
    }
    Ok(())
}

fn takes_part(contender: &str, without: &[String]) -> bool {
    !without
        .iter()
        .any(|name| name.eq_ignore_ascii_case(contender))
}

/// Contenders take turns within each run, so that a change in the machine's mood hits them alike.
async fn contest(
    work: &Work,
    charms: &[(&'static str, PathBuf)],
    runs: usize,
    without: &[String],
) -> Result<Table> {
    let control_plane = ControlPlane::start(Path::new(KUBECHARM), false).await?;
    let (mut table, mut requests) = (Table::default(), None);
    for run in 0..=runs {
        // The first run goes through a proxy that counts requests. It would slow the others down.
        let is_counted = run == 0;
        let model = Model::new(control_plane.clone(), settings(is_counted)?).await?;
        for (contender, charm) in charms.iter().filter(|(name, _)| takes_part(name, without)) {
            let install =
                charms::lifecycle(contender, &model, charm, work, &mut table, is_counted).await?;
            requests.get_or_insert(install);
        }
        for tool in [Tool::Kubectl, Tool::Helm]
            .into_iter()
            .filter(|tool| takes_part(tool.name(), without))
        {
            tool.lifecycle(&model, work, &mut table, is_counted).await?;
        }
        floor::lifecycle(
            &model,
            requests.as_deref().unwrap_or_default(),
            &mut table,
            is_counted,
        )
        .await?;
    }
    Ok(table)
}

async fn model_of_its_own() -> Result<Model> {
    let control_plane = ControlPlane::start(Path::new(KUBECHARM), false).await?;
    Model::new(control_plane, settings(false)?).await
}

fn settings(proxy: bool) -> Result<Settings> {
    Ok(Settings {
        model: NAMESPACE.into(),
        // Later versions label what charms write, which kubectl and Helm would be spared.
        juju_version: JujuVersion(3, 6, 9),
        // lightkube knows only the standard place of a pod's token.
        credentials: Credentials::Kubeconfig,
        proxy,
        env: std::env::vars()
            .filter(|(name, _)| name.starts_with("BENCH_"))
            .collect(),
        wrapper: measure::wrapper()?,
        ..Settings::default()
    })
}
