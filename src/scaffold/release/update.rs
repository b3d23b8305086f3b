//! Swapping a newer release into a charm.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{
    Changes, Origin, Release,
    objects::{FOLDER, HOME},
    phases::HISTORY,
    random, steps,
};
use crate::{
    charm::Charm,
    engine::placeholders,
    render::{Inputs, Manifest, RenderedFile, Renderer, manifests_in},
    scaffold::draft::write_files,
    text,
};

/// Replaces the release in the charm at `dir`. If that fails, nothing has changed.
pub fn update(dir: &Path, origin: &Origin) -> Result<Changes> {
    let charm = Charm::load(dir)?;
    let mut upstream = charm.spec.upstream.clone().context(
        "charm.yaml has no `upstream`; `import` is for a charm that `init --from` made of a release",
    )?;
    for file in &mut upstream.values {
        *file = charm.dir.join(&file);
    }
    let old = objects_of(&charm)?;
    let mut release = Release::read(&charm.spec.name, origin, &upstream)?;
    if upstream.release.is_some() && !origin.is_chart() {
        let advice =
            "It is no chart, so the charm's values are not used, and random values are not kept.";
        release.advice.push(advice.into());
    }
    random::carry_over(&mut release.objects, &release.random, &old);
    release.choose_app(&charm.spec.name);
    let layout = release.layout()?;
    let spec = text::read(&charm.dir.join("charm.yaml"))?;
    let new_spec = steps::updated(&spec, &layout.phases).context("charm.yaml")?;
    let write_spec =
        |text| fs::write(charm.dir.join("charm.yaml"), text).context("cannot write charm.yaml");
    if new_spec != spec {
        write_spec(&new_spec)?;
    }
    if let Err(error) = swap(&charm.dir, &layout.templates) {
        return write_spec(&spec).and(Err(error));
    }

    let charm = Charm::load(dir)?;
    Ok(Changes {
        misfits: misfits(&charm).unwrap_or_else(|error| vec![format!("{error:#}")]),
        advice: release.advice,
        ..Changes::between(&old, &objects_of(&charm)?)
    })
}

fn swap(dir: &Path, templates: &BTreeMap<String, String>) -> Result<()> {
    // Its name starts with a dot, so it is no part of the charm, even if it is left behind.
    let scratch = TempDir::new_in(dir.join("templates"))?;
    let [new, old] = ["new", "old"].map(|name| scratch.path().join(name));
    write_files(templates, &new)?;
    let folder = dir.join("templates").join(FOLDER);
    if folder.exists() {
        fs::rename(&folder, old)?;
    }
    Ok(fs::rename(new, folder)?)
}

fn inputs_for(charm: &Charm) -> Inputs {
    Inputs {
        generated: placeholders(&charm.spec),
        ..Inputs::new(&charm.spec.name, HOME, charm.options.defaults())
    }
}

/// The release's files, as a first install renders them.
fn files_of(renderer: &Renderer) -> Result<Vec<RenderedFile>> {
    let mut scope = renderer.scope().clone();
    scope.define_json([("lookups", serde_json::json!({HISTORY: null}))]);
    let names = renderer.charm.templates.under(FOLDER);
    names.map(|(name, _)| renderer.file(&scope, name)).collect()
}

/// The release's objects, before any patch.
fn objects_of(charm: &Charm) -> Result<Vec<Manifest>> {
    let (renderer, _) = Renderer::as_far_as_possible(charm, &inputs_for(charm))?;
    let mut objects = Vec::new();
    for file in files_of(&renderer)? {
        if !file.name.starts_with(&format!("{FOLDER}/{HISTORY}/")) {
            objects.extend(
                manifests_in(&file.text).with_context(|| format!("templates/{}", file.name))?,
            );
        }
    }
    Ok(objects)
}

/// What is wrong with each of the author's patches that does not fit.
fn misfits(charm: &Charm) -> Result<Vec<String>> {
    let renderer = Renderer::new(charm, &inputs_for(charm))?;
    let mut files = files_of(&renderer)?;
    // A patch may be for one of the author's own objects.
    for step in &charm.spec.steps {
        for name in charm.templates.matching_any(&step.templates) {
            if !name.starts_with(&format!("{FOLDER}/")) {
                files.extend(renderer.file(renderer.scope(), name).ok());
            }
        }
    }
    let mut objects = Vec::new();
    for file in &files {
        objects.extend(renderer.parse(file)?);
    }
    let objects: Vec<_> = objects.iter().map(|each| each.identity(HOME)).collect();
    renderer
        .overrides
        .unmatched(&objects, &Vec::from_iter(&files), HOME)
}
