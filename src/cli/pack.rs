//! `kubecharm pack`.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, ensure};

use super::{Application, lint, messages};
use crate::{
    charm::Charm,
    lint::Severity,
    pack::{self, PeerEndpoint},
    text::counted,
};

#[derive(clap::Args)]
#[command(after_help = "\
Runs `lint` first, and writes nothing if that finds an error.

Examples:
  kubecharm pack
  kubecharm pack --dispatch ./kubecharm-arm64 -o shop_arm64.charm
  kubecharm pack --image --tag registry.example.com/shop:1.0")]
pub struct Arguments {
    /// The archive to write [default: NAME.charm, or NAME.oci.tar]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Another build of kubecharm to use as the dispatch, such as one for arm64
    #[arg(long, value_name = "EXECUTABLE")]
    dispatch: Option<PathBuf>,
    /// For a chart, another build of Helm 4 than your own, such as one for arm64
    #[arg(long, value_name = "EXECUTABLE", conflicts_with = "image")]
    helm: Option<PathBuf>,
    /// Write an OCI image that runs `operate`
    #[arg(long)]
    image: bool,
    /// The image's name [default: NAME:latest]
    #[arg(long, value_name = "NAME", requires = "image")]
    tag: Option<String>,
    /// Leave out the endpoint kubecharm-peers, to refresh an application that lacks it under Juju 4
    #[arg(long, conflicts_with = "image")]
    no_peer_endpoint: bool,
    /// Pack without running `lint`
    #[arg(long)]
    no_lint: bool,
}

/// Lints the charm unless told not to, writes the `.charm` or the image, and prints its path.
pub fn run(charm_dir: &Path, application: &Application, arguments: Arguments) -> Result<ExitCode> {
    if !arguments.no_lint {
        let findings = lint::findings(charm_dir, application, &[])?;
        messages::say(&lint::lines(&findings, &console::Style::new().for_stderr()));
        let errors = lint::count(&findings, Severity::Error);
        ensure!(
            errors == 0,
            "lint found {}, so nothing was packed",
            counted(errors, "error")
        );
        let placeholders = findings
            .iter()
            .filter(|finding| finding.rule == "placeholder")
            .count();
        ensure!(
            placeholders == 0,
            "the charm still has {}, so nothing was packed",
            counted(placeholders, "placeholder")
        );
    }
    let charm = Charm::load(charm_dir)?;
    let dispatch = match arguments.dispatch {
        Some(path) => path,
        None => std::env::current_exe()?,
    };
    let extension = if arguments.image { "oci.tar" } else { "charm" };
    let output = arguments
        .output
        .unwrap_or_else(|| format!("./{}.{extension}", charm.spec.name).into());
    if arguments.image {
        pack::pack_image(
            &charm,
            &dispatch,
            arguments.tag.as_ref().unwrap_or(&charm.spec.name),
            &output,
        )?;
    } else {
        let peers = if arguments.no_peer_endpoint {
            PeerEndpoint::LeftOut
        } else {
            PeerEndpoint::Added
        };
        pack::pack(&charm, &dispatch, arguments.helm.as_deref(), peers, &output)?;
        if let Some(why) = pack::why_not_on_every_base(&std::fs::read(&dispatch)?) {
            messages::say(&format!(
                "warning: a refresh keeps the application's base unless it has --base, \
                 and this executable would not start: {why}\n"
            ));
        }
    }
    writeln!(std::io::stdout(), "{}", output.display())?;
    Ok(ExitCode::SUCCESS)
}
