//! Components: whole applications that a parent switches on and off.
//!
//! Each is an ordinary application with its own inventory, so two may share objects, and each is its own
//! piece of work, so a slow one holds up no other. A pass only says what is wanted and reads the results.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Operator,
    memory::{Retries, Throttle},
    pass::Pass,
    queue::{ComponentKey, ParentKey, Work},
};
use crate::{
    charm::{Charm, Config, is_juju_name},
    cluster::{Pick, Subscriber, scaled},
    engine::{Engine, Options, Outcome, Owner, Problem, Report, Teardown},
    render::{Decoration, Inputs},
    yaml,
};

/// After a start, the status waits this long for every component's first result, so as not to flicker.
const FIRST_RESULT_GRACE: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(300);
const REMOVAL_WAIT: Duration = Duration::from_secs(10);

/// One item of the list that the template `components` gives.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Wish {
    name: String,
    namespace: String,
    enabled: bool,
    /// The first of these that exists is a charm, or else a plain folder of templates.
    folders: Vec<PathBuf>,
    config: Config,
    labels: BTreeMap<String, String>,
    keep_kinds: Vec<String>,
    create_only_kinds: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    /// There is no result yet for what is wanted.
    Unknown,
    Progressing,
    Ready,
    Failed,
    Removed,
}

type Kinds = BTreeSet<(String, String)>;

pub struct Tracked {
    wish: Wish,
    /// The parent's mark, which goes on the component's inventory and objects.
    mark: (String, String),
    state: State,
    message: String,
    /// When we first heard of it, until it has a result.
    unheard_since: Option<Instant>,
    subscriber: Subscriber,
    /// The groups and kinds of its objects.
    kinds: Kinds,
    retries: Retries,
    throttle: Throttle,
}

fn being_removed(name: &str) -> Problem {
    Problem::pending(format!("the component {name} is being removed"))
}

impl Pass<'_> {
    pub async fn steer_components(&self) -> Result<(), Problem> {
        let Some(template) = &self.spec.components else {
            return Ok(());
        };
        let listed = self.renderer.document(&self.scope, template)?;
        // A template that lists nothing gives an empty map.
        let listed = if listed == json!({}) || listed.is_null() {
            json!([])
        } else {
            listed
        };
        let wishes = yaml::from_value::<Vec<Wish>>(listed).and_then(|wishes| {
            let mut names = BTreeSet::new();
            for Wish {
                name, namespace, ..
            } in &wishes
            {
                ensure!(
                    is_juju_name(name) && !namespace.is_empty(),
                    "each component needs a valid `name` and a `namespace`"
                );
                ensure!(names.insert(name), "two components are named `{name}`");
            }
            Ok(wishes)
        });
        self.wish_for(wishes.with_context(|| format!("templates/{template}"))?)
            .await
            .map(drop)
    }

    /// Leaves the components as they are. A parent that fails a check may have lost them to another.
    pub fn let_go_of_components(&self) {
        self.operator
            .recall(self.key, |memory| memory.components.clear());
    }

    /// Fails with what is left until every component is gone.
    pub async fn remove_components(&self) -> Result<(), Problem> {
        if self.spec.components.is_none() {
            return Ok(());
        }
        let installed = self.wish_for(Vec::new()).await?;
        let unfinished = self.operator.recall(self.key, |memory| {
            let left = memory
                .components
                .values()
                .filter(|tracked| tracked.state != State::Removed);
            let problems = left.map(
                |Tracked {
                     wish,
                     state,
                     message,
                     ..
                 }| match state {
                    State::Failed => Problem::blocked(format!(
                        "cannot remove the component {}: {message}",
                        wish.name
                    )),
                    _ => being_removed(&wish.name),
                },
            );
            Problem::worst(&problems.collect::<Vec<_>>())
        });
        unfinished
            .flatten()
            .or(installed.first().map(|(_, name)| being_removed(name)))
            .map_or(Ok(()), Err)
    }

    /// Whatever is installed or tracked and not among `wishes` is to go. Returns what is installed.
    async fn wish_for(&self, wishes: Vec<Wish>) -> Result<Vec<ComponentKey>, Problem> {
        let mark = (
            format!("kubecharm/component-of.{}", self.spec.name),
            self.engine.owner().mark.clone(),
        );
        let installed = self.engine.applications_labelled(&mark).await?;
        let installed: Vec<_> = installed
            .into_iter()
            .map(|owner| (owner.namespace, owner.app))
            .collect();
        let mut wishes: BTreeMap<_, _> = wishes
            .into_iter()
            .map(|wish| ((wish.namespace.clone(), wish.name.clone()), wish))
            .collect();
        let queue = &self.operator.queue;
        self.operator.recall(self.key, |memory| {
            memory
                .components
                .retain(|key, tracked| wishes.contains_key(key) || tracked.state != State::Removed);
            for key in installed.iter().chain(memory.components.keys()) {
                wishes.entry(key.clone()).or_insert_with(|| Wish {
                    namespace: key.0.clone(),
                    name: key.1.clone(),
                    ..Wish::default()
                });
            }
            for (key, wish) in wishes {
                let work = Work::Component(self.key.clone(), key.clone());
                let known = memory.components.get(&key);
                if known.is_some_and(|known| known.wish == wish) {
                    continue;
                }
                let is_absent = !wish.enabled
                    && !installed.contains(&key)
                    && known.is_none_or(|known| known.state == State::Removed);
                let tracked = Tracked {
                    wish,
                    mark: mark.clone(),
                    state: if is_absent {
                        State::Removed
                    } else {
                        State::Unknown
                    },
                    message: String::new(),
                    unheard_since: (!is_absent && known.is_none()).then(Instant::now),
                    subscriber: queue.subscriber(work.clone()),
                    kinds: Kinds::new(),
                    retries: Retries::default(),
                    throttle: Throttle::default(),
                };
                memory.components.insert(key, tracked);
                if !is_absent {
                    queue.add(work);
                    queue.add_after(Work::Pass(self.key.clone()), scaled(FIRST_RESULT_GRACE));
                }
            }
        });
        Ok(installed)
    }

    /// The value of `components` in templates, by name.
    pub fn component_states(&self) -> Value {
        let states = self.operator.recall(self.key, |memory| {
            let mut all: Vec<_> = memory.components.values().collect();
            // While a component moves to another namespace, the new one speaks for it.
            all.sort_by_key(|tracked| tracked.wish.enabled);
            let described = all.into_iter().map(
                |Tracked {
                     wish,
                     state,
                     message,
                     ..
                 }| {
                    (
                        wish.name.clone(),
                        json!({"enabled": wish.enabled, "state": state, "message": message}),
                    )
                },
            );
            described.collect()
        });
        states.unwrap_or(json!({}))
    }

    /// Whether a status that exists should stand for a moment, because we have only just started.
    pub fn awaits_components(&self) -> bool {
        let left = self.operator.recall(self.key, |memory| {
            let since = memory
                .components
                .values()
                .filter_map(|tracked| tracked.unheard_since)
                .min()?;
            scaled(FIRST_RESULT_GRACE).checked_sub(since.elapsed())
        });
        let left = left
            .flatten()
            .filter(|_| self.parent["status"]["conditions"].is_array());
        left.inspect(|left| {
            self.operator
                .queue
                .add_after(Work::Pass(self.key.clone()), *left)
        })
        .is_some()
    }
}

impl Operator<'_> {
    pub async fn converge_component(&self, parent: &ParentKey, key: &ComponentKey) {
        let job = self.recall(parent, |memory| {
            let tracked = memory
                .components
                .get(key)
                .filter(|tracked| tracked.state != State::Removed)?;
            if let Some(pause) = tracked.throttle.pause() {
                self.queue
                    .add_after(Work::Component(parent.clone(), key.clone()), pause);
                return None;
            }
            Some((
                tracked.wish.clone(),
                tracked.mark.clone(),
                tracked.subscriber.clone(),
                tracked.kinds.clone(),
            ))
        });
        let Some((wish, mark, subscriber, mut kinds)) = job.flatten() else {
            return;
        };
        let cluster = self.cluster.until(Some(Instant::now() + scaled(DEADLINE)));
        let engine = Engine::new(cluster, Owner::new(&wish.namespace, &wish.name))
            .labelling_inventory(mark.clone());
        let report = match (wish.enabled, engine.has_independent_namesake().await) {
            (_, Err(problem)) => problem.into(),
            (true, Ok(true)) => Problem::blocked(format!(
                "an application {} is installed already; remove it",
                engine.owner()
            ))
            .into(),
            (false, Ok(true)) => Report::default(),
            (true, Ok(false)) => {
                // First, so that no change during the run goes unheard.
                self.watch_objects(&kinds, &mark, &subscriber).await;
                self.install(&engine, &wish, &mark)
                    .await
                    .unwrap_or_else(|error| Problem::from(error).into())
            }
            (false, Ok(false)) => {
                let teardown = Teardown {
                    policy: Some(self.policy),
                    timeout: REMOVAL_WAIT,
                    may_proceed: &|| true,
                };
                engine.teardown(&teardown).await
            }
        };
        let installed = report.objects().filter(|_| wish.enabled);
        kinds.extend(installed.map(|object| (object.id.group.clone(), object.id.kind.clone())));

        let has_failed = report
            .objects()
            .any(|object| object.outcome == Outcome::Failed);
        let state = match &report.problem {
            Some(problem)
                if problem.needs_a_person() || (has_failed && !problem.is_the_servers()) =>
            {
                State::Failed
            }
            Some(_) => State::Progressing,
            None if wish.enabled => State::Ready,
            None => State::Removed,
        };
        let message = report
            .problem
            .as_ref()
            .map(|problem| problem.message.clone())
            .unwrap_or_default();
        let retry = self.controllers[parent.controller].spec.retry;
        let fixed = retry.filter(|_| state == State::Failed);
        self.recall(parent, |memory| {
            let Some(tracked) = memory
                .components
                .get_mut(key)
                .filter(|tracked| tracked.wish == wish)
            else {
                return;
            };
            if report.objects().any(|object| object.outcome.is_change()) {
                tracked.throttle.charge();
            }
            if let Some(pause) = tracked.retries.next(report.problem.is_some(), fixed) {
                // No watch tells of a pod that starts to fail, so the growing pause has `retry` as its cap.
                let pause = pause.min(retry.unwrap_or(pause));
                self.queue
                    .add_after(Work::Component(parent.clone(), key.clone()), scaled(pause));
            }
            // Kinds that are new to us are watched from the next run on.
            if std::mem::replace(&mut tracked.kinds, kinds) != tracked.kinds {
                self.queue.add(Work::Component(parent.clone(), key.clone()));
            }
            let says_nothing = report.problem.as_ref().is_some_and(Problem::is_the_servers)
                && tracked.state != State::Unknown;
            if !says_nothing && (tracked.state, &tracked.message) != (state, &message) {
                (tracked.state, tracked.message, tracked.unheard_since) = (state, message, None);
                self.queue.add(Work::Pass(parent.clone()));
            }
        });
    }

    async fn install(
        &self,
        engine: &Engine,
        wish: &Wish,
        mark: &(String, String),
    ) -> Result<Report> {
        let mut folders = wish
            .folders
            .iter()
            .map(|folder| self.renderer.charm.resolve(folder));
        let folder = folders.find(|folder| folder.is_dir()).ok_or_else(|| {
            let tried: Vec<_> = wish
                .folders
                .iter()
                .map(|folder| folder.display().to_string())
                .collect();
            anyhow!(
                "no folder supplies it; looked for {}",
                if tried.is_empty() {
                    "none".into()
                } else {
                    tried.join(", ")
                }
            )
        })?;
        let charm = Charm::load_or_wrap(&folder, &wish.name)?;
        let mut config = charm.options.defaults();
        for (name, value) in &wish.config {
            // A plain folder declares no options, and takes whatever it is given.
            let value = if charm.options.is_empty() {
                value.clone()
            } else {
                charm.options.typed(name, value.clone())?
            };
            config.insert(name.clone(), value);
        }
        config.insert("removal-policy".into(), self.policy.to_string().into());
        let labels = wish
            .labels
            .clone()
            .into_iter()
            .chain([mark.clone()])
            .collect();
        let decoration = Decoration {
            labels,
            keep_kinds: wish.keep_kinds.clone(),
            create_only_kinds: wish.create_only_kinds.clone(),
        };
        Ok(engine
            .reconcile(
                &charm,
                &Inputs {
                    decoration,
                    ..Inputs::new(&wish.name, &wish.namespace, config)
                },
                Options::default(),
            )
            .await)
    }

    /// Reading a component's objects through the cache is what makes their changes queue it again.
    async fn watch_objects(
        &self,
        kinds: &Kinds,
        (label, value): &(String, String),
        subscriber: &Subscriber,
    ) {
        let (cluster, selector) = (
            self.cluster.through(&self.cache, subscriber),
            format!("{label}={value}"),
        );
        let Ok(discovery) = cluster.discovery().await else {
            return;
        };
        for kind in kinds
            .iter()
            .filter_map(|(group, kind)| discovery.preferred(group, kind))
        {
            if let Err(error) = cluster.find(kind, None, Pick::Labelled(&selector)).await {
                tracing::warn!("cannot watch {}: {error}", kind.plural);
            }
        }
    }
}
