//! Kubernetes events on the parent, each sent once when it starts to hold.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::evaluator::Evaluator;
use crate::{
    charm::Event,
    cluster::{Live, kinds::EVENT},
    engine::{Engine, Problem},
    redact, text,
};

const LONGEST_MESSAGE: usize = 1024;
/// A tenant can make any number of events.
const MOST_REPEATED: usize = 10;

/// What one parent has been told.
#[derive(Default)]
pub struct Events {
    /// What held in the last pass, if there was one.
    held: Option<HashSet<Notice>>,
}

impl Events {
    /// Remembers `current`, and returns the notices that did not hold before. After a restart, a parent that
    /// needed no write has been told everything already.
    pub fn news_among(&mut self, current: HashSet<Notice>, has_written: bool) -> Vec<Notice> {
        let news = match &self.held {
            Some(earlier) => current.difference(earlier).cloned().collect(),
            None if has_written => current.iter().cloned().collect(),
            None => Vec::new(),
        };
        self.held = Some(current);
        news
    }
}

/// Adds to `notices` all that holds now. It goes on after an expression that fails, and returns the first.
pub fn collect(
    evaluator: &Evaluator,
    problem: Option<&Problem>,
    notices: &mut HashSet<Notice>,
) -> Result<(), Problem> {
    let mut outcome = Ok(());
    for event in &evaluator.spec.events {
        match Notice::declared(event, evaluator) {
            Ok(notice) => notices.extend(notice),
            Err(failure) => outcome = outcome.and(Err(failure)),
        }
    }
    // A bad parent always gets a warning, whether or not the charm thought of one.
    let has_warning = notices.iter().any(|notice| notice.is_warning);
    if let Some(problem) = problem
        && problem.needs_a_person()
        && !has_warning
    {
        let reason = match &evaluator.scope.refusal {
            Some(refusal) => &refusal.reason,
            None => "ReconcileFailed",
        };
        notices.insert(Notice {
            is_warning: true,
            reason: reason.to_owned(),
            message: problem.message.clone(),
        });
    }
    if let Some(expression) = &evaluator.spec.repeat_events {
        match evaluator.list(expression, "repeat-events") {
            Ok(events) => notices.extend(events.iter().take(MOST_REPEATED).map(Notice::repeating)),
            Err(failure) => outcome = outcome.and(Err(failure)),
        }
    }
    outcome
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Notice {
    is_warning: bool,
    reason: String,
    message: String,
}

impl Notice {
    /// `None` if the event does not hold.
    fn declared(event: &Event, evaluator: &Evaluator) -> Result<Option<Self>, Problem> {
        if !evaluator.holds(Some(&event.when), "events")? {
            return Ok(None);
        }
        Ok(Some(Self {
            is_warning: event.warning,
            reason: event.reason.clone(),
            message: evaluator.text(&event.message, "events")?,
        }))
    }

    fn repeating(event: &Value) -> Self {
        let text = |pointer| {
            event
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        Self {
            is_warning: text("/type") == "Warning",
            reason: text("/reason").to_owned(),
            message: format!(
                "{}/{}: {}",
                text("/involvedObject/kind"),
                text("/involvedObject/name"),
                text("/message")
            ),
        }
    }

    /// Says what keeps a deleted parent from going.
    pub fn of_hold_up(problem: &Problem) -> Self {
        Self {
            is_warning: problem.needs_a_person(),
            reason: "Finalizing".into(),
            message: problem.message.clone(),
        }
    }

    /// Creates the event on `parent`. Events are a courtesy, so a failure is only logged.
    pub async fn send(&self, parent: &Live, controller: &str, engine: &Engine) {
        let metadata = &parent.metadata;
        let now = format!("{:.0}", Timestamp::now());
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{}.{:016x}", metadata.uid, fastrand::u64(..))},
            "involvedObject": {
                "apiVersion": parent["apiVersion"],
                "kind": parent["kind"],
                "namespace": metadata.namespace,
                "name": metadata.name,
                "uid": metadata.uid,
            },
            "type": if self.is_warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": text::one_line(&redact::hide(&self.message), LONGEST_MESSAGE),
            "source": {"component": controller},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let namespace = metadata.namespace.as_deref().unwrap_or("default");
        let events = engine.cluster().api_of(EVENT, Some(namespace));
        if let Err(error) = events.create(&event, &engine.owner().manager).await {
            tracing::warn!(
                "cannot send the event {} for {}: {error}",
                self.reason,
                metadata.name
            );
        }
    }
}
