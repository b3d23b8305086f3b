//! Rendering every step without a cluster, where lookups give their stand-ins.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::{Result, bail};

use super::{
    MAX_OBJECTS, Manifest, Scope,
    action_jobs::SAMPLE,
    is_of_the_chart, overrides,
    renderer::Renderer,
    steps::{Rendered, StepRenderer},
    too_many_objects,
};
use crate::helm;

impl<'a> Renderer<'a> {
    /// Every object of every step, as the templates give it. Lookups give their stand-ins.
    pub fn all(&self) -> Result<Vec<Manifest>> {
        all_objects(self, &all_steps(self)?)
    }

    /// Every object, as from [`Renderer::all`], and all that the steps have defined, such as the containers.
    pub fn all_with_scope(&self) -> Result<(Vec<Manifest>, Scope)> {
        let scope = all_steps(self)?;
        Ok((all_objects(self, &scope)?, scope))
    }

    /// Every container image that the templates name, or that Juju's own pod runs, sorted.
    pub fn images(&self) -> Result<BTreeSet<String>> {
        let mut images = BTreeSet::new();
        for (name, _) in self.charm.spec.workloads() {
            let container = self.charm.spec.container(name);
            if let Some(resource) = container.and_then(|each| each.resource.as_ref()) {
                images.insert(self.facts.image(resource)?.registrypath);
            }
        }
        let scope = all_steps(self)?;
        all_objects(self, &scope)?;
        // What is omitted now may be applied later, so a mirror needs its images too.
        for file in &scope.files {
            let mut manifests = self.parse_all(file)?;
            manifests.retain(|manifest| {
                is_of_the_chart(&file.name) || !helm::is_for_another_time(&manifest.object)
            });
            images.extend(
                manifests
                    .iter()
                    .flat_map(|each| overrides::images_in(&each.object)),
            );
        }
        for (template, job) in self.sample_jobs() {
            match job {
                Ok((_, job)) => images.extend(overrides::images_in(&job.object)),
                Err(error) => {
                    tracing::warn!("the images of templates/{template} are left out: {error:#}")
                }
            }
        }
        // Such an image is whatever the action is given.
        images.retain(|image| !image.contains(SAMPLE));
        Ok(images)
    }
}

/// Renders every step with no cluster: lookups give their stand-ins.
pub(super) fn all_steps(renderer: &Renderer) -> Result<Scope> {
    let mut scope = renderer.scope().clone();
    for step in renderer.steps {
        let step_renderer = StepRenderer {
            renderer,
            step,
            scope: &mut scope,
        };
        match step_renderer.render(renderer.stand_ins_of(step)) {
            Ok(Rendered::Files(_)) => {}
            Ok(Rendered::Waiting(why)) => bail!(
                "{why}; without a cluster, its lookups need a `stand-in` in charm.yaml or from --stand-ins"
            ),
            Err(failure) => return Err(failure.error),
        }
        if let Some((chart, values)) = step.chart.as_ref().zip(scope.chart.take()) {
            for file in renderer.chart_offline(chart, values)? {
                StepRenderer {
                    renderer,
                    step,
                    scope: &mut scope,
                }
                .add(Arc::new(file));
            }
        }
    }
    Ok(scope)
}

/// Parses every file that `scope` has rendered. Fails on a duplicate, or an override that matches nothing.
pub(super) fn all_objects(renderer: &Renderer, scope: &Scope) -> Result<Vec<Manifest>> {
    let namespace = renderer.namespace.as_str();
    let mut all = Vec::new();
    let mut places = HashMap::new();
    for file in &scope.files {
        for manifest in renderer.parse(file)? {
            if let Some((first_file, first_line)) =
                places.insert(manifest.key(namespace), (file, manifest.line))
            {
                bail!(
                    "{}/{} is in both {} and {}",
                    manifest.kind(),
                    manifest.name(),
                    renderer.locate(first_file, first_line),
                    renderer.locate(file, manifest.line)
                );
            }
            all.push(manifest);
        }
        if all.len() > MAX_OBJECTS {
            return Err(too_many_objects());
        }
    }
    let objects: Vec<_> = all.iter().map(|each| each.identity(namespace)).collect();
    let files: Vec<_> = scope.files.iter().map(|file| &**file).collect();
    renderer
        .overrides
        .check_matched(&objects, &files, namespace)?;
    Ok(all)
}
