//! Times the Notebook controller against one written on kopf, and the server's own floor. See `benches/run`.

mod floor;
mod observer;
mod process;
mod stage;
mod table;
#[path = "../timing/mod.rs"]
mod timing;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use kubecharm::sandbox::{ApiRequest, Proxy};
use tokio::time::sleep;

use floor::Floor;
use process::{Controller, Process};
use stage::Stage;
use table::{Sample, Table, Writes};
use timing::{median, quiet};

const KUBECHARM: &str = env!("CARGO_BIN_EXE_kubecharm");
const CHARM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/notebook-controller");
const REPAIRS: usize = 21;

#[derive(Parser)]
struct Arguments {
    /// Numbers of notebooks
    #[arg(long, value_delimiter = ',', default_value = "100,1000", value_parser = clap::value_parser!(u16).range(1..))]
    sizes: Vec<u16>,
    /// Runs of each contender at each size
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// How many of those the kopf operator takes part in
    #[arg(long, default_value_t = 1)]
    kopf_runs: usize,
    /// How long to count an idle controller's writes
    #[arg(long, default_value = "6s")]
    idle: humantime::Duration,
    #[arg(long, hide = true)]
    bench: bool,
}

enum Contender {
    Floor(Floor),
    Controller(Controller),
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    for size in arguments.sizes {
        let (mut table, mut expected) = (Table::default(), None);
        // Contenders take turns within each run, so that a change in the machine's mood hits them alike.
        for run in 0..arguments.runs {
            let mut contenders = vec![
                Contender::Floor(Floor::Bare),
                Contender::Floor(Floor::WritesOnly),
                Contender::Controller(Controller::Kubecharm),
            ];
            if run < arguments.kopf_runs {
                contenders.push(Contender::Controller(Controller::Kopf));
            }
            for contender in contenders {
                let stage = Stage::new(size.into()).await?;
                let (name, sample) = match contender {
                    Contender::Floor(floor) => (floor.name(), floor.converge(&stage).await?),
                    Contender::Controller(controller) => (
                        controller.name(),
                        lifecycle(controller, &stage, *arguments.idle).await?,
                    ),
                };
                let children = stage.first_children().await?;
                let expected = expected.get_or_insert_with(|| children.clone());
                ensure!(
                    children == *expected,
                    "{name} made\n{children}\nand the floor\n{expected}"
                );
                eprintln!("{size} notebooks: {name} is done");
                table.add(name, sample);
            }
        }
        println!("## {size} notebooks\n");
        table.print();
    }
    println!("{}", table::LEGEND);
    Ok(())
}

async fn lifecycle(controller: Controller, stage: &Stage, idle: Duration) -> Result<Sample> {
    quiet().await?;
    let start = Instant::now();
    let mut process = Process::start(controller, stage, stage.control_plane.endpoint())?;
    let mut sample = process
        .during(
            stage
                .observer
                .convergence(start, |seen| &seen.ready_notebooks),
        )
        .await?;
    process.settle().await?;
    sample.cpu = Some(process.cpu()?);

    quiet().await?;
    let mut repairs = Vec::new();
    // Evenly spread, since deleting one child again and again would meet a controller's backoff.
    for notebook in stage
        .notebooks
        .iter()
        .step_by(stage.notebooks.len().div_ceil(REPAIRS))
    {
        repairs.push(process.during(stage.repair_time(notebook)).await?);
        sleep(Duration::from_millis(50)).await;
    }
    sample.repair = median(repairs.into_iter());
    sample.peak_kib = Some(process.peak_kib()?);
    process.stop().await?;

    // Only the second process goes through the proxy, which would have slowed the first.
    let session = Proxy::new(&stage.control_plane)?.open()?;
    let mut process = Process::start(controller, stage, session.endpoint())?;
    process.settle().await?;
    let restart = session.requests();
    sleep(idle).await;
    sample.restart = Some(writes(&restart));
    sample.idle = Some(writes(&session.requests()[restart.len()..]));
    // A controller that had stopped working would write nothing too.
    process
        .during(stage.repair_time(&stage.notebooks[0]))
        .await?;
    process.stop().await?;
    Ok(sample)
}

fn writes(requests: &[ApiRequest]) -> Writes {
    let writes = requests.iter().filter(|request| request.is_write());
    let (leases, others): (Vec<_>, Vec<_>) =
        writes.partition(|request| request.path.contains("/leases"));
    Writes {
        others: others.len(),
        leases: leases.len(),
    }
}
