//! A step's `job`: a Job that is made for one run, and deleted once its log has been read.

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    cluster::{
        Api, Live, Query, View,
        kinds::{JOB, POD},
    },
    engine::{
        model::{Application, ObjectId, Problem, Result, body, marks},
        observe::health::NO_IMAGE,
    },
    redact,
    render::{Renderer, Scope},
    text,
    time::Backoff,
};

/// A Job's TTL in seconds, which clears it away if we are killed.
const TIME_TO_LIVE: u32 = 24 * 3600;
/// The most bytes of a Job's name before its suffix. The name is a label of its pods, which takes 63.
const LONGEST_STEM: usize = 52;

/// Creates the template's Job, waits for its end and returns its `name` and `log`. Past `deadline` it runs on.
pub async fn run(
    app: &Application,
    renderer: &Renderer<'_>,
    scope: &Scope,
    template: &str,
    deadline: Instant,
) -> Result<Value> {
    let mut body = render(renderer, scope, template).map_err(Problem::in_charm)?;
    let name = text::of_value(&body["metadata"]["name"]);
    let namespace = body["metadata"]["namespace"].as_str();
    let id = ObjectId::new(JOB, namespace.or(Some(&app.owner.namespace)), &name);
    // By these a teardown finds the Job, if it outlasts the action.
    body::mark(&mut body, "labels", &app.owner.label, &app.owner.mark);
    body::mark(&mut body, "labels", marks::ACTION, "true");
    app.owner.add_proof(&id, "action", &mut body);
    let api_of = |kind| {
        app.cluster
            .api_of(kind, id.namespace.as_deref())
            .view(View::Whole)
    };
    let job = Job {
        jobs: api_of(JOB),
        pods: api_of(POD),
        name: &name,
    };
    let log = job.run(&body, &app.owner.manager, deadline).await;
    let log = log.map_err(|problem| problem.about(format!("Job/{name}")))?;
    Ok(json!({"name": name, "log": log}))
}

fn render(renderer: &Renderer, scope: &Scope, template: &str) -> anyhow::Result<Value> {
    let (_, manifest) = renderer.job(scope, template)?;
    let stem = manifest.name();
    let stem = stem[..stem.floor_char_boundary(LONGEST_STEM)].trim_end_matches(['-', '.']);
    let mut body = manifest.object.clone();
    body["metadata"]["name"] = format!("{stem}-{:08x}", fastrand::u32(..)).into();
    if let Some(spec) = body["spec"].as_object_mut() {
        spec.entry("backoffLimit").or_insert(0.into());
        spec.insert("ttlSecondsAfterFinished".into(), TIME_TO_LIVE.into());
    }
    Ok(body)
}

struct Job<'a> {
    jobs: Api,
    pods: Api,
    name: &'a str,
}

impl Job<'_> {
    async fn run(&self, body: &Value, manager: &str, deadline: Instant) -> Result<String> {
        // A create whose reply was lost is sent again, and then finds its own Job.
        if let Err(error) = self.jobs.create(body, manager).await
            && !matches!(self.jobs.get(self.name).await, Ok(Some(_)))
        {
            return Err(error.into());
        }
        let mut backoff = Backoff::from_millis(100, 2000);
        loop {
            let Some(job) = self.jobs.get(self.name).await? else {
                return Err(Problem::blocked("it was deleted meanwhile"));
            };
            let selector = format!("batch.kubernetes.io/controller-uid={}", job.metadata.uid);
            let pods = self.pods.list(&Query::labels(selector)).await?;
            if let Some(ending) = ending_of(&job, &pods) {
                let log = self.log(&pods).await;
                self.delete().await;
                return match ending {
                    Ok(()) => Ok(log),
                    Err(why) => Err(Problem::blocked(format!(
                        "{why}{}",
                        redact::last_words(&log)
                    ))),
                };
            }
            if Instant::now() >= deadline {
                return Err(Problem::pending("time is up; the Job goes on"));
            }
            backoff.sleep().await;
        }
    }

    /// The log of the newest pod's first container. Empty if unreadable, as the Job has still done its work.
    async fn log(&self, pods: &[Live]) -> String {
        let Some(pod) = pods
            .iter()
            .max_by_key(|pod| text::of_value(&pod["status"]["startTime"]))
        else {
            return String::new();
        };
        let container = text::of_value(&pod["spec"]["containers"][0]["name"]);
        match self.pods.log(&pod.metadata.name, &container).await {
            Ok(log) => log,
            Err(error) => {
                tracing::warn!("cannot read the log of Job/{}: {error}", self.name);
                String::new()
            }
        }
    }

    async fn delete(&self) {
        let deleted = match self.jobs.get(self.name).await {
            Ok(Some(job)) => self.jobs.delete(&job.metadata).await,
            other => other,
        };
        if let Err(error) = deleted {
            tracing::warn!("Job/{} stays: {error}", self.name);
        }
    }
}

/// How the Job ended, or `None` while it may yet succeed.
fn ending_of(job: &Live, pods: &[Live]) -> Option<Result<(), String>> {
    for condition in job["status"]["conditions"].as_array().into_iter().flatten() {
        match (condition["type"].as_str(), condition["status"] == "True") {
            (Some("Complete"), true) => return Some(Ok(())),
            (Some("Failed"), true) => {
                return Some(Err(format!(
                    "it failed ({})",
                    text::of_value(&condition["reason"])
                )));
            }
            _ => {}
        }
    }
    for pod in pods {
        let lists =
            ["initContainerStatuses", "containerStatuses"].map(|key| pod["status"][key].as_array());
        for container in lists.into_iter().flatten().flatten() {
            let reason = container["state"]["waiting"]["reason"]
                .as_str()
                .unwrap_or_default();
            if NO_IMAGE.contains(&reason) {
                return Some(Err(format!("it cannot start ({reason})")));
            }
        }
    }
    None
}
