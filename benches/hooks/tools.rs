//! kubectl and Helm on the same objects.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use kubecharm::sandbox::Model;
use tokio::process::Command;

use crate::{
    NAMESPACE, floor,
    measure::{self, Usage},
    table::{Sample, Table, Task},
    timing::quiet,
    work::Work,
};

#[derive(Clone, Copy)]
pub enum Tool {
    Kubectl,
    Helm,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubectl => "kubectl",
            Self::Helm => "Helm",
        }
    }

    fn command(self, task: Task, has_crds: bool) -> &'static str {
        match (self, task) {
            // It would check each object at five a second, although only a CRD can linger.
            (Self::Kubectl, Task::Removal) if !has_crds => {
                "kubectl delete --wait=false -f objects.yaml"
            }
            (Self::Kubectl, Task::Removal) => "kubectl delete -f objects.yaml",
            (Self::Kubectl, _) => "kubectl apply --server-side --force-conflicts -f objects.yaml",
            (Self::Helm, Task::Removal) => "helm uninstall bench",
            // Kubernetes can bring back an aggregated ClusterRole that the contender before has just deleted.
            (Self::Helm, _) => {
                "helm upgrade --install --force-conflicts --take-ownership bench chart"
            }
        }
    }

    pub async fn lifecycle(
        self,
        model: &Model,
        work: &Work,
        table: &mut Table,
        is_counted: bool,
    ) -> Result<()> {
        let (dir, has_crds) = (work.dir.path(), work.manifests[0].contains(CRD));
        // Helm sends everything at once. The counting proxy has no HTTP/2, so that would be a connection each.
        if matches!(self, Self::Helm)
            && is_counted
            && work.manifests[0].matches("\n---\n").count() > 1000
        {
            return Ok(());
        }
        if matches!(self, Self::Helm) && is_counted && has_crds {
            write_chart(dir, &work.manifests[0], false)?;
            let outcome = run(model, dir, self.command(Task::Install, has_crds), false).await;
            let verdict = outcome.map_or_else(
                |error| format!("is refused: {error}"),
                |_| "installs".into(),
            );
            table.notes.push(format!(
                "With the CRDs as plain templates, Helm's chart {verdict}"
            ));
            run(model, dir, "helm uninstall bench --ignore-not-found", false).await?;
            floor::await_no_deletions(model).await?;
        }
        let tasks = [
            (Task::Install, 0),
            (Task::Idle, 0),
            (Task::Change, 1),
            (Task::Removal, 0),
        ];
        for (task, version) in tasks
            .into_iter()
            .filter(|(task, _)| *task != Task::Change || work.change.is_some())
        {
            write_chart(dir, &work.manifests[version], true)?;
            table.add(
                task,
                self.name(),
                run(model, dir, self.command(task, has_crds), is_counted).await?,
            );
        }
        if matches!(self, Self::Helm) && has_crds {
            // Helm never updates or deletes what is in crds/.
            run(model, dir, "kubectl delete -f chart/crds", false).await?;
        }
        Ok(())
    }
}

const CRD: &str = "\nkind: CustomResourceDefinition\n";

/// Writes a chart for Helm, and one file for kubectl.
fn write_chart(dir: &Path, manifests: &str, crds_apart: bool) -> Result<()> {
    fs::write(dir.join("objects.yaml"), manifests)?;
    let documents = manifests.split("\n---\n");
    let (crds, rest): (Vec<_>, Vec<_>) =
        documents.partition(|text| crds_apart && format!("\n{text}").contains(CRD));
    for (folder, documents) in [("chart/crds", crds), ("chart/templates", rest)] {
        fs::create_dir_all(dir.join(folder))?;
        fs::write(
            dir.join(folder).join("objects.yaml"),
            documents.join("\n---\n"),
        )?;
        // Helm refuses an empty file.
        if documents.is_empty() {
            fs::remove_file(dir.join(folder).join("objects.yaml"))?;
        }
    }
    Ok(fs::write(
        dir.join("chart/Chart.yaml"),
        "{apiVersion: v2, name: bench, version: 1.0.0}",
    )?)
}

pub async fn run(model: &Model, dir: &Path, command: &str, is_counted: bool) -> Result<Sample> {
    let session = is_counted.then(|| model.proxy().open()).transpose()?;
    let endpoint = session
        .as_ref()
        .map_or(model.control_plane().endpoint(), |session| {
            session.endpoint()
        });
    fs::write(
        dir.join("kubeconfig"),
        endpoint.kubeconfig(model.control_plane().admin_token(), NAMESPACE),
    )?;
    quiet().await?;
    let wrapper = measure::wrapper()?;
    let mut process = Command::new(&wrapper[0]);
    process
        .args(&wrapper[1..])
        .args(command.split(' '))
        .current_dir(dir);
    // Their caches of discovery and schemas persist from run to run, as they do for a user.
    let output = process
        .env("KUBECONFIG", dir.join("kubeconfig"))
        .env("HOME", dir)
        .output()
        .await?;
    // That is how both tools say that there are differences.
    let expected = i32::from(command.contains(" diff"));
    ensure!(
        output.status.code() == Some(expected),
        "`{}`",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(match session {
        Some(session) => Sample::counted(session.requests().iter(), None),
        None => Sample::Timed(Usage::parse(&String::from_utf8_lossy(&output.stdout))?),
    })
}
