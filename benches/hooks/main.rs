//! Times kubecharm against a Python charm, kubectl, Helm and the server's own floor. See `benches/run`.

mod charms;
mod floor;
mod measure;
mod table;
#[path = "../timing/mod.rs"]
mod timing;
mod tools;
mod work;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use clap::Parser;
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
    /// Timed runs of each contender, after one that warms up and counts requests. 0 skips the charm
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
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let control_plane = ControlPlane::start(Path::new(KUBECHARM), false).await?;
    if arguments.runs > 0 {
        let work = Work::load(&arguments.charm)?;
        println!("## {}\n\n{}\n", work.name, work.describe()?);
        contest(&control_plane, &work, arguments.runs, &arguments.without)
            .await?
            .print();
    }
    let without = [arguments.without, vec!["python".into()]].concat();
    for size in arguments.sizes {
        println!("## {size} ConfigMaps\n");
        contest(
            &control_plane,
            &Work::of_small_objects(size)?,
            arguments.size_runs,
            &without,
        )
        .await?
        .print();
    }
    Ok(())
}

/// Contenders take turns within each run, so that a change in the machine's mood hits them alike.
async fn contest(
    control_plane: &Arc<ControlPlane>,
    work: &Work,
    runs: usize,
    without: &[String],
) -> Result<Table> {
    let takes_part = |name: &str| {
        !without
            .iter()
            .any(|left_out| left_out.eq_ignore_ascii_case(name))
    };
    let (mut table, mut requests) = (Table::default(), Vec::new());
    for run in 0..=runs {
        // The first run goes through a proxy that counts requests. It would slow the others down.
        let is_counted = run == 0;
        let model = model(control_plane, is_counted).await?;
        let install = charms::lifecycle(
            "kubecharm",
            &model,
            &work.kubecharm,
            work,
            &mut table,
            is_counted,
        )
        .await?;
        if is_counted {
            requests = install;
        }
        if takes_part("python") {
            charms::lifecycle("Python", &model, &work.python, work, &mut table, is_counted).await?;
        }
        for tool in [Tool::Kubectl, Tool::Helm]
            .into_iter()
            .filter(|tool| takes_part(tool.name()))
        {
            tool.lifecycle(&model, work, &mut table, is_counted).await?;
        }
        floor::lifecycle(&model, &requests, &mut table, is_counted).await?;
    }
    Ok(table)
}

async fn model(control_plane: &Arc<ControlPlane>, proxy: bool) -> Result<Model> {
    let settings = Settings {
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
    };
    Model::new(control_plane.clone(), settings).await
}
