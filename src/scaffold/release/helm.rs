//! Running the user's own `helm`. It is never asked to use a cluster.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::objects::HOME;
use crate::{
    render::{Manifest, manifests_in},
    yaml,
};

pub struct Call<'a> {
    pub chart: &'a Path,
    pub version: Option<&'a str>,
    pub release: &'a str,
    pub values: &'a [PathBuf],
}

/// What a chart says of itself.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Chart {
    pub description: Option<String>,
    pub home: Option<String>,
}

impl Call<'_> {
    /// The chart's objects and CRDs, from `helm template` for the stand-in namespace [`HOME`].
    pub fn render(&self) -> Result<Vec<Manifest>> {
        let mut helm = Command::new("helm");
        helm.args(["template", "--include-crds", "--namespace", HOME]);
        for file in self.values {
            helm.arg("--values").arg(file);
        }
        let text = self.output_of(helm, Some(self.release))?;
        manifests_in(&text).context("the output of `helm template`")
    }

    /// The chart's description and home page, from `helm show chart`.
    pub fn describe(&self) -> Result<Chart> {
        let mut helm = Command::new("helm");
        helm.args(["show", "chart"]);
        yaml::from_str(&self.output_of(helm, None)?).context("the output of `helm show chart`")
    }

    fn output_of(&self, mut helm: Command, release: Option<&str>) -> Result<String> {
        if let Some(version) = self.version {
            helm.args(["--version", version]);
        }
        let output = match helm.arg("--").args(release).arg(self.chart).output() {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(
                "a Helm chart needs `helm`, which is not on PATH; install it, or give the output of `helm template`"
            ),
            output => output.context("cannot run helm")?,
        };
        ensure!(
            output.status.success(),
            "helm cannot read the chart {}: {}",
            self.chart.display(),
            String::from_utf8_lossy(&output.stderr).trim()
        );
        let text = String::from_utf8(output.stdout).context("helm's output is not UTF-8")?;
        // For a chart from a registry, Helm 4 says on stdout what it pulled.
        let is_chatter = |line: &&str| line.starts_with("Pulled: ") || line.starts_with("Digest: ");
        Ok(text.split_inclusive('\n').skip_while(is_chatter).collect())
    }
}
