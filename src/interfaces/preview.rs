//! What a charm would publish, for a command that has no Juju.

use serde_json::{Map, Value, json};

use super::{Draft, Drafter, Progress, Remote, versions};
use crate::{
    engine::Problem,
    redact,
    render::{Renderer, Scope},
};

/// Our bags on each endpoint where they hold anything, with secrets masked. `scope` is that after the steps.
/// The other side sends its stand-in, or else its interface's example, or else nothing.
pub fn preview(renderer: &Renderer, scope: &Scope) -> Map<String, Value> {
    let mut published = Map::new();
    for (name, endpoint) in &renderer.charm.spec.relations {
        let example = endpoint
            .interface
            .as_ref()
            .and_then(|interface| Remote::example(endpoint, interface).ok());
        let silent = json!({"id": "0", "app": "remote", "data": {}, "units": {}, "ready": false});
        let given = renderer.relations_on(name).first().cloned();
        let drafter = Drafter {
            renderer,
            progress: Progress {
                after_steps: Some(scope),
                is_waiting: false,
            },
            name,
            endpoint,
            relation: &given
                .or(example.map(|example| json!(example)))
                .unwrap_or(silent),
        };
        let mut of_app = shown(drafter.application(|_, _| Ok(Some("secret:***".into()))));
        for (key, text) in versions(endpoint)
            .into_iter()
            .filter(|_| of_app.is_object())
            .collect::<Vec<_>>()
        {
            of_app[key] = text.trim().into();
        }
        let of_unit = shown(drafter.unit(&json!({"csr": "the unit's request"})));
        for (key, values) in [("app-data", of_app), ("unit-data", of_unit)] {
            if values != json!({}) {
                published.entry(name).or_insert(json!({}))[key] = values;
            }
        }
    }
    published
}

/// The values, or why only a deployed charm can tell them.
fn shown(draft: Result<Draft, Problem>) -> Value {
    match draft {
        Ok(draft) => redact::for_display(&draft.values.into()),
        Err(problem) => redact::hide(&format!("unknown: {problem}")).into(),
    }
}
