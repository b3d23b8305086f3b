//! Sending a body, and getting past the refusals that need no change to the live object.

use std::{borrow::Cow, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

use crate::{
    cluster::{self, Api, ApplyOptions, ApplyReply, Class, View},
    engine::{
        guard::{sharing, sharing::Neighbours},
        model::{Owner, Problem, Result, Target, fields},
    },
    time::Backoff,
};

/// For how long after a CRD's change the server may still check instances against the old schema.
const SCHEMA_LAG: Duration = Duration::from_secs(5);

pub enum Answer {
    Applied(Box<ApplyReply>),
    Refused(cluster::Error),
    /// Another live application wants another value.
    Disagreed(Problem),
}

pub struct Sender<'a> {
    pub owner: &'a Owner,
    pub neighbours: &'a Neighbours<'a>,
    /// When this run changed the CRD of the target's kind, if it did.
    pub definition_changed_at: Option<Instant>,
    pub api: &'a Api,
    pub target: &'a Target,
    pub is_dry_run: bool,
}

impl Sender<'_> {
    /// Applies `body`, forcing a conflict with anyone but a live application, even one that has just arrived.
    pub async fn send(&self, body: &mut Cow<'_, Value>) -> Result<Answer> {
        let mut answer = self.apply(body, self.options()).await;
        if self.disagreement(&answer).await?.is_some() {
            // The values may differ only by defaults, which the other's have been given.
            let whole = self.api.clone().view(View::Whole);
            let trial = self.options().forced().dry_run();
            if let Ok(reply) = whole.apply(&self.target.id.name, body, trial).await {
                fields::fill_in_defaults(body.to_mut(), &reply.live, &self.owner.manager);
                answer = self.apply(body, self.options()).await;
            }
            if let Some(problem) = self.disagreement(&answer).await? {
                return Ok(Answer::Disagreed(problem));
            }
        }
        if let Err(conflict) = &answer
            && conflict.class == Class::FieldConflict
        {
            self.log_forcing(conflict);
            answer = self.apply(body, self.options().forced()).await;
        }
        for warning in answer.iter().flat_map(|reply| &reply.warnings) {
            tracing::warn!("{}: {warning}", self.target.id);
        }
        Ok(match answer {
            Ok(reply) => Answer::Applied(Box::new(reply)),
            Err(refusal) => Answer::Refused(refusal),
        })
    }

    fn options(&self) -> ApplyOptions<'_> {
        let options = ApplyOptions::by(&self.owner.manager);
        if self.is_dry_run {
            options.dry_run()
        } else {
            options
        }
    }

    async fn apply(
        &self,
        body: &mut Cow<'_, Value>,
        options: ApplyOptions<'_>,
    ) -> cluster::Result<ApplyReply> {
        let mut backoff = Backoff::from_millis(50, 500);
        loop {
            let refusal = match self.api.apply(&self.target.id.name, body, options).await {
                Err(refusal) if refusal.class == Class::Invalid => refusal,
                answer => return answer,
            };
            let refused: Vec<_> = refusal
                .causes
                .iter()
                .map(|cause| dotted(&cause.field))
                .collect();
            if drop_nulls(body.to_mut(), "", &refused) {
                continue;
            }
            let changed = self.definition_changed_at;
            if changed.is_none_or(|at| Instant::now() > at + SCHEMA_LAG) {
                return Err(refusal);
            }
            backoff.sleep().await;
        }
    }

    async fn disagreement(&self, answer: &cluster::Result<ApplyReply>) -> Result<Option<Problem>> {
        let Err(conflict) = answer else {
            return Ok(None);
        };
        let mut managers = conflict.causes.iter().map(cluster::manager_named_by);
        if conflict.class == Class::FieldConflict
            && managers.any(|manager| self.owner.is_other_manager(manager))
            && let Some(live) = self.api.get(&self.target.id.name).await?
        {
            let others = self.neighbours.of(&self.target.id, &live.metadata).await?;
            return Ok(sharing::disagreement(conflict, &others));
        }
        Ok(None)
    }

    fn log_forcing(&self, conflict: &cluster::Error) {
        if self.is_dry_run {
            return;
        }
        let mut taken = Vec::new();
        for cause in &conflict.causes {
            taken.push(format!(
                "{} from {}",
                cause.field,
                cluster::manager_named_by(cause)
            ));
        }
        tracing::warn!("{}: conflict; forcing {}", self.target.id, taken.join(", "));
    }
}

/// `.a.0.b` for `a[0].b`.
fn dotted(field: &str) -> String {
    format!(".{}", field.replace('[', ".").replace(']', ""))
}

/// Drops the nulls that are at these paths, as an empty loop leaves them. Returns whether there were
/// any. Other nulls stay, as a schema may give them a meaning.
fn drop_nulls(value: &mut Value, path: &str, refused: &[String]) -> bool {
    if !refused.iter().any(|field| field.starts_with(path)) {
        return false;
    }
    let mut has_dropped = false;
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            let path = format!("{path}.{name}");
            let is_refused = value.is_null() && refused.contains(&path);
            has_dropped |= is_refused || drop_nulls(value, &path, refused);
            !is_refused
        }),
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                has_dropped |= drop_nulls(item, &format!("{path}.{at}"), refused);
            }
        }
        _ => {}
    }
    has_dropped
}
