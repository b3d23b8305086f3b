//! What must hold between the parts of `charm.yaml`, and between it and the charm's other files.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, ensure};

use super::{
    OWN_PEERS, OptionType, Options, Place, Spec, Templates, VALUES_OPTION, Workload,
    faults::{Faults, failures, require},
    is_juju_name,
    step_keys::check_steps,
};
use crate::text::did_you_mean;

impl Spec {
    /// Every mistake that shows without evaluating an expression.
    pub(super) fn faults(&self, options: &Options, templates: &Templates) -> Faults {
        let rule = "must be lower-case words joined by hyphens, start with a letter, and have no word of digits alone";
        let mut checks = vec![(
            "name".into(),
            require(
                is_juju_name(&self.name),
                format!("name `{}` {rule}", self.name),
            ),
        )];
        checks.push((
            "peers".into(),
            require(
                self.endpoints().all(|name| name != OWN_PEERS),
                format!("kubecharm adds the endpoint `{OWN_PEERS}` itself; choose another name"),
            ),
        ));
        for (name, rules) in &self.validate {
            let key = format!("validate.{name}");
            let outcome = options
                .get(name)
                .context("validate")
                .and_then(|option| rules.check(option).context(key.clone()));
            checks.push((key, outcome));
        }
        for name in self.overrides.iter().map(|offered| offered.option()) {
            let is_declared = options
                .get(name)
                .is_ok_and(|option| option.kind == OptionType::String);
            let message = format!("`overrides` needs a string option `{name}` in config.yaml");
            checks.push(("overrides".into(), require(is_declared, message)));
        }
        if self.chart().is_some()
            && let Ok(option) = options.get(VALUES_OPTION)
        {
            let message = format!("a chart needs the option `{VALUES_OPTION}` to be a string");
            checks.push((
                "steps".into(),
                require(option.kind == OptionType::String, message),
            ));
        }
        let patches = templates.matching(&self.patches);
        checks.push(("patches".into(), patches.map(drop).context("patches")));
        for (name, endpoint) in &self.relations {
            let key = format!("relations.{name}");
            let hint = did_you_mean(name, self.endpoints());
            let message = format!("{key} is not under provides, requires or peers{hint}");
            checks.push((
                key.clone(),
                require(self.endpoints().any(|known| known == name), message),
            ));
            if let Some(group) = &endpoint.one_of {
                let message = format!("{key}: `one-of` needs a name that no endpoint has");
                checks.push((
                    key.clone(),
                    require(self.endpoints().all(|known| known != group), message),
                ));
            }
            checks.push((key.clone(), endpoint.check().context(key)));
        }
        for (name, action) in &self.actions {
            let key = format!("actions.{name}");
            checks.push((key.clone(), action.check().context(key)));
        }
        for (name, generated) in &self.generated {
            let key = format!("generated.{name}");
            checks.push((key.clone(), generated.check(name).context(key)));
        }
        checks.extend(self.check_workloads(templates));
        let message =
            "a charm with `controllers` cannot turn `autoescape` off, as parents come from tenants";
        checks.push((
            "controllers".into(),
            require(
                self.autoescape || self.controllers.is_empty(),
                message.into(),
            ),
        ));
        for (position, controller) in self.controllers.iter().enumerate() {
            let key = format!("controllers[{position}]");
            let name = &controller.name;
            let is_unique = self.controllers[..position]
                .iter()
                .all(|other| other.name != *name);
            checks.push((
                key.clone(),
                require(is_unique, format!("two controllers are named `{name}`")),
            ));
            checks.push((
                key,
                controller
                    .check(templates)
                    .with_context(|| format!("controller `{name}`")),
            ));
        }
        for (list, place, steps) in self.step_lists() {
            for (key, outcome) in check_steps(steps, place, templates) {
                let outcome = match place {
                    Place::Charm => outcome,
                    _ => outcome.context(list.clone()),
                };
                checks.push((format!("{list}{key}"), outcome));
            }
        }
        for (key, name) in self.taken_names() {
            let error = anyhow!("{key}: kubecharm defines `{name}` itself; choose another name");
            checks.push((key, Err(error)));
        }
        failures(checks)
    }

    fn check_workloads(&self, templates: &Templates) -> Vec<(String, Result<()>)> {
        let mut checks = Vec::new();
        let mut seen = HashSet::new();
        for (position, step) in self.steps.iter().enumerate() {
            for (name, workload) in &step.containers {
                let key = format!("steps[{position}].containers.{name}");
                let outcome = require(seen.insert(name), "an earlier step has it too".into())
                    .and_then(|()| self.check_workload(name, workload, templates));
                let about = format!("step `{}`: the container `{name}`", step.name);
                checks.push((key, outcome.context(about)));
            }
        }
        checks
    }

    fn check_workload(&self, name: &str, workload: &Workload, templates: &Templates) -> Result<()> {
        let declared = || self.containers.iter().flatten().map(|(name, _)| &**name);
        ensure!(
            declared().any(|known| known == name),
            "it is not under the top-level `containers`{}",
            did_you_mean(name, declared())
        );
        for template in workload.layer.iter().chain(&workload.commands) {
            templates.one(template)?;
        }
        let is_file = |name: &str| self.resource(name).is_some_and(|known| !known.is_image());
        for (path, file) in &workload.files {
            file.check(path, is_file, templates)
                .with_context(|| format!("the file {path}"))?;
        }
        Ok(())
    }
}
