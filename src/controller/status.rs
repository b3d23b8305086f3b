//! The parent's status. The template says what holds; timestamps and history are kept here.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::pass::Pass;
use crate::{charm::Status, cluster::Class, engine::Problem, render::without_nulls, text};

/// The type of the condition that a parent gets when no template gives it any.
const OWN_CONDITION: &str = "Reconciled";
const LONGEST_MESSAGE: usize = 1024;
/// The one timestamp that only a change of `status` moves.
const TRANSITION: &str = "lastTransitionTime";

impl Pass<'_> {
    pub async fn write_status(&mut self, problem: Option<&Problem>) -> Result<(), Problem> {
        if self.awaits_components() {
            return Ok(());
        }
        // The server drops nulls, so they would always look like a change.
        let previous = without_nulls(self.parent["status"].clone());
        let rendered = self
            .spec
            .status
            .as_ref()
            .map(|spec| self.render_status(spec))
            .transpose()
            .map_err(Problem::from);
        let mut status = match &rendered {
            Ok(Some(status)) => status.clone(),
            Ok(None) => with_own_condition(&previous, problem, false),
            // A parent that breaks the template must still be told so.
            Err(failure) => with_own_condition(
                &previous,
                problem
                    .filter(|problem| problem.needs_a_person())
                    .or(Some(failure)),
                self.history().is_some(),
            ),
        };
        let default_stamps = [TRANSITION.to_owned()];
        let stamps = self
            .spec
            .status
            .as_ref()
            .map_or(&default_stamps[..], |spec| &spec.timestamps);
        if let Some(Value::Array(conditions)) = status.get_mut("conditions") {
            let known = previous["conditions"]
                .as_array()
                .map(Vec::as_slice)
                .unwrap_or_default();
            *conditions = date(
                std::mem::take(conditions),
                known,
                stamps,
                self.history(),
                &format!("{:.0}", Timestamp::now()),
            );
        }
        let has_status = self.operator.controllers[self.key.controller]
            .resource
            .has_status;
        if status != previous && (has_status || self.spec.status.is_some()) {
            match self
                .api
                .replace_status(&self.parent.metadata, &status, &self.engine.owner().manager)
                .await
            {
                Ok(written) => self.note_write(written),
                Err(error) if error.class == Class::Invalid => {
                    return Err(Problem::from(error).about("the status"));
                }
                Err(error) => return Err(error.into()),
            }
        }
        rendered.map(drop)
    }

    fn history(&self) -> Option<usize> {
        self.spec.status.as_ref()?.history
    }

    fn render_status(&self, spec: &Status) -> Result<Value> {
        let status = without_nulls(self.renderer.document(&self.scope, &spec.template)?);
        let conditions = status
            .get("conditions")
            .map_or(Some(&[][..]), |conditions| {
                conditions.as_array().map(Vec::as_slice)
            });
        let conditions = conditions
            .with_context(|| format!("templates/{}: `conditions` must be a list", spec.template))?;
        ensure!(
            status.is_object() && conditions.iter().all(Value::is_object),
            "templates/{}: the status and each condition must be a map",
            spec.template
        );
        Ok(status)
    }
}

/// The status as it was, with our own condition. In a history, that is the only new one.
fn with_own_condition(previous: &Value, problem: Option<&Problem>, is_history: bool) -> Value {
    let own = match problem {
        None => {
            json!({"type": OWN_CONDITION, "status": "True", "reason": "Healthy", "message": ""})
        }
        Some(problem) => {
            let reason = if problem.needs_a_person() {
                "ReconcileFailed"
            } else {
                "Progressing"
            };
            json!({"type": OWN_CONDITION, "status": "False", "reason": reason, "message": problem.message})
        }
    };
    let others = previous["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|known| !is_history && known["type"] != OWN_CONDITION);
    let mut status = if previous.is_object() {
        previous.clone()
    } else {
        json!({})
    };
    status["conditions"] = others.cloned().chain([own]).collect();
    status
}

/// Gives `conditions` their timestamps, which only move when a condition changes. In a history, they
/// go in front of the `known` ones, unless they are there already.
fn date(
    mut conditions: Vec<Value>,
    known: &[Value],
    stamps: &[String],
    history: Option<usize>,
    now: &str,
) -> Vec<Value> {
    let is_same = |a: &Value, b: &Value| {
        ["type", "status", "reason", "message"].iter().all(|field| {
            a[field].as_str().unwrap_or_default() == b[field].as_str().unwrap_or_default()
        })
    };
    for condition in &mut conditions {
        if let Some(message) = condition["message"].as_str() {
            condition["message"] = text::one_line(message, LONGEST_MESSAGE).into();
        }
        let before = known
            .iter()
            .find(|before| history.is_none() && before["type"] == condition["type"]);
        for stamp in stamps {
            let is_unmoved = |before: &&Value| {
                if stamp == TRANSITION {
                    before["status"] == condition["status"]
                } else {
                    is_same(before, condition)
                }
            };
            condition[stamp] = before
                .filter(is_unmoved)
                .and_then(|before| before[stamp].as_str())
                .unwrap_or(now)
                .into();
        }
    }
    let Some(cap) = history else {
        return conditions;
    };
    conditions.truncate(cap);
    if conditions.len() <= known.len()
        && conditions
            .iter()
            .zip(known)
            .all(|(new, newest)| is_same(new, newest))
    {
        conditions.clear();
    }
    conditions
        .into_iter()
        .chain(known.iter().cloned())
        .take(cap)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn condition(status: &str, reason: &str, at: [&str; 2]) -> Value {
        json!({"type": "Ready", "status": status, "reason": reason, TRANSITION: at[0], "lastProbeTime": at[1]})
    }

    #[test]
    fn timestamps_move_only_with_what_they_date() {
        let stamps = [TRANSITION, "lastProbeTime"].map(String::from);
        let known = [condition("False", "A", ["then", "then"])];
        for (status, reason, at) in [
            ("False", "A", ["then", "then"]),
            ("False", "B", ["then", "now"]),
            ("True", "A", ["now", "now"]),
        ] {
            let dated = date(
                vec![condition(status, reason, ["", ""])],
                &known,
                &stamps,
                None,
                "now",
            );
            assert_eq!(dated, [condition(status, reason, at)]);
        }
    }

    #[test]
    fn a_history_grows_only_on_change_and_only_to_its_cap() {
        let mut history = Vec::new();
        for reason in ["A", "A", "B", "A", "C", "C"] {
            history = date(
                vec![json!({"type": "T", "reason": reason})],
                &history,
                &[],
                Some(3),
                "now",
            );
        }
        assert_eq!(
            history
                .iter()
                .map(|entry| entry["reason"].clone())
                .collect::<Vec<_>>(),
            ["C", "A", "B"]
        );
    }
}
