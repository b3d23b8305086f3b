//! What one container of Juju's pod is to hold and to run.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    FileKind, Renderer, Scope,
    command::Command,
    interface_use,
    layer::Layer,
    output::{Container, Effect, PushedFile},
};
use crate::{
    charm::{File, RunOn, Workload},
    yaml,
};

impl Container {
    /// A container that runs nothing and holds no file of ours, as when its step is off.
    pub fn idle(name: &str, step: &str) -> Self {
        Self {
            name: name.to_owned(),
            step: step.to_owned(),
            ..Self::default()
        }
    }

    /// Fills the `idle` container with the workload's layer and files, and with what relations add to layers.
    pub fn render(
        renderer: &Renderer,
        scope: &mut Scope,
        idle: Self,
        workload: &Workload,
    ) -> Result<Self> {
        let mut container = Self {
            run_on: workload.run_on,
            ..idle
        };
        if let Some(pattern) = &workload.layer {
            container.layer = read(renderer, scope, pattern, Layer::from_text)?;
        }
        interface_use::add_to_layer(renderer, scope, &mut container.layer)?;
        for (path, file) in &workload.files {
            for (path, content) in contents(renderer, scope, path, file)? {
                if content.trim_ascii().is_empty() {
                    continue;
                }
                let (user, group) = file.user_and_group();
                let pushed = PushedFile {
                    content,
                    permissions: file.permissions(),
                    user,
                    group,
                    effect: match file.signal() {
                        Some(signal) => Effect::Signal(signal.into()),
                        None if file.restart => Effect::Restart,
                        None => Effect::Nothing,
                    },
                };
                container.add_file(path, pushed)?;
            }
        }
        if let Some(pattern) = &workload.commands {
            container.commands = read(renderer, scope, pattern, Command::all_in)?;
        }
        for command in &container.commands {
            for path in &command.files {
                let is_about = |declared: &String| {
                    Path::new(declared).starts_with(path)
                        || (declared.ends_with('/') && path.starts_with(declared))
                };
                ensure!(
                    workload.files.keys().any(is_about),
                    "the command `{}` names {path}, which is not among the container's `files`",
                    command.name
                );
            }
        }
        Ok(container)
    }

    /// Whether it is to run nothing and to hold no file of ours.
    pub fn is_idle(&self) -> bool {
        self.layer.is_empty() && self.files.is_empty() && self.commands.is_empty()
    }

    fn add_file(&mut self, path: String, file: PushedFile) -> Result<()> {
        let folder = format!("{path}/");
        let mut above = Path::new(&path).ancestors().filter_map(Path::to_str);
        let below = self
            .files
            .range(folder.clone()..)
            .next()
            .map(|(path, _)| path.as_str());
        match above
            .find(|path| self.files.contains_key(*path))
            .or(below.filter(|path| path.starts_with(&folder)))
        {
            Some(other) if other == path => bail!("charm.yaml: the file {path} is given twice"),
            Some(other) => bail!("charm.yaml: {path} and {other} cannot both be files"),
            None => self.files.insert(path, file),
        };
        Ok(())
    }

    /// The container as the pseudo-object that `kubecharm render` prints.
    pub fn to_json(&self) -> Value {
        let mut files = json!({});
        for (path, file) in &self.files {
            files[path] = file.to_json();
        }
        let mut object = json!({
            "apiVersion": "kubecharm/v1",
            "kind": "Container",
            "metadata": {"name": self.name},
            "run-on": if self.run_on == RunOn::Leader { "leader" } else { "all" },
            "layer": self.layer,
            "files": files,
        });
        if !self.commands.is_empty() {
            object["commands"] = json!(self.commands);
        }
        object
    }
}

/// Renders a template that gives one document, and has `parse` read its text and its value.
fn read<T>(
    renderer: &Renderer,
    scope: &Scope,
    pattern: &str,
    parse: fn(&str, Value) -> Result<T>,
) -> Result<T> {
    let name = renderer.charm.templates.one(pattern)?;
    let file = renderer.file(scope, name)?;
    let document = renderer.first_document(&file)?;
    ensure!(
        yaml::stream(&file.text).nth(1).is_none(),
        "templates/{name}: it must give one document, and gives more"
    );
    parse(&file.text, document).with_context(|| format!("templates/{name}"))
}

fn without_jinja_ending(name: &str) -> &str {
    name.strip_suffix(".j2").unwrap_or(name)
}

/// One path and its content, or for a folder one for each template.
fn contents(
    renderer: &Renderer,
    scope: &mut Scope,
    path: &str,
    file: &File,
) -> Result<Vec<(String, Vec<u8>)>> {
    let place = || format!("charm.yaml: the file {path}");
    if let Some(expression) = &file.content {
        let value = renderer.optional_value_in(scope, expression);
        let files = value
            .and_then(|value| files_of(path, value))
            .with_context(place)?;
        scope
            .spend(files.iter().map(|(_, content)| content.len()).sum())
            .with_context(place)?;
        return Ok(files);
    }
    if let Some(resource) = &file.resource {
        let source = renderer.facts.file(resource).with_context(place)?;
        let content =
            fs::read(&source).with_context(|| format!("cannot read {}", source.display()));
        return Ok(vec![(path.to_owned(), content.with_context(place)?)]);
    }
    let mut contents = Vec::new();
    for name in renderer
        .charm
        .templates
        .matching(file.template.as_slice())?
    {
        let mut path = path.to_owned();
        if path.ends_with('/') {
            let file_name = Path::new(name).file_name().unwrap_or_default();
            path += without_jinja_ending(&file_name.to_string_lossy());
        }
        let text = renderer.pushed_text(scope, name, FileKind::of(&path, name))?;
        scope.spend(text.len()).with_context(place)?;
        contents.push((path, text.into_bytes()));
    }
    Ok(contents)
}

/// What a `content` gave: one file, or for a folder one for each key.
fn files_of(path: &str, value: Value) -> Result<Vec<(String, Vec<u8>)>> {
    if !path.ends_with('/') {
        let text = match value {
            Value::Null => String::new(),
            Value::String(text) => text,
            value if path.ends_with(".yaml") || path.ends_with(".yml") => yaml::to_string(&value),
            value => value.to_string(),
        };
        return Ok(vec![(path.to_owned(), text.into_bytes())]);
    }
    let by_name = match value {
        Value::Null => Default::default(),
        Value::Object(by_name) => by_name,
        _ => bail!("a folder's `content` must give a map of files by name"),
    };
    let mut files = Vec::new();
    for (name, value) in by_name {
        let is_plain = Path::new(&name)
            .file_name()
            .is_some_and(|last| *last == *name);
        ensure!(
            is_plain && !name.contains(char::is_control),
            "{name:?} cannot name a file"
        );
        files.extend(files_of(&format!("{path}{name}"), value)?);
    }
    Ok(files)
}
