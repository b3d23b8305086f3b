//! The charm around a release.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    Origin, Release,
    chart::{self, About},
    objects::{FOLDER, name_of},
    template,
};
use crate::{
    charm::{Upstream, VALUES_FILE},
    helm,
    render::{Manifest, images_in, repository_of, values_in},
    scaffold::Draft,
    text, yaml,
};

/// What both kinds of charm have. The blanks in them start with `$`.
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

/// Drafts a whole charm, with a scenario, around the release at `origin`.
pub fn draft(name: &str, origin: &Origin, upstream: &Upstream) -> Result<Draft> {
    match origin {
        Origin::Chart { chart, version } => {
            of_chart(name, chart::read(chart, version.as_deref())?, upstream)
        }
        _ => of_manifests(name, origin, upstream),
    }
}

fn of_chart(name: &str, chart: chart::Files, upstream: &Upstream) -> Result<Draft> {
    ensure!(
        upstream.namespace.is_none(),
        "a chart is rendered for the application's namespace, so it takes no other"
    );
    let release = upstream.release.as_ref();
    let settings = release.map_or(json!({}), |release| json!({"release": release}));
    let source = format!(
        "steps:\n  # Helm renders chart/ with values.yaml and the option `values`. `kubecharm import` replaces it.\n  \
         - name: chart\n    chart: {}\n",
        yaml::to_flow(&settings)
    );
    let mut files = common_files(&[
        ("$METADATA\n", metadata(name, &chart::about(&chart)?)),
        ("$SOURCE\n", source),
        (
            "$VALUES_OPTION\n",
            include_str!("files/values-option.yaml").into(),
        ),
        (
            "$VALUES_ROW\n",
            "| `values` | Gives the chart its values, as `helm --values` does |\n".into(),
        ),
        ("$IMAGE", "team/app".into()),
        ("$NAME", name.to_owned()),
        ("$APP", name.to_owned()),
    ]);
    files.insert(VALUES_FILE.into(), values_file(upstream)?);
    files.insert("scenarios/default.yaml".into(), scenario(&[], None));
    Ok(Draft {
        files,
        chart,
        ..Draft::default()
    })
}

fn of_manifests(name: &str, origin: &Origin, upstream: &Upstream) -> Result<Draft> {
    ensure!(
        upstream.values.is_empty() && upstream.release.is_none(),
        "--values and --release are for a Helm chart, and {origin} is none"
    );
    let mut release = Release::read(origin, upstream.namespace.as_deref())?;
    let app = release.choose_app(name);
    let namespace = upstream.namespace.as_ref();
    let settings = namespace.map_or(json!({}), |namespace| json!({"namespace": namespace}));
    let source = format!(
        "# `kubecharm import` replaces templates/{FOLDER}/ with a newer release.\nupstream: {}\n\n\
         steps:\n  - name: main\n    templates: [{FOLDER}/main/*]\n",
        yaml::to_flow(&settings)
    );
    let mut images = release
        .objects
        .iter()
        .flat_map(|each| images_in(&each.object));
    let image = images.next().unwrap_or("team/app".into());
    let mut files = common_files(&[
        ("$METADATA\n", metadata(name, &About::default())),
        ("$SOURCE\n", source),
        ("$VALUES_OPTION\n", String::new()),
        ("$VALUES_ROW\n", String::new()),
        ("$IMAGE", repository_of(&image).to_owned()),
        ("$NAME", name.to_owned()),
        ("$APP", app.clone()),
    ]);
    let app = (app != name).then_some(app);
    files.insert(
        "scenarios/default.yaml".into(),
        scenario(&release.objects, app),
    );
    for (path, text) in template::all(&release.objects, false) {
        files.insert(format!("templates/{FOLDER}/{path}"), text);
    }
    Ok(Draft {
        files,
        advice: release.advice,
        ..Draft::default()
    })
}

fn common_files(blanks: &[(&str, String)]) -> BTreeMap<String, String> {
    FILES
        .iter()
        .map(|(path, form)| ((*path).to_owned(), fill(form, blanks)))
        .collect()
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

fn metadata(name: &str, about: &About) -> String {
    let summary = format!("Deploys {name}");
    let mut metadata = json!({
        "name": name,
        "summary": summary,
        "description": about.description.as_ref().unwrap_or(&summary),
    });
    if let Some(home) = &about.home {
        metadata["website"] = home.as_str().into();
    }
    yaml::to_string(&metadata)
}

/// A copy of the one file of values, or else what they come to together.
fn values_file(upstream: &Upstream) -> Result<String> {
    let mut merged = json!({});
    for path in &upstream.values {
        let text = text::read(path)?;
        merge(
            &mut merged,
            values_in(&text).with_context(|| path.display().to_string())?,
        );
        if upstream.values.len() == 1 {
            return Ok(text);
        }
    }
    let heading = "# Your values for the chart. An operator's option `values` goes over them.\n";
    Ok(format!(
        "{heading}{}",
        if upstream.values.is_empty() {
            String::new()
        } else {
            yaml::to_string(&merged)
        }
    ))
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

/// The charm's default scenario. It names only workloads, which a later release most likely still has.
fn scenario(objects: &[Manifest], app: Option<String>) -> String {
    let is_workload = |each: &&Manifest| {
        let policy = each.object["metadata"]["annotations"][helm::RESOURCE_POLICY].as_str();
        each.group() == "apps" && !helm::keeps(policy)
    };
    let workloads: Vec<_> = objects.iter().filter(is_workload).map(name_of).collect();
    let mut deploy = json!({"deploy": {"trust": true}});
    if let Some(app) = app {
        deploy["app"] = app.into();
    }
    let serves_an_api = objects
        .iter()
        .any(|each| each.kind() == "APIService" && each.object["spec"]["service"].is_object());
    let mut settled = json!({"status": "active"});
    if !workloads.is_empty() {
        settled["present"] = json!(workloads);
    }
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
