//! Kubernetes events on the parent, each sent once when it starts to hold.

use std::collections::HashSet;

use anyhow::Context;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::pass::Pass;
use crate::{cluster::Resource, engine::Problem, text};

const LONGEST_MESSAGE: usize = 1024;
/// A tenant can make any number of events.
const MOST_REPEATED: usize = 10;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Notice {
    is_warning: bool,
    reason: String,
    message: String,
}

impl Pass<'_> {
    pub async fn send_events(&self, problem: Option<&Problem>) -> Result<(), Problem> {
        let declared = self.spec.events.iter().map(|event| {
            let notice = || {
                Ok(Notice {
                    is_warning: event.warning,
                    reason: event.reason.clone(),
                    message: self.text(&event.message, "events")?,
                })
            };
            self.holds(Some(&event.when), "events")?
                .then(notice)
                .transpose()
        });
        let declared: Vec<Result<_, Problem>> = declared.collect();
        let mut current: HashSet<_> = declared.iter().flatten().flatten().cloned().collect();
        // A bad parent always gets a warning, whether or not the charm thought of one.
        if let Some(problem) = problem.filter(|problem| {
            problem.needs_a_person() && current.iter().all(|notice| !notice.is_warning)
        }) {
            let reason = self
                .scope
                .refusal
                .as_ref()
                .map_or("ReconcileFailed", |refusal| &refusal.reason);
            current.insert(Notice {
                is_warning: true,
                reason: reason.to_owned(),
                message: problem.message.clone(),
            });
        }
        let repeated = self.repeated_events();
        current.extend(repeated.iter().flatten().cloned());
        if !self.awaits_components() {
            self.send_new(current).await;
        }
        declared
            .into_iter()
            .try_for_each(|outcome| outcome.map(drop))
            .and(repeated.map(drop))
    }

    fn repeated_events(&self) -> Result<Vec<Notice>, Problem> {
        let Some(expression) = &self.spec.repeat_events else {
            return Ok(Vec::new());
        };
        let events = self.value(expression, "repeat-events")?;
        let events = events
            .as_array()
            .with_context(|| format!("{} must give a list", self.place("repeat-events")))?;
        let notice = |event: &Value| {
            let text = |pointer| {
                event
                    .pointer(pointer)
                    .and_then(Value::as_str)
                    .unwrap_or_default()
            };
            Notice {
                is_warning: text("/type") == "Warning",
                reason: text("/reason").to_owned(),
                message: format!(
                    "{}/{}: {}",
                    text("/involvedObject/kind"),
                    text("/involvedObject/name"),
                    text("/message")
                ),
            }
        };
        Ok(events.iter().take(MOST_REPEATED).map(notice).collect())
    }

    /// Says what keeps a deleted parent from going.
    pub async fn send_hold_up(&self, problem: &Problem) {
        let notice = Notice {
            is_warning: problem.needs_a_person(),
            reason: "Finalizing".into(),
            message: problem.message.clone(),
        };
        self.send_new(HashSet::from([notice])).await;
    }

    async fn send_new(&self, current: HashSet<Notice>) {
        let earlier = self
            .operator
            .recall(self.key, |memory| memory.notices.replace(current.clone()))
            .flatten();
        // After a restart, a parent that needs no write has been told everything already.
        let earlier = earlier.unwrap_or_else(|| {
            if self.has_written {
                HashSet::new()
            } else {
                current.clone()
            }
        });
        for notice in current.difference(&earlier) {
            self.send(notice).await;
        }
    }

    /// Events are a courtesy, so a failure is only logged.
    async fn send(
        &self,
        Notice {
            is_warning,
            reason,
            message,
        }: &Notice,
    ) {
        let (parent, now) = (&self.parent.metadata, format!("{:.0}", Timestamp::now()));
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{}.{:016x}", parent.uid, fastrand::u64(..))},
            "involvedObject": {
                "apiVersion": self.parent["apiVersion"],
                "kind": self.parent["kind"],
                "namespace": parent.namespace,
                "name": parent.name,
                "uid": parent.uid,
            },
            "type": if *is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": text::one_line(&self.renderer.redactor.redact(message), LONGEST_MESSAGE),
            "source": {"component": self.spec.name},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let events = self.engine.cluster().api(
            &Resource::well_known("", "Event", true),
            Some(parent.namespace.as_deref().unwrap_or("default")),
        );
        if let Err(error) = events
            .create(&event, &self.engine.owner().manager, false)
            .await
        {
            tracing::warn!(
                "cannot send the event {reason} for {}: {error}",
                parent.name
            );
        }
    }
}
