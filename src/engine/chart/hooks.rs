//! Running the hooks of one event, one after the other, as Helm does.
//!
//! The inventory does not list their objects. A label says whose each is, and an annotation for which attempt.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{fields::name_of, locate::locate, record::ChartRelease};
use crate::{
    cluster::{
        Api, Live,
        kinds::{CRD, JOB, POD},
        version_of,
    },
    engine::{
        model::{
            Application, Declared, Entry, ObjectId, Outcome, Problem, Progress, Result, Target,
            body, digest, marks,
        },
        observe::{definitions, health, tracker},
        report::{ObjectReport, Report},
    },
    helm, redact,
    time::{Backoff, scaled},
};

const TTL: &str = "ttlSecondsAfterFinished";
const DELETION_TIMEOUT: Duration = Duration::from_secs(60);

pub struct HookRun<'a> {
    pub app: &'a Application,
    pub release: &'a mut ChartRelease,
    /// Such as `pre-install`.
    pub event: &'a str,
    /// Past it, a Job is left to a later run.
    pub deadline: Instant,
    /// Whether a hook that failed in an earlier run is tried again.
    pub retries: bool,
}

/// One hook, and the way to its object.
pub(super) struct Hook {
    pub id: ObjectId,
    pub api: Api,
    object: Value,
}

impl HookRun<'_> {
    /// Runs the hooks that have not succeeded yet, and returns whether all have. The report says why not.
    pub async fn run(mut self, report: &mut Report) -> Result<bool> {
        let pending = self.release.record.pending_hooks(self.event);
        if pending.is_empty() {
            return Ok(true);
        }
        let mut hooks = Vec::new();
        for object in pending {
            let key = format!("{} {}", self.event, name_of(&object));
            let hook = Hook::of(self.app, object).await?;
            if !self.release.record.done.contains(&key) {
                let start = Instant::now();
                let mut result = match self.run_one(&hook).await {
                    Ok(outcome) => ObjectReport::new(&hook.id, outcome),
                    Err(problem) if problem.is_race() || problem.is_the_servers() => {
                        return Err(problem);
                    }
                    Err(problem) => {
                        let outcome = if problem.needs_a_person() {
                            Outcome::Failed
                        } else {
                            Outcome::Held
                        };
                        ObjectReport::new(&hook.id, outcome)
                            .with_problem(problem.about(format!("the {} hook", self.event)))
                    }
                };
                result.elapsed = start.elapsed();
                let outcome = result.outcome;
                self.app.announce(Progress::Done {
                    id: &hook.id,
                    outcome,
                });
                report.add(self.event, [result]);
                if outcome.is_unapplied() {
                    self.release.save().await?;
                    return Ok(false);
                }
                self.release.record.done.insert(key);
                if hook.runs_pods() {
                    self.release.save().await?;
                }
            }
            hooks.push(hook);
        }
        self.release.save().await?;
        for hook in hooks.iter().rev() {
            self.tidy_up(hook).await?;
        }
        self.release.record.done.insert(self.event.to_owned());
        self.release.save().await?;
        Ok(true)
    }

    async fn run_one(&mut self, hook: &Hook) -> Result<Outcome> {
        let record = &mut self.release.record;
        if let Some(failure) = record.failure.clone() {
            if !self.retries {
                return Err(Problem::blocked(failure));
            }
            (record.attempt, record.failure) = (record.attempt + 1, None);
            self.release.save().await?;
        }
        let outcome = self.create(hook).await?;
        if hook.runs_pods() {
            self.await_end(hook).await?;
        }
        Ok(outcome)
    }

    /// Creates the object in place of an earlier one, unless this very attempt has.
    async fn create(&self, hook: &Hook) -> Result<Outcome> {
        let (owner, record) = (&self.app.owner, &self.release.record);
        let attempt =
            digest([format!("{} {} {}", record.attempt, self.event, hook.object).as_bytes()]);
        let mut outcome = Outcome::Created;
        if let Some(live) = hook.api.get(&hook.id.name).await? {
            let marked = &live.metadata;
            if marked.annotations.get(marks::HOOK_ATTEMPT) == Some(&attempt)
                && !marked.is_deleting()
            {
                return Ok(Outcome::Unchanged);
            }
            // A chart may also give it as an ordinary object.
            let is_applied = owner.has_marked(marked);
            if hook.id.is_of_data_kind() || (is_applied && !hook.runs_pods()) {
                return Ok(Outcome::Unchanged);
            }
            let is_predecessors =
                record.has_predecessor && marked.annotations.contains_key(helm::HOOK);
            if !(is_applied || is_predecessors || hook.is_ours(self.app, &live)) {
                return Err(Problem::blocked(
                    "an object of its name is someone else's; delete that, or rename the hook",
                ));
            }
            hook.delete(&live).await?;
            outcome = Outcome::Recreated;
        }
        let mut body = hook.object.clone();
        body::normalize(&hook.id, &mut body);
        body::mark(&mut body, "labels", marks::HOOK_OF, &mark_of(self.app));
        body::mark(&mut body, "annotations", marks::HOOK_ATTEMPT, &attempt);
        if self.app.host.is_juju() && !hook.runs_pods() {
            // It has to last as long as the record that says it was made.
            body::mark(&mut body, "labels", marks::JUJU_OPT_OUT, "true");
        }
        if hook.id.is(JOB) {
            // It must not vanish before we have seen how it ended.
            body::remove(&mut body["spec"], TTL);
        }
        let live = hook.api.create(&body, &owner.manager).await?;
        if hook.id.is(CRD) {
            let target = hook.target(live);
            let unserved = definitions::await_served(&self.app.cluster, vec![&target]).await?;
            unserved.into_values().next().map_or(Ok(()), Err)?;
        }
        Ok(outcome)
    }

    async fn await_end(&mut self, hook: &Hook) -> Result<()> {
        let mut backoff = Backoff::from_millis(20, 500);
        let mut announced = String::new();
        loop {
            let Some(live) = hook.api.get(&hook.id.name).await? else {
                return Err(Problem::pending("it was deleted before it ended"));
            };
            let has = |condition: &str| {
                let mut conditions = body::items(&live["status"]["conditions"]).iter();
                conditions.any(|each| each["type"] == condition && each["status"] == "True")
            };
            if has("Complete") || live["status"]["phase"] == "Succeeded" {
                return Ok(());
            }
            let has_failed = has("Failed") || live["status"]["phase"] == "Failed";
            let ailment = health::look(&self.app.cluster, &[&hook.target(live.clone())])
                .await
                .remove(&hook.id);
            if has_failed {
                let why =
                    ailment.map_or("it failed".into(), |problem| redact::hide(&problem.message));
                self.release.record.failure = Some(why.clone());
                self.release.save().await?;
                if helm::is_deleted_when(&hook.object, "hook-failed") {
                    hook.delete(&live).await?;
                }
                return Err(Problem::blocked(why));
            }
            let problem = ailment.unwrap_or(Problem::pending("it is still running"));
            if problem.needs_a_person() || Instant::now() >= self.deadline {
                return Err(problem);
            }
            if announced != problem.message {
                self.app
                    .announce(Progress::Waiting(&format!("{}: {problem}", hook.id)));
                announced = problem.message;
            }
            backoff.sleep().await;
        }
    }

    /// Deletes a hook that asks for that, or else gives its Job the time to live that the chart gave it.
    async fn tidy_up(&self, hook: &Hook) -> Result<()> {
        let ttl = &hook.object["spec"][TTL];
        let is_deleted =
            helm::is_deleted_when(&hook.object, "hook-succeeded") && !hook.id.is_of_data_kind();
        if (is_deleted || !ttl.is_null())
            && let Some(live) = hook.api.get(&hook.id.name).await?
            && hook.is_ours(self.app, &live)
        {
            if is_deleted {
                hook.delete(&live).await?;
            } else {
                hook.api
                    .merge(
                        &hook.id.name,
                        &json!({"spec": {TTL: ttl}}),
                        &self.app.owner.manager,
                    )
                    .await?;
            }
        }
        Ok(())
    }
}

fn mark_of(app: &Application) -> String {
    digest([app.owner.namespace.as_bytes(), app.owner.app.as_bytes()])
}

impl Hook {
    /// Fails if the cluster does not serve the object's kind.
    pub async fn of(app: &Application, object: Value) -> Result<Self> {
        let Some((id, api)) = locate(app, &object).await? else {
            return Err(Problem::pending(format!(
                "the hook {}: the cluster does not serve its kind",
                name_of(&object)
            )));
        };
        Ok(Self { id, api, object })
    }

    fn runs_pods(&self) -> bool {
        self.id.is(JOB) || self.id.is(POD)
    }

    /// Whether the application made it as a hook, and has not since applied it as an ordinary object.
    pub fn is_ours(&self, app: &Application, live: &Live) -> bool {
        live.metadata.label(marks::HOOK_OF) == Some(&mark_of(app))
            && !app.owner.has_marked(&live.metadata)
    }

    fn target(&self, live: Live) -> Target {
        let declared = Declared {
            version: version_of(self.object["apiVersion"].as_str().unwrap_or_default()).to_owned(),
            ..Declared::default()
        };
        let entry = Entry {
            declared,
            created: true,
            applied: None,
            rotated: None,
        };
        Target {
            live: Some(live),
            body: Some(self.object.clone()),
            due: false,
            ..Target::recorded(&self.id, &entry)
        }
    }

    async fn delete(&self, live: &Live) -> Result<()> {
        tracker::delete_and_wait(
            &self.api,
            &self.id,
            &live.metadata.uid,
            scaled(DELETION_TIMEOUT),
        )
        .await
    }
}
