//! Which keys a step takes, by the list that it is in.

use std::collections::HashSet;

use Place::{Action, Charm, Controller, Finalizer};
use anyhow::{Context, Result, anyhow};

use super::{Step, Templates, faults::require};

/// A list of steps in `charm.yaml`.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Charm,
    Action,
    Controller,
    Finalizer,
}

/// A key, and the places in which it works. A key that is not listed works in all.
type Rule = (&'static str, &'static [Place]);

/// The keys that get a charm refused anywhere else, as it would not do what it says.
const REFUSED_ELSEWHERE: [Rule; 6] = [
    ("chart", &[Charm]),
    ("templates", &[Charm, Controller]),
    ("containers", &[Charm]),
    ("label", &[Charm]),
    ("job", &[Action]),
    ("exec", &[Action]),
];

/// The keys that do nothing anywhere else, which `lint` warns of.
const IDLE_ELSEWHERE: [Rule; 5] = [
    ("timeout", &[Charm, Action]),
    ("pin", &[Controller, Finalizer]),
    ("plural", &[Controller, Finalizer]),
    ("reason", &[Controller, Finalizer]),
    ("retry", &[Controller, Finalizer]),
];

impl Place {
    fn describe(self) -> &'static str {
        match self {
            Charm => "in the charm's own steps",
            Action => "in an action",
            Controller => "in a controller, whose passes run nothing and never wait",
            Finalizer => "in a finalizer, which applies nothing and never waits",
        }
    }
}

impl Step {
    /// The keys that do nothing here. Each is a path within the step, and comes with the reason.
    pub fn idle_keys(&self, place: Place) -> Vec<(String, &'static str)> {
        let misplaced = self.misplaced(&IDLE_ELSEWHERE, place).into_iter();
        let mut idle: Vec<_> = misplaced.map(|key| (key, place.describe())).collect();
        let about_objects = [
            ("keep", self.keep),
            ("create-only", self.create_only),
            ("wait", !self.wait && self.containers.is_empty()),
        ];
        for (key, is_given) in about_objects {
            if is_given && !self.gives_objects() {
                idle.push((key.into(), "in a step without templates"));
            }
        }
        idle
    }

    /// The paths of the keys that the step has, and that one of `rules` keeps out of `place`.
    fn misplaced(&self, rules: &[Rule], place: Place) -> Vec<String> {
        let mut given = vec![
            (String::new(), "templates", !self.templates.is_empty()),
            (String::new(), "containers", !self.containers.is_empty()),
            (String::new(), "label", !self.label.is_empty()),
            (String::new(), "chart", self.chart.is_some()),
            (String::new(), "job", self.job.is_some()),
            (String::new(), "exec", self.exec.is_some()),
            (String::new(), "timeout", self.timeout.is_some()),
        ];
        for (name, lookup) in &self.lookups {
            given.push((format!("lookups.{name}."), "pin", lookup.pin.is_some()));
            given.push((
                format!("lookups.{name}."),
                "plural",
                lookup.plural.is_some(),
            ));
        }
        for (position, check) in self.checks.iter().enumerate() {
            given.push((
                format!("checks[{position}]."),
                "reason",
                check.reason.is_some(),
            ));
            given.push((format!("checks[{position}]."), "retry", check.retry));
        }
        let mut misplaced = Vec::new();
        for (parent, key, is_given) in given {
            let forbids = |(name, places): &Rule| *name == key && !places.contains(&place);
            if is_given && rules.iter().any(forbids) {
                misplaced.push(parent + key);
            }
        }
        misplaced
    }
}

/// The outcome of each check of a list of steps, with its key in that list, such as `[0].name`.
pub(super) fn check_steps(
    steps: &[Step],
    place: Place,
    templates: &Templates,
) -> Vec<(String, Result<()>)> {
    let mut names = HashSet::new();
    let mut checks = Vec::new();
    for (position, step) in steps.iter().enumerate() {
        let name = &step.name;
        let outcome = require(names.insert(name), format!("two steps are named `{name}`"));
        checks.push((format!("[{position}].name"), outcome));

        let mut check = |key: &str, outcome: Result<()>| {
            let outcome = outcome.with_context(|| format!("step `{name}`"));
            checks.push((format!("[{position}].{key}"), outcome));
        };
        for key in step.misplaced(&REFUSED_ELSEWHERE, place) {
            check(
                &key,
                Err(anyhow!("there is no `{key}` {}", place.describe())),
            );
        }
        for pattern in step.templates.chunks(1) {
            check("templates", templates.matching(pattern).map(drop));
        }
        if let Some(chart) = &step.chart {
            let is_first = steps[..position].iter().all(|step| step.chart.is_none());
            check(
                "chart",
                require(is_first, "only one step can have the chart".into()),
            );
            if let Some(values) = &chart.values {
                check("chart.values", templates.one(values).map(drop));
            }
        }
        if let Some(job) = &step.job {
            check("job", templates.one(job).map(drop));
            check(
                "job",
                require(step.exec.is_none(), "give `job` or `exec`, not both".into()),
            );
        }
        for (name, lookup) in &step.lookups {
            let has_selector = lookup.selector.is_some() || !lookup.fields.is_empty();
            let message = format!("lookup `{name}` takes a name or a selector, not both");
            check(
                &format!("lookups.{name}"),
                require(lookup.name.is_none() || !has_selector, message),
            );
            let lists_events = (&*lookup.api_version, &*lookup.kind) == ("v1", "Event")
                && lookup.name.is_none()
                && lookup.selector.is_none();
            let message =
                format!("lookup `{name}`: `about` is for v1 Events, without a name or a selector");
            check(
                &format!("lookups.{name}.about"),
                require(lookup.about.is_none() || lists_events, message),
            );
        }
    }
    checks
}
