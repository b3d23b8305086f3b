//! Names that nothing defines.

use super::Severity;
use crate::{
    charm::Visible,
    render::{Mention, Renderer, Role},
    text::did_you_mean,
};

/// The names that exist at some point of a charm.
pub struct Names<'a> {
    renderer: &'a Renderer<'a>,
    known: Vec<&'a str>,
    lookups: Vec<&'a str>,
}

impl<'a> Names<'a> {
    /// Joins the names that are `visible` at a site with the functions that every template has.
    pub fn new(renderer: &'a Renderer<'a>, visible: Visible<'a>) -> Self {
        let mut known: Vec<_> = renderer.functions().collect();
        known.extend(visible.stage.built_in_names());
        known.extend(visible.defined);
        Self {
            renderer,
            known,
            lookups: visible.lookups,
        }
    }

    /// What is wrong with a mention, if anything.
    pub fn judge(&self, mention: &Mention) -> Option<(Severity, String)> {
        let Mention { name, role, .. } = mention;
        if matches!(role, Role::Filter | Role::Test) {
            let what = if *role == Role::Filter {
                "filter"
            } else {
                "test"
            };
            let is_known = self.renderer.has_builtin(*role, name);
            return (!is_known).then(|| (Severity::Error, format!("there is no {what} `{name}`")));
        }
        let problem = self.problem(name, mention.key.as_deref())?;
        // Templates from Python charms test names that their charm defines only sometimes.
        let is_unreachable = mention
            .guards
            .iter()
            .any(|(name, key)| self.problem(name, key.as_deref()).is_some());
        if mention.is_tested || is_unreachable {
            return Some((Severity::Warning, problem));
        }
        Some((Severity::Error, problem))
    }

    fn problem(&self, name: &str, key: Option<&str>) -> Option<String> {
        if !self.known.contains(&name) {
            return Some(format!(
                "`{name}` is not defined{}",
                did_you_mean(name, self.known.iter().copied())
            ));
        }
        let charm = self.renderer.charm;
        let key = key?;
        match name {
            "config" | "defaults" => charm.options.get(key).err().map(|error| error.to_string()),
            "relations"
                if !charm.spec.alternatives().contains_key(key)
                    && charm.spec.endpoints().all(|known| known != key) =>
            {
                let hint = did_you_mean(key, charm.spec.endpoints());
                Some(format!("the charm has no endpoint `{key}`{hint}"))
            }
            "generated"
                if !charm.spec.generated.is_empty() && !charm.spec.generated.contains_key(key) =>
            {
                let hint = did_you_mean(key, charm.spec.generated.keys().map(String::as_str));
                Some(format!(
                    "`{key}` is not under `generated` in charm.yaml{hint}"
                ))
            }
            "lookups" if !self.lookups.contains(&key) => {
                let hint = did_you_mean(key, self.lookups.iter().copied());
                Some(format!(
                    "neither this step nor an earlier one has the lookup `{key}`{hint}"
                ))
            }
            _ => None,
        }
    }
}
