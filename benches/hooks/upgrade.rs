//! A diff of CRDs that have each gained a field.

use std::{fs, path::Path};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    KUBECHARM, model_of_its_own,
    table::{Table, Task},
    tools,
    work::Work,
};

const KUBECTL: &str = "kubectl diff --server-side --force-conflicts -f templates/crds.yaml";

pub async fn contest(work: &Work, runs: usize) -> Result<Table> {
    let (model, dir) = (model_of_its_own().await?, TempDir::new()?);
    let dir = dir.path();
    std::os::unix::fs::symlink(KUBECHARM, dir.join("kubecharm"))?;
    let mut definitions = work.definitions()?;
    write_charm(dir, &definitions)?;
    tools::run(&model, dir, "./kubecharm up", false).await?;
    for definition in &mut definitions {
        let schema = &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["properties"]["added"] = json!({"type": "string"});
    }
    write_charm(dir, &definitions)?;
    let mut table = Table::default();
    for run in 0..=runs {
        for (contender, command) in [("kubecharm", "./kubecharm diff"), ("kubectl", KUBECTL)] {
            table.add(
                Task::Diff,
                contender,
                tools::run(&model, dir, command, run == 0).await?,
            );
        }
    }
    Ok(table)
}

fn write_charm(dir: &Path, definitions: &[Value]) -> Result<()> {
    let steps = json!([{"name": "all", "templates": ["crds.yaml"]}]);
    let spec = json!({"name": "crds", "summary": "s", "description": "d", "autoescape": false, "steps": steps});
    fs::write(dir.join("charm.yaml"), spec.to_string())?;
    let documents = definitions.iter().map(serde_yaml::to_string);
    let text = documents.collect::<Result<Vec<_>, _>>()?.join("---\n");
    fs::create_dir_all(dir.join("templates"))?;
    Ok(fs::write(dir.join("templates/crds.yaml"), text)?)
}
