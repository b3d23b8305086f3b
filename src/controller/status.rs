//! The parent's status. The template says what holds; timestamps and history are kept here.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{evaluator::Evaluator, parent::ParentObject};
use crate::{
    charm::{Controller, Status},
    engine::Problem,
    redact,
    render::without_nulls,
    text,
};

/// The type of the condition that a parent gets when no template gives it any.
const OWN_CONDITION: &str = "Reconciled";
const LONGEST_MESSAGE: usize = 1024;
/// The one timestamp that only a change of `status` moves.
const TRANSITION: &str = "lastTransitionTime";

/// Writes the status if it changed. Without a template, or if that fails, it sets only `Reconciled`.
pub async fn write(
    parent: &mut ParentObject<'_>,
    evaluator: &Evaluator<'_>,
    problem: Option<&Problem>,
) -> Result<(), Problem> {
    let spec = evaluator.spec;
    let Some(declared) = &spec.status else {
        return write_own(parent, spec, problem).await;
    };
    match render(declared, evaluator) {
        Ok(status) => replace(parent, spec, status).await,
        // A parent that breaks the template must still be told so.
        Err(failure) => {
            let cause = problem.filter(|problem| problem.needs_a_person());
            write_own(parent, spec, cause.or(Some(&failure))).await?;
            Err(failure)
        }
    }
}

/// Gives the parent our own condition, and leaves the rest of its status.
async fn write_own(
    parent: &mut ParentObject<'_>,
    spec: &Controller,
    problem: Option<&Problem>,
) -> Result<(), Problem> {
    if spec.foreign_status || (spec.status.is_none() && !parent.resource.has_status) {
        return Ok(());
    }
    let is_history = spec
        .status
        .as_ref()
        .is_some_and(|own| own.history.is_some());
    let status = with_own_condition(&previous_of(parent), problem, is_history);
    replace(parent, spec, status).await
}

async fn replace(
    parent: &mut ParentObject<'_>,
    spec: &Controller,
    mut status: Value,
) -> Result<(), Problem> {
    let previous = previous_of(parent);
    match &spec.status {
        Some(own) => date_conditions(&mut status, &previous, &own.timestamps, own.history),
        None => date_conditions(&mut status, &previous, &[TRANSITION.to_owned()], None),
    }
    if status != previous {
        parent.replace_status(&status).await?;
    }
    Ok(())
}

/// The server drops nulls, so they would always look like a change.
fn previous_of(parent: &ParentObject) -> Value {
    without_nulls(parent.live["status"].clone())
}

/// Renders the status, less its nulls. Fails unless it and each of its `conditions` is a map.
pub fn render(spec: &Status, evaluator: &Evaluator) -> Result<Value, Problem> {
    let status = without_nulls(evaluator.document(&spec.template)?);
    let refuse = |why| {
        Err(Problem::blocked(format!(
            "templates/{}: {why}",
            spec.template
        )))
    };
    let conditions = match &status["conditions"] {
        Value::Null => &[],
        Value::Array(conditions) => conditions.as_slice(),
        _ => return refuse("`conditions` must be a list"),
    };
    if !status.is_object() || !conditions.iter().all(Value::is_object) {
        return refuse("the status and each condition must be a map");
    }
    Ok(status)
}

fn date_conditions(
    status: &mut Value,
    previous: &Value,
    stamps: &[String],
    history: Option<usize>,
) {
    if let Some(Value::Array(conditions)) = status.get_mut("conditions") {
        let known = previous["conditions"]
            .as_array()
            .map(Vec::as_slice)
            .unwrap_or_default();
        let now = format!("{:.0}", Timestamp::now());
        *conditions = date(std::mem::take(conditions), known, stamps, history, &now);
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
            condition["message"] = text::one_line(&redact::hide(message), LONGEST_MESSAGE).into();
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
