//! What the rendered workloads request, for the function `total_requests`.

use std::sync::Arc;

use anyhow::{Context, Result};
use minijinja::{Value, value::Serde};
use serde_json::{Value as Json, json};

use super::{
    Manifest, RenderedFile,
    jinja::{
        convert,
        quantity::{parse, plain},
    },
    overrides::Overrides,
    path_of,
};
use crate::pod_template;

/// The function that totals `files`. They are only parsed if it is called.
pub fn function(
    files: Vec<Arc<RenderedFile>>,
    overrides: Arc<Overrides>,
    namespace: String,
) -> Value {
    Value::from_function(move || match of_files(&files, &overrides, &namespace) {
        Ok(total) => Ok(Value::from(Serde(total))),
        Err(error) => Err(convert::invalid(format!("{error:#}"))),
    })
}

fn of_files(files: &[Arc<RenderedFile>], overrides: &Overrides, namespace: &str) -> Result<Json> {
    let mut manifests = Vec::new();
    for file in files {
        let parsed = file.manifests();
        manifests.extend(parsed.with_context(|| format!("{} is not valid", path_of(&file.name)))?);
    }
    total_requests(&overrides.apply(manifests, namespace)?)
}

/// The cores and bytes that the objects' pods request. DaemonSets are totalled apart, for one node.
fn total_requests(manifests: &[Manifest]) -> Result<Json> {
    let mut totals = json!({});
    for (key, of_daemon_sets) in [("workloads", false), ("daemonsets", true)] {
        for resource in ["cpu", "memory"] {
            let chosen = manifests
                .iter()
                .filter(|manifest| (manifest.kind() == "DaemonSet") == of_daemon_sets);
            let each = chosen.map(|manifest| {
                requested(manifest, resource)
                    .with_context(|| format!("{}/{}", manifest.kind(), manifest.name()))
            });
            totals[key][resource] = plain(each.sum::<Result<f64>>()?);
        }
    }
    Ok(totals)
}

fn requested(manifest: &Manifest, resource: &str) -> Result<f64> {
    let Some(path) = pod_template::path(manifest.group(), manifest.kind()) else {
        return Ok(0.0);
    };
    let pod = &pod_template::at(&manifest.object, path)["spec"];
    // The number of pods stands beside their template.
    let beside = pod_template::at(&manifest.object, &path[..path.len().saturating_sub(1)]);
    let count = &beside[if manifest.group() == "batch" {
        "parallelism"
    } else {
        "replicas"
    }];
    // A limit without a request is the request.
    let of = |container: &Json| {
        let mut given = ["requests", "limits"]
            .into_iter()
            .map(|bound| &container["resources"][bound][resource]);
        given
            .find(|quantity| !quantity.is_null())
            .map_or(Ok(0.0), parse)
    };
    let containers = |list: &str| pod[list].as_array().into_iter().flatten();
    // As the scheduler counts: an init container runs alone, but for the sidecars started before it.
    let mut sidecars = 0.0;
    let mut peak = 0.0_f64;
    for container in containers("initContainers") {
        peak = peak.max(sidecars + of(container)?);
        sidecars += if container["restartPolicy"] == "Always" {
            of(container)?
        } else {
            0.0
        };
    }
    let running = sidecars + containers("containers").map(of).sum::<Result<f64>>()?;
    Ok(running.max(peak) * count.as_f64().unwrap_or(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_totalled_as_the_scheduler_counts_them() {
        let workload = |kind, spec: &str, pod: &str| {
            format!(
                "---\n{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: x}}, spec: {{{spec} template: {{spec: {{{pod}}}}}}}}}\n"
            )
        };
        let cpu = |amount: &str| format!("resources: {{requests: {{cpu: {amount}}}}}");
        let text = [
            workload(
                "Deployment",
                "replicas: 3,",
                &format!(
                    "containers: [{{{}}}, {{resources: {{limits: {{memory: 1Ki}}}}}}]",
                    cpu("100m")
                ),
            ),
            workload(
                "StatefulSet",
                "",
                &format!(
                    "initContainers: [{{restartPolicy: Always, {}}}, {{{}}}], containers: [{{{}}}]",
                    cpu("1"),
                    cpu("4"),
                    cpu("2")
                ),
            ),
            workload(
                "DaemonSet",
                "",
                &format!("containers: [{{{}}}]", cpu("50m")),
            ),
        ];
        let totals = total_requests(&crate::render::manifests_in(&text.concat()).unwrap()).unwrap();
        assert_eq!(
            totals,
            json!({"workloads": {"cpu": 5.3, "memory": 3072}, "daemonsets": {"cpu": 0.05, "memory": 0}})
        );
    }
}
