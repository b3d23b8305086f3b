//! The charm around a release.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    Layout, Origin, Release,
    objects::{FOLDER, name_of},
    steps,
};
use crate::{
    charm::Upstream,
    render::{Manifest, helm, images_in, repository_of},
    scaffold::Draft,
    text, yaml,
};

const FILES: [(&str, &str); 5] = [
    ("charm.yaml", include_str!("files/charm.yaml")),
    ("config.yaml", include_str!("files/config.yaml")),
    ("actions.yaml", include_str!("files/actions.yaml")),
    ("README.md", include_str!("files/README.md")),
    (
        "templates/patches.yaml.j2",
        include_str!("files/patches.yaml.j2"),
    ),
];

/// Drafts a whole charm, with a scenario, around the release at `origin`. A chart needs `helm`.
pub fn draft(name: &str, origin: &Origin, upstream: &Upstream) -> Result<Draft> {
    ensure!(
        origin.is_chart() || (upstream.values.is_empty() && upstream.release.is_none()),
        "--values and --release are for a Helm chart, and {origin} is none"
    );
    let mut release = Release::read(name, origin, upstream)?;
    let app = release.choose_app(name);
    let layout = release.layout()?;
    let mut files = BTreeMap::new();
    let mut settings = json!({});
    if origin.is_chart() {
        settings["release"] = upstream.release.as_deref().unwrap_or(name).into();
        files = values_files(upstream)?;
        settings["values"] = (1..=files.len()).map(values_name).collect();
    } else if let Some(namespace) = &upstream.namespace {
        settings["namespace"] = namespace.as_str().into();
    }

    let mut images = release
        .objects
        .iter()
        .flat_map(|each| images_in(&each.object));
    let image = images.next().unwrap_or("team/app".into());
    let steps = layout
        .phases
        .iter()
        .flat_map(|phase| steps::lines_of(&phase.step(), 2));
    let blanks = [
        ("$METADATA\n", yaml::to_string(&metadata(name, &release))),
        (
            "$UPSTREAM\n",
            yaml::to_string(&json!({"upstream": settings})),
        ),
        ("$STEPS", steps.collect::<Vec<_>>().join("\n")),
        ("$IMAGE", repository_of(&image).to_owned()),
        ("$NAME", name.to_owned()),
        ("$APP", app.clone()),
    ];
    for (path, text) in FILES {
        files.insert(path.into(), fill(text, &blanks));
    }
    let app = (app != name).then_some(app);
    files.insert("scenarios/default.yaml".into(), scenario(&layout, app));
    for (path, text) in layout.templates {
        files.insert(format!("templates/{FOLDER}/{path}"), text);
    }
    Ok(Draft {
        files,
        advice: release.advice,
        ..Draft::default()
    })
}

/// Fills in the blanks in one pass, so that a value which looks like one stays as it is.
fn fill(mut form: &str, blanks: &[(&str, String)]) -> String {
    let mut filled = String::new();
    while let Some(at) = form.find('$') {
        let blank = blanks
            .iter()
            .find(|(blank, _)| form[at..].starts_with(blank));
        let (blank, value) = blank.map_or(("$", "$"), |(blank, value)| (*blank, value));
        filled.extend([&form[..at], value]);
        form = &form[at + blank.len()..];
    }
    filled + form
}

fn metadata(name: &str, release: &Release) -> Value {
    let chart = release.chart.as_ref();
    let summary = format!("Deploys {name}");
    let description = chart.and_then(|chart| chart.description.as_ref());
    let mut metadata = json!({
        "name": name,
        "summary": summary,
        "description": description.unwrap_or(&summary),
    });
    if let Some(home) = chart.and_then(|chart| chart.home.as_ref()) {
        metadata["website"] = home.as_str().into();
    }
    metadata
}

fn values_name(number: usize) -> String {
    match number {
        1 => "values.yaml".into(),
        _ => format!("values-{number}.yaml"),
    }
}

/// Copies of the values, which each later release is rendered with too.
fn values_files(upstream: &Upstream) -> Result<BTreeMap<String, String>> {
    let blank = "# Values for the Helm chart. After a change, run `kubecharm import` again.\n";
    let mut files = BTreeMap::from([(values_name(1), blank.to_owned())]);
    for (path, number) in upstream.values.iter().zip(1..) {
        files.insert(values_name(number), text::read(path)?);
    }
    Ok(files)
}

/// The charm's default scenario. It names only workloads, which a later release most likely still has.
fn scenario(layout: &Layout, app: Option<String>) -> String {
    let objects = layout.phases.iter().flat_map(|phase| &phase.objects);
    let is_workload = |each: &&Manifest| {
        let policy = each.object["metadata"]["annotations"][helm::RESOURCE_POLICY].as_str();
        each.group() == "apps" && !helm::keeps(policy)
    };
    let workloads: Vec<_> = objects.filter(is_workload).map(name_of).collect();
    let mut deploy = json!({"deploy": {"trust": true}});
    if let Some(app) = app {
        deploy["app"] = app.into();
    }
    let mut objects = layout.phases.iter().flat_map(|phase| &phase.objects);
    let serves_an_api = objects
        .any(|each| each.kind() == "APIService" && each.object["spec"]["service"].is_object());
    let mut settled = json!({"status": "active", "present": workloads});
    let mut heading = "# `kubecharm try` plays this on a throw-away cluster.\n".to_owned();
    if serves_an_api {
        settled["status"] = "waiting".into();
        settled["message"] = "APIService/".into();
        heading += "# No pod runs there, so the APIService never answers. For `try --cluster`, expect\n\
                    # `active` with no message, and delete `timeout-scale`.\n\
                    timeout-scale: 0.2\nsteps:\n";
    }
    let mut steps = vec![
        deploy,
        json!({"expect": settled}),
        json!("update-status"),
        json!({"expect": {"status": settled["status"], "wrote": []}}),
        json!("remove"),
    ];
    if !workloads.is_empty() {
        steps.push(json!({"expect": {"absent": workloads}}));
    }
    heading + &yaml::to_string(&steps.into())
}
