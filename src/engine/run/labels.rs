//! A step's `label`: changing the labels of objects that stay someone else's.

use serde_json::{Value, json};

use crate::{
    charm::Step,
    cluster::{concurrently, group_of},
    engine::{
        model::{Application, ObjectId, Outcome, Problem, Result, marks},
        report::ObjectReport,
    },
    render::{Labelling, Scope},
};

/// Patches the labels that the step changes, and reports each object that was due.
pub async fn converge(app: &Application, scope: &Scope, step: &Step) -> Vec<ObjectReport> {
    let due = due(app, scope).filter(|each| each.step == step.name);
    concurrently(
        due.map(async |labelling| match patch(app, labelling).await {
            Ok(()) => report(labelling),
            Err(problem) => {
                let id = report(labelling).id;
                ObjectReport::new(&id, Outcome::Failed).with_problem(problem)
            }
        }),
    )
    .await
}

/// The labellings that would change something, or that a killed run left half done.
pub fn due<'a>(app: &'a Application, scope: &'a Scope) -> impl Iterator<Item = &'a Labelling> {
    let all = scope.labellings.iter().map(|each| &**each);
    all.filter(|each| !each.changes.is_empty() || is_half_done(app, each))
}

/// Whether a run was killed between its two writes.
fn is_half_done(app: &Application, labelling: &Labelling) -> bool {
    let labels = &labelling.before;
    app.host.is_juju()
        && labels[marks::JUJU_CREATED_BY] == app.owner.app
        && labels[marks::JUJU_OPT_OUT].is_string()
}

/// The report of a labelling that has succeeded.
pub fn report(labelling: &Labelling) -> ObjectReport {
    let kind = (group_of(&labelling.api_version), labelling.kind.as_str());
    let id = ObjectId::new(kind, labelling.namespace.as_deref(), &labelling.name);
    let note = format!("only its labels {}", json!(labelling.changes));
    ObjectReport::new(&id, Outcome::Updated).because(note)
}

async fn patch(app: &Application, labelling: &Labelling) -> Result<()> {
    let discovery = app.cluster.discovery().await?;
    let Some(resource) = discovery.resolve(&labelling.api_version, &labelling.kind) else {
        return Err(Problem::pending("the cluster does not serve its kind"));
    };
    let api = app.cluster.api(resource, labelling.namespace.as_deref());
    let set = async |labels: Value| {
        let patch = json!({"metadata": {"uid": labelling.uid, "labels": labels}});
        api.merge(&labelling.name, &patch, marks::LABELS_MANAGER)
            .await
    };
    let mut labels = json!(labelling.changes);
    if !app.host.is_juju() {
        set(labels).await?;
        return Ok(());
    }
    // Juju labels what we write as the application's own, and would delete it on removal. It does so
    // even on the write that opts out, so the next one puts its labels back as they were.
    labels[marks::JUJU_OPT_OUT] = "true".into();
    set(labels.clone()).await?;
    let was_mislabelled = labelling.before[marks::JUJU_CREATED_BY] == app.owner.app;
    for key in marks::JUJU_LABELS.into_iter().chain([marks::MANAGED_BY]) {
        let before = &labelling.before[key];
        let is_jujus = key != marks::MANAGED_BY || before == "juju";
        if !labelling.changes.contains_key(key) {
            labels[key] = if was_mislabelled && is_jujus {
                Value::Null
            } else {
                before.clone()
            };
        }
    }
    set(labels).await?;
    Ok(())
}
