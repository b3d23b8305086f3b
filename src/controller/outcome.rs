//! How a pass went, as expressions and the status template see it.

use serde_json::{Value, json};

use crate::{
    engine::{Child, Outcome, Problem, Report},
    render::Refusal,
};

/// The live children, by kind and then by name.
pub fn children(children: &[Child]) -> Value {
    let mut all = json!({});
    for Child { kind, live } in children {
        all[&kind.kind][&live.metadata.name] = live.to_json();
    }
    all
}

/// What became of each object in this pass.
pub fn objects(report: &Report) -> Value {
    let steps = report
        .steps
        .iter()
        .flat_map(|step| step.objects.iter().map(move |object| (step, object)));
    let described = steps.map(|(step, object)| {
        json!({
            "step": step.name,
            "kind": object.id.kind,
            "namespace": object.id.namespace,
            "name": object.id.name,
            "outcome": object.outcome,
            "healthy": object.problem.is_none() && object.outcome != Outcome::Held,
            "message": object.ailment().or(object.note.as_deref()),
        })
    });
    described.collect()
}

/// The most pressing problem, or null. Its `reason` is a failed check's own, or else one of three.
/// `lookup` names the lookup that failed, if one did.
pub fn problem(report: &Report, refusal: Option<&Refusal>) -> Value {
    let Some(problem) = &report.problem else {
        return Value::Null;
    };
    let has_failed = report.has(Outcome::Failed);
    let reason = match refusal {
        Some(refusal) => refusal.reason.as_str(),
        None if has_failed || (problem.needs_a_person() && !is_about_health(report, problem)) => {
            "ReconcileFailed"
        }
        None if problem.needs_a_person() => "Unhealthy",
        None => "Progressing",
    };
    json!({"reason": reason, "message": problem.message, "lookup": problem.lookup})
}

/// Whether the problem is that of an object which was applied, such as a pod that crashes.
pub fn is_about_health(report: &Report, problem: &Problem) -> bool {
    report.objects().any(|object| {
        object.problem.as_ref().is_some_and(|own| {
            problem.message.starts_with(&own.message) && object.outcome != Outcome::Failed
        })
    })
}
