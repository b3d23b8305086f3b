//! What becomes of each piece of work that the queue hands out.

use std::time::Duration;

use anyhow::anyhow;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::{
    components,
    operator::Operator,
    pass::Pass,
    probes::{Probing, fetch},
    queue::{ParentKey, Work},
    threads,
};
use crate::{cluster::Resource, engine::Problem, redact};

fn log_problem(resource: &Resource, key: &ParentKey, problem: &Problem) {
    let namespace = key.namespace.as_deref().unwrap_or_default();
    let line = format!("{} {namespace}/{}: {problem}", resource.kind, key.name);
    if problem.needs_a_person() || problem.is_the_servers() {
        tracing::warn!("{line}");
    } else {
        tracing::debug!("{line}");
    }
}

/// A parent is heavy if it is larger than this, or if its last pass used more of the processor.
const HEAVY_BYTES: usize = 32 << 10;

const HEAVY_WORK: Duration = Duration::from_millis(250);

impl<'a> Operator<'a> {
    /// Does one piece of work. A pass gets its own thread, and a heavy parent's is queued again as heavy.
    pub async fn work(&'static self, work: &Work) {
        match work {
            Work::Pass(parent) if self.is_heavy(parent) => {
                self.queue.add(Work::HeavyPass(parent.clone()));
            }
            Work::Pass(parent) => {
                self.pass_aside(parent.clone()).await;
            }
            Work::HeavyPass(parent) => {
                let used = self.pass_aside(parent.clone()).await;
                // With this rest, a namespace's heavy parents get half a processor at most.
                sleep(used).await;
            }
            Work::Probe(parent, name) => run_probe(self, parent, name).await,
            Work::Component(parent, component) => {
                redact::apart(components::run(self, parent, component)).await
            }
        }
    }

    fn is_heavy(&self, key: &ParentKey) -> bool {
        let parents = &self.controllers[key.controller].parents;
        parents.bytes_of(key.namespace.as_deref(), &key.name) > HEAVY_BYTES
            || self.memories.recall(key, |memory| memory.is_heavy) == Some(true)
    }

    /// Returns the processor time that it used.
    async fn pass_aside(&'static self, key: ParentKey) -> Duration {
        let pass = threads::aside(async move || {
            let start = threads::processor_time();
            redact::apart(self.pass(&key)).await;
            let used = threads::processor_time().saturating_sub(start);
            self.memories
                .recall(&key, |memory| memory.is_heavy = used > HEAVY_WORK);
            used
        });
        pass.await.unwrap_or_default()
    }

    async fn pass(&self, key: &ParentKey) {
        let start = Instant::now();
        let watched = &self.controllers[key.controller];
        let Some(parent) = watched.parents.get(key.namespace.as_deref(), &key.name) else {
            self.memories.forget(key);
            self.metrics.forget(key);
            return;
        };
        self.memories.meet(key, &parent.metadata, &self.queue);
        if let Some(Some(pause)) = self.memories.recall(key, |memory| memory.throttle.pause()) {
            self.queue.add_after(Work::Pass(key.clone()), pause);
            return;
        }
        let problem = match Pass::new(self, key, parent).await {
            Ok(pass) => pass.run().await.err(),
            Err(problem) => Some(problem),
        };

        self.metrics
            .count_pass(&watched.spec.name, problem.as_ref(), start.elapsed());
        if let Some(problem) = &problem {
            log_problem(&watched.resource, key, problem);
        }
        let has_raced = problem.as_ref().is_some_and(Problem::is_race);
        let fixed_pause = if has_raced { None } else { watched.spec.retry };
        let retry = self.memories.recall(key, |memory| {
            memory.retries.next(problem.is_some(), fixed_pause)
        });
        if let Some(Some(pause)) = retry {
            self.queue.add_after(Work::Pass(key.clone()), pause);
        }
    }
}

/// Makes one request, tells the parent's next pass, and queues the next request.
async fn run_probe(operator: &Operator<'_>, key: &ParentKey, name: &str) {
    let wanted = operator
        .memories
        .recall(key, |memory| memory.probes.wanted(name));
    let Some(Some(Probing { target, serial, .. })) = wanted else {
        return;
    };
    let at = Timestamp::now().as_second();
    let reply = timeout(
        target.timeout,
        fetch(&target, operator.settings.probe_address),
    )
    .await;
    let result = match reply.unwrap_or_else(|_| Err(anyhow!("no answer in time"))) {
        Ok(body) => json!({"ok": true, "at": at, "body": body, "error": null}),
        Err(error) => json!({"ok": false, "at": at, "body": null, "error": format!("{error:#}")}),
    };
    if operator
        .memories
        .recall(key, |memory| memory.probes.record(name, serial, result))
        == Some(true)
    {
        operator.queue.add(Work::Pass(key.clone()));
        operator
            .queue
            .add_after(Work::Probe(key.clone(), name.to_owned()), target.every);
    }
}
