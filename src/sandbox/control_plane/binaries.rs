//! Finds etcd and the Kubernetes servers, installing them once if need be.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};

use crate::conda::{install_once, locate, search_path};

const PACKAGES: [&str; 2] = ["kubernetes-server=1.34", "etcd"];
const PREFIX: &str = "kubernetes-1.34";

pub(super) struct Binaries {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
}

impl Binaries {
    /// Looks in `KUBEBUILDER_ASSETS` and on `PATH`, or else installs from conda-forge into the cache. Blocks.
    pub fn find_or_install() -> Result<Self> {
        let assets: Vec<_> = env::var_os("KUBEBUILDER_ASSETS")
            .into_iter()
            .map(Into::into)
            .collect();
        if let Some(found) = Self::find(&[assets.clone(), search_path()].concat()) {
            return Ok(found);
        }
        let prefix = install_once(PREFIX, &PACKAGES).context(
            "cannot install the control plane; put etcd, kube-apiserver and \
             kube-controller-manager on PATH, or name their folder in KUBEBUILDER_ASSETS",
        )?;
        Self::find(&[assets, vec![prefix.join("bin")]].concat()).with_context(|| {
            format!(
                "{} is incomplete; delete it and try again",
                prefix.display()
            )
        })
    }

    fn find(folders: &[PathBuf]) -> Option<Self> {
        Some(Self {
            etcd: locate("etcd", folders)?,
            api_server: locate("kube-apiserver", folders)?,
            controller_manager: locate("kube-controller-manager", folders)?,
        })
    }
}
