//! Swapping a newer release into a charm.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::{
    Changes, Origin, Release, chart,
    objects::{FOLDER, HOME},
    template,
};
use crate::{
    charm::{CHART, Charm},
    engine::placeholders,
    interfaces,
    render::{Inputs, Manifest, RenderedFile, Renderer, path_of},
    scaffold::draft::write_files,
};

/// Replaces the release in the charm at `dir`. If that fails, nothing has changed.
pub fn update(dir: &Path, origin: &Origin) -> Result<Changes> {
    let charm = Charm::load(dir)?;
    match (origin, charm.spec.chart()) {
        (Origin::Chart { chart, version }, Some(_)) => {
            update_chart(&charm, &chart::read(chart, version.as_deref())?)
        }
        (Origin::Chart { .. }, None) => bail!(
            "no step has a `chart`; make a charm of it with `init --from`, and refresh to that, which keeps the passwords"
        ),
        (_, Some(_)) => bail!("the charm holds a Helm chart, and {origin} is none"),
        (_, None) => update_manifests(&charm, origin),
    }
}

fn update_chart(charm: &Charm, files: &chart::Files) -> Result<Changes> {
    // A chart may render only with an operator's values, or in a cluster.
    let old = objects_of(charm).and_then(|old| Ok((old, objects_of(charm)?)));
    swap(&charm.dir.join(CHART), files)?;
    let (new, (old, again)) = match (objects_of(charm), old) {
        (Ok(new), Ok(old)) => (new, old),
        (Ok(_), Err(_)) => {
            return Ok(not_compared(
                "The old chart did not render, so they are not compared.".into(),
            ));
        }
        (Err(error), Err(_)) => {
            return Ok(not_compared(format!("They are not compared: {error:#}")));
        }
        (Err(error), Ok(_)) => {
            return Ok(Changes {
                misfits: vec![format!("{error:#}")],
                ..Changes::default()
            });
        }
    };
    let mut changes = Changes::between(&old, &new);
    let random = Changes::between(&old, &again).changed;
    changes.changed.retain(|name| !random.contains(name));
    if !random.is_empty() {
        changes.advice.push(format!(
            "Not compared, as they have random values: {}.",
            random.join(", ")
        ));
    }
    changes.misfits = misfits(charm);
    Ok(changes)
}

fn not_compared(advice: String) -> Changes {
    Changes {
        advice: vec![advice],
        is_unknown: true,
        ..Changes::default()
    }
}

fn update_manifests(charm: &Charm, origin: &Origin) -> Result<Changes> {
    let upstream = charm.spec.upstream.as_ref().context(
        "charm.yaml has no `upstream`; `import` is for a charm that `init --from` made of a release",
    )?;
    let mut release = Release::read(origin, upstream.namespace.as_deref())?;
    release.choose_app(&charm.spec.name);
    let patterns = charm.spec.steps.iter().flat_map(|step| &step.templates);
    let folders: Vec<_> = patterns
        .filter_map(|pattern| {
            pattern
                .strip_prefix(FOLDER)?
                .strip_prefix('/')?
                .strip_suffix('*')
        })
        .collect();
    let templates = template::all(&release.objects, folders.contains(&"definitions/"));
    for folder in folders {
        ensure!(
            templates.keys().any(|path| path.starts_with(folder)),
            "the new release has nothing for {FOLDER}/{folder}*; take that out of `steps`"
        );
    }
    // Those of steps that have just been taken out may not render.
    let old = objects_of(charm).unwrap_or_default();
    swap(&charm.dir.join("templates").join(FOLDER), &templates)?;

    let charm = Charm::load(&charm.dir)?;
    Ok(Changes {
        misfits: misfits(&charm),
        advice: release.advice,
        ..Changes::between(&old, &objects_of(&charm)?)
    })
}

fn swap(folder: &Path, files: &BTreeMap<String, impl AsRef<[u8]>>) -> Result<()> {
    // Its name starts with a dot, so it is no part of the charm, even if it is left behind.
    let scratch = TempDir::new_in(folder.parent().unwrap_or(folder))?;
    let [new, old] = ["new", "old"].map(|name| scratch.path().join(name));
    write_files(files, &new)?;
    if folder.exists() {
        fs::rename(folder, old)?;
    }
    Ok(fs::rename(new, folder)?)
}

fn inputs_for(charm: &Charm) -> Result<Inputs> {
    let mut inputs = Inputs::new(&charm.spec.name, HOME, charm.options.defaults());
    inputs.generated = placeholders(&charm.spec);
    interfaces::add_examples(charm, &mut inputs)?;
    Ok(inputs)
}

/// The release's files, as a first install renders them.
fn files_of(renderer: &Renderer) -> Result<Vec<RenderedFile>> {
    let scope = renderer.scope();
    if let Some(chart) = renderer.charm.spec.chart() {
        return renderer.chart_offline(chart, renderer.chart_values(scope, chart)?);
    }
    let names = renderer.charm.templates.under(FOLDER);
    names.map(|(name, _)| renderer.file(scope, name)).collect()
}

/// The release's objects, before any patch.
fn objects_of(charm: &Charm) -> Result<Vec<Manifest>> {
    let (renderer, _) = Renderer::as_far_as_possible(charm, &inputs_for(charm)?)?;
    let mut objects = Vec::new();
    for file in files_of(&renderer)? {
        objects.extend(file.manifests().with_context(|| path_of(&file.name))?);
    }
    Ok(objects)
}

fn misfits(charm: &Charm) -> Vec<String> {
    unmatched(charm).unwrap_or_else(|error| vec![format!("{error:#}")])
}

/// What is wrong with each of the author's patches that does not fit.
fn unmatched(charm: &Charm) -> Result<Vec<String>> {
    let renderer = Renderer::new(charm, &inputs_for(charm)?)?;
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
