//! A step's `exec`: one command in a container.

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::{
    charm::{Exec, Expression},
    engine::model::{Application, ObjectId, Problem, Result},
    redact,
    render::{Renderer, Scope},
    text,
};

/// Runs the command once, by default in the unit's own pod, and returns its `code`, `stdout` and `stderr`.
/// In one of the charm's own containers it goes through Pebble, which needs no trust.
pub async fn run(
    app: &Application,
    renderer: &Renderer<'_>,
    scope: &Scope,
    exec: &Exec,
    deadline: Instant,
) -> Result<Value> {
    let text_of = |expression: &Expression| {
        renderer
            .text_in(scope, expression)
            .map_err(Problem::in_charm)
    };
    let own_pod = text::of_value(&renderer.topology["unit"]).replace('/', "-");
    let pod = exec.pod.as_ref().map_or(Ok(own_pod.clone()), text_of)?;
    if pod.is_empty() {
        return Err(Problem::blocked(
            "`exec` needs a `pod`, as there is no unit outside Juju",
        ));
    }
    let own_namespace = app.owner.namespace.clone();
    let namespace = exec.namespace.as_ref().map_or(Ok(own_namespace), text_of)?;
    let container = text_of(&exec.container)?;
    let command: Vec<_> = match renderer
        .value_in(scope, &exec.command.0)
        .map_err(Problem::in_charm)?
    {
        Value::Array(words) if !words.is_empty() => words.iter().map(text::of_value).collect(),
        _ => {
            return Err(Problem::blocked(
                "`exec.command` must be a list of arguments",
            ));
        }
    };

    let is_our_own = pod == own_pod
        && namespace == app.owner.namespace
        && renderer
            .charm
            .spec
            .containers
            .iter()
            .any(|all| all.contains_key(&container));
    let ended = match &app.containers {
        Some(containers) if is_our_own => {
            let limit = deadline.saturating_duration_since(Instant::now());
            let ended = containers.exec(&container, &command, limit).await;
            ended.map_err(|problem| problem.about(ObjectId::of_container(&container)))?
        }
        _ => {
            let running = app.cluster.exec(&namespace, &pod, &container, &command);
            let ended = match timeout_at(deadline, running).await {
                Ok(ended) => ended.map_err(Problem::from),
                Err(_) => Err(Problem::pending(
                    "time is up, and the command may still be running",
                )),
            };
            ended.map_err(|problem| problem.about(format!("Pod/{pod}")))?
        }
    };
    if ended.code != 0 && !exec.may_fail {
        return Err(Problem::blocked(format!(
            "the command exited with code {}{}",
            ended.code,
            redact::last_words(&ended.stderr)
        )));
    }
    Ok(json!({"code": ended.code, "stdout": ended.stdout, "stderr": ended.stderr}))
}
