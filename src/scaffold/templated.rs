//! A charm made from a folder of Jinja templates, or from a Python charm's checkout.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{
    Draft,
    draft::{Source, Variable},
    manifests::{Manifests, files_in},
    python::PythonCharm,
    sidecar,
};
use crate::{
    charm::{Action, Stage},
    lint::PLACEHOLDER,
    render::{Analysis, Role},
    text, yaml,
};

/// Where Python charms keep their manifests.
const CHARM_FOLDERS: [&str; 4] = ["src/", "templates/", "manifests/", "files/"];

/// How Python code gives its Service a port.
const PORT_CALLS: [&str; 3] = ["ServicePort(", ".set_ports(", ".open_port("];
/// Signs of what Python code does besides, each with what to do about it.
const CODE_TO_MOVE: [(&[&str], &str); 3] = [
    (
        &[".push(", "ContainerFileTemplate("],
        "the files that it pushes: list them under the container's `files`",
    ),
    (
        &[".exec("],
        "the commands that it runs: declare them under the container's `commands`",
    ),
    (
        &["StoredState(", ".add_secret("],
        "the values that it stores: declare passwords and certificates under `generated`",
    ),
];

/// Drafts a charm from the folder `from`. `None` if it has neither Jinja nor a Python charm.
pub fn draft(name: &str, from: &Path) -> Result<Option<Draft>> {
    let mut draft = Draft::default();
    let python = PythonCharm::read(from, &mut draft.remarks)?;
    let is_charm = python.is_some();
    let python = python.unwrap_or_default();

    let has_templates = from.join("templates").is_dir();
    let is_wanted = |path: &str| {
        if is_charm {
            may_be_manifest_of_charm(path)
        } else {
            !has_templates || path.starts_with("templates/")
        }
    };
    let is_supplied = |name: &str| {
        // Elsewhere `{{namespace}}` is as likely a Grafana legend.
        (is_charm && ["app_name", "namespace"].contains(&name))
            || expression_for(name, &python).is_some()
            || python.spells_out(name)
    };
    let (files, others): (Vec<_>, Vec<_>) = files_in(from).partition(|(path, _)| is_wanted(path));
    let manifests = Manifests::collect(files.into_iter(), is_supplied, &mut draft.remarks)?;
    if !is_charm && !manifests.has_jinja {
        return Ok(None);
    }
    if !is_charm {
        draft.remarks.extend(
            others
                .iter()
                .map(|(path, _)| format!("{path}: outside templates/")),
        );
    }
    draft.variables = variables(&manifests, &python, &mut draft.remarks);

    let summary = format!("Deploys {name}");
    let mut spec = json!({"name": name, "summary": summary, "description": summary});
    for (key, value) in python.metadata.iter().filter(|(key, _)| *key != "name") {
        spec[key] = value.clone();
    }
    spec["autoescape"] = false.into();
    spec["previous-managers"] = if is_charm || !draft.variables.is_empty() {
        json!(python.field_managers(&mut draft.remarks)?)
    } else {
        json!(["kubectl", "kubectl-client-side-apply", "kubectl-create"])
    };
    for Variable { name, source } in &draft.variables {
        match source {
            Source::Computed(expression) => spec["computed"][name] = expression.as_str().into(),
            Source::Placeholder => spec["context"][name] = PLACEHOLDER.into(),
            Source::BuiltIn | Source::Optional => {}
        }
    }
    if is_charm {
        carry_over(name, from, &python, &mut spec, &mut draft)?;
    }
    let workload = sidecar::workload_step(&python, &mut draft);
    if let Some(framework) = &python.framework {
        framework.fill_in(&mut spec, &mut draft);
    }
    let mut steps = Vec::new();
    if !manifests.roots.is_empty() || workload.is_none() {
        steps.push(json!({"name": "manifests", "templates": manifests.roots}));
    }
    spec["steps"] = steps.into_iter().chain(workload).collect();
    let spec = format!(
        "# yaml-language-server: $schema=charm.schema.json\n{}",
        yaml::to_string(&spec)
    );
    draft.files.insert("charm.yaml".into(), spec);
    draft.files.extend(
        manifests
            .templates
            .into_iter()
            .map(|(name, text)| (format!("templates/{name}"), text)),
    );
    Ok(Some(draft))
}

fn may_be_manifest_of_charm(path: &str) -> bool {
    let is_code = path.ends_with(".py") || path.ends_with(".pyc");
    let is_published = sidecar::PUBLISHED_FOLDERS
        .iter()
        .any(|(folder, ..)| path.starts_with(&format!("src/{folder}/")));
    CHARM_FOLDERS.iter().any(|folder| path.starts_with(folder)) && !is_code && !is_published
}

fn variables(
    manifests: &Manifests,
    python: &PythonCharm,
    remarks: &mut Vec<String>,
) -> Vec<Variable> {
    let mut mentions = Vec::new();
    for root in &manifests.roots {
        let analysis = Analysis::of_source(root, &|name| manifests.templates.get(name).cloned());
        let errors = analysis.errors.iter();
        remarks.extend(errors.map(|error| {
            format!(
                "templates/{}:{}: {}",
                error.template, error.line, error.message
            )
        }));
        mentions.extend(
            analysis
                .mentions
                .into_iter()
                .filter(|mention| mention.role == Role::Variable),
        );
    }
    let mut sources = BTreeMap::new();
    for mention in &mentions {
        let is_optional =
            mention.is_tested || mention.guards.iter().any(|(name, _)| *name == mention.name);
        let source = match expression_for(&mention.name, python) {
            _ if Stage::BeforeSteps
                .built_in_names()
                .contains(&mention.name.as_str()) =>
            {
                Source::BuiltIn
            }
            Some(expression) => Source::Computed(expression),
            // Leaving it undefined would drop a branch that the Python charm takes.
            None if is_optional && !python.spells_out(&mention.name) => Source::Optional,
            None => Source::Placeholder,
        };
        if sources.get(&mention.name) != Some(&Source::Placeholder) {
            sources.insert(mention.name.clone(), source);
        }
    }
    sources
        .into_iter()
        .map(|(name, source)| Variable { name, source })
        .collect()
}

fn expression_for(variable: &str, python: &PythonCharm) -> Option<String> {
    let option = python.options.keys().find(|option| {
        option
            .replace(['-', '.'], "_")
            .eq_ignore_ascii_case(variable)
    });
    let usual = match variable {
        "model_name" => Some("namespace".into()),
        "application_name" => Some("app_name".into()),
        _ => None,
    };
    option.map(|option| format!("config['{option}']")).or(usual)
}

/// Takes over what a charm has besides its manifests.
fn carry_over(
    name: &str,
    from: &Path,
    python: &PythonCharm,
    spec: &mut Value,
    draft: &mut Draft,
) -> Result<()> {
    let Draft { files, remarks, .. } = draft;
    if let Some(old) = python
        .metadata
        .get("name")
        .and_then(Value::as_str)
        .filter(|old| *old != name)
    {
        remarks.push(format!(
            "the name `{old}`: keep it if this charm is to replace that one with `juju refresh`"
        ));
    }
    files.extend(
        python
            .config
            .clone()
            .map(|text| ("config.yaml".into(), text)),
    );
    for extra in ["LICENSE", "icon.svg"]
        .into_iter()
        .filter(|extra| from.join(extra).is_file())
    {
        files.insert(extra.into(), text::read(&from.join(extra))?);
    }

    let (ours, others): (Map<_, _>, Map<_, _>) = python
        .actions
        .clone()
        .into_iter()
        .partition(|(name, _)| Action::named(name).is_some());
    remarks.extend(
        others
            .keys()
            .map(|name| format!("action `{name}`: declare it under `actions` in charm.yaml")),
    );
    remarks.extend(
        ours.keys()
            .map(|name| format!("the code of action `{name}`: kubecharm's own runs instead")),
    );
    if !ours.is_empty() {
        files.insert("actions.yaml".into(), yaml::to_string(&ours.into()));
    }

    for (folder, ..) in sidecar::PUBLISHED_FOLDERS {
        for (name, path) in files_in(&from.join("src").join(folder)) {
            files.insert(format!("templates/{folder}/{name}"), text::read(&path)?);
        }
    }
    let has_files = |folder: &str| {
        files
            .keys()
            .any(|name| name.starts_with(&format!("templates/{folder}/")))
    };
    for (name, _) in python.endpoints() {
        let mut context = spec["context"].clone();
        let mut advice = "it publishes nothing until it is under `relations`".to_owned();
        if let Some(entry) = sidecar::entry_for(python, name, has_files, &mut context) {
            if !context.is_null() {
                spec["context"] = context;
            }
            advice = match entry["use"].as_str() {
                Some(used) => format!(
                    "it uses `{used}`; `kubecharm interfaces {used}` shows what `with` takes"
                ),
                None => "it speaks its versions; put any data under `publish`".into(),
            };
            spec["relations"][name] = entry;
        }
        remarks.push(format!("the code of endpoint `{name}`: {advice}"));
    }
    if PORT_CALLS.iter().any(|call| python.code.contains(call)) {
        spec["context"]["service_ports"] = PLACEHOLDER.into();
        spec["ports"] = json!(["service_ports"]);
    }
    let found = CODE_TO_MOVE
        .iter()
        .filter(|(signs, _)| signs.iter().any(|sign| python.code.contains(sign)));
    remarks.extend(found.map(|(_, remark)| (*remark).to_owned()));
    if !python.code.is_empty() {
        remarks.push(
            "the Python under src/: move the values that it computes to `context` and `computed`"
                .into(),
        );
    }
    Ok(())
}
