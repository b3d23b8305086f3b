//! The arguments of `try`.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A scenario file [default: the charm's scenarios/default.yaml, else deploy, refresh, remove]
    pub(super) scenario: Option<PathBuf>,
    /// Play it on the kubeconfig's cluster, where containers really run, in a new namespace
    #[arg(long, group = "elsewhere")]
    pub(super) cluster: bool,
    /// Play it in a new model of the controller that `juju` points at
    #[arg(long, group = "elsewhere")]
    pub(super) juju: bool,
    /// Play it with this old charm too, and show what differs. Exits with 1 if anything does
    #[arg(long, value_name = "OLD.charm", conflicts_with_all = ["elsewhere", "keep"])]
    pub(super) against: Option<PathBuf>,
    /// Do not ask before using the cluster or the controller
    #[arg(short, long, requires = "elsewhere")]
    pub(super) yes: bool,
    /// Leave everything running afterwards, until Ctrl-C
    #[arg(long)]
    pub(super) keep: bool,
}
