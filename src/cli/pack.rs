//! `kubecharm pack`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;

use crate::charm::{self, Charm, Compression};

#[derive(clap::Args)]
pub struct Arguments {
    /// The archive to write [default: NAME.charm]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Another build of kubecharm to use as the dispatch, such as one for arm64
    #[arg(long, value_name = "EXECUTABLE")]
    dispatch: Option<PathBuf>,
}

pub fn run(charm_dir: &Path, arguments: Arguments) -> Result<ExitCode> {
    let charm = Charm::load(charm_dir)?;
    let dispatch = arguments.dispatch.map_or_else(std::env::current_exe, Ok)?;
    let output = arguments.output.unwrap_or_else(|| format!("./{}.charm", charm.spec.name).into());
    charm::pack(&charm, &dispatch, &output, Compression::Deflate)?;
    println!("{}", output.display());
    Ok(ExitCode::SUCCESS)
}
