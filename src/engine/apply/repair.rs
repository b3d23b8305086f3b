//! Getting a valid body past what is left on the live object: defaults, aliases and a predecessor's fields.
//!
//! An apply can remove only our own fields. So the object is replaced, in one write, by what the apply
//! would make of it less what is in the way. Dry runs find out what that is. What a user or another controller
//! set is never removed: the apply blocks, and names it.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    merge::{Extra, Merged},
    refusal::{complaint, refusal_of},
};
use crate::{
    cluster::{
        self, Api, Class, Live, View,
        kinds::{CRON_JOB, SERVICE},
        version_of,
    },
    engine::model::{Owner, Ownership, Past, Problem, Result, Target, Whose, body, fields, marks},
    json,
};

/// What is never removed: identity, what others report, and users' data.
const UNTOUCHABLE: [&str; 4] = ["metadata", "status", "data", "binaryData"];

/// How many of the fields that are in the way a message lists.
const MOST_NAMED: usize = 8;

pub enum Remedy {
    Replace(Box<Replacement>),
    /// The server cannot compare the fields that were set through another version of the kind.
    Relabel(Value),
    /// No update can make this change. The text says which.
    Recreate(String),
}

pub struct Replacement {
    object: Value,
    /// What the server makes of it.
    pub result: Live,
    removed: Vec<Extra>,
}

pub struct Repairer<'a> {
    pub api: &'a Api,
    pub target: &'a Target,
    pub body: &'a Value,
    pub ownership: &'a Ownership<'a>,
    /// The other applications that share the object.
    pub others: &'a [Owner],
    pub whose: &'a Whose,
    /// Whether strangers' fields may go too, as the user has asked for that.
    pub takes_over_all: bool,
}

impl Repairer<'_> {
    /// Finds a remedy for a field that we have stopped sending, but that an apply would leave in effect.
    pub async fn for_lingering_fields(&self, live: &Live) -> Result<Option<Remedy>> {
        if self.stays_headless(live).await? {
            return Ok(Some(Remedy::Recreate("spec.clusterIP is immutable".into())));
        }
        // It has a pod template, but its health does not need it to be read whole.
        let mut whole = None;
        if self.target.id.is(CRON_JOB) {
            whole = self.whole_api().get(&self.target.id.name).await?;
        }
        let live = whole.as_ref().unwrap_or(live);
        if live["spec"].is_null() || self.target.id.is_custom() || !self.others.is_empty() {
            return Ok(None);
        }
        let merged = Merged::new(live, self.body, &self.ownership.owner.manager);
        let dropped: HashSet<_> = (merged.dropped.iter())
            .map(|(pointer, value)| (parent_of(pointer), value))
            .collect();
        let is_alias = |extra: &&Extra| {
            let is_twin = |value: &Value| {
                value.is_string() && dropped.contains(&(parent_of(&extra.pointer), value))
            };
            extra.managers.is_empty()
                && self.may_remove(&merged, extra)
                && merged.object.pointer(&extra.pointer).is_some_and(is_twin)
        };
        let aliases: Vec<_> = merged.extras.iter().filter(is_alias).cloned().collect();
        if aliases.is_empty() {
            return Ok(None);
        }
        let returned = |result: &Live| {
            let result = result.to_json();
            let dropped = merged.dropped.iter();
            dropped
                .filter(|(pointer, value)| result.pointer(pointer) == Some(value))
                .count()
        };
        let Ok(plain) = self.try_without(&merged, Vec::new()).await? else {
            return Ok(None);
        };
        match self.try_without(&merged, aliases).await? {
            Ok(cured) if returned(&cured.result) < returned(&plain.result) => {
                Ok(Some(Remedy::Replace(cured)))
            }
            Err(refusal) if refusal.class == Class::Immutable => Ok(Some(immutable(&refusal))),
            _ => Ok(None),
        }
    }

    /// Finds a remedy for a refused apply, by dry runs. Fails with the refusal itself if our body is to blame.
    pub async fn for_refusal(&self, refusal: cluster::Error) -> Result<Remedy> {
        if refusal.class == Class::Immutable {
            return Ok(immutable(&refusal));
        }
        if refusal.class != Class::Invalid || !self.is_valid_alone(&refusal).await? {
            return Err(refusal_of(self.target, refusal));
        }
        let Some(live) = self.whole_api().get(&self.target.id.name).await? else {
            return Err(Problem::raced("it was deleted meanwhile"));
        };
        // A replacement would lose what could not be read.
        if json::may_be_cut(&live.to_json()) {
            return Err(refusal_of(self.target, refusal));
        }
        if refusal.causes.is_empty()
            && let Some(patch) = self.relabelling(&live)
        {
            return Ok(Remedy::Relabel(patch));
        }
        let merged = Merged::new(&live, self.body, &self.ownership.owner.manager);
        match self.find_way(&merged).await? {
            Ok(found) => Ok(Remedy::Replace(self.narrow(&merged, found).await?)),
            Err(refusal) => self.last_resort(&merged, refusal).await,
        }
    }

    /// Whether the server would create the body, were there no such object.
    async fn is_valid_alone(&self, refusal: &cluster::Error) -> Result<bool> {
        let is_taken = |error: &cluster::Error| error.message.contains("already allocated");
        // Only an apply refuses two list items with one key, and a creation meets our own ports.
        if refusal.message.contains("typed patch object") || is_taken(refusal) {
            return Ok(false);
        }
        let mut body = self.body.clone();
        body::drop_server_fields(&mut body);
        match self
            .api
            .try_creating(&body, &self.ownership.owner.manager)
            .await
        {
            Err(error) if error.class == Class::Unavailable => Err(error.into()),
            Err(error) if error.class == Class::Invalid => Ok(is_taken(&error)),
            _ => Ok(true),
        }
    }

    /// Removes ever more, starting with what lies nearest to the fields that the server names.
    async fn find_way(&self, merged: &Merged) -> Result<cluster::Result<Box<Replacement>>> {
        let mut remaining: Vec<_> = merged
            .extras
            .iter()
            .filter(|extra| self.may_remove(merged, extra))
            .cloned()
            .collect();
        let mut removed = Vec::new();
        loop {
            let refusal = match self.try_without(merged, removed.clone()).await? {
                Err(refusal) if refusal.class == Class::Invalid && !remaining.is_empty() => refusal,
                outcome => return Ok(outcome),
            };
            let nearest = remaining
                .iter()
                .map(|extra| nearness(extra, &refusal))
                .max();
            removed.extend(
                remaining.extract_if(.., |extra| Some(nearness(extra, &refusal)) == nearest),
            );
        }
    }

    /// Puts back whatever was not in the way after all.
    async fn narrow(
        &self,
        merged: &Merged,
        mut best: Box<Replacement>,
    ) -> Result<Box<Replacement>> {
        let mut suspects = best.removed.clone();
        while let Some(suspect) = suspects.pop() {
            let mut rest = best.removed.clone();
            rest.retain(|extra| extra.pointer != suspect.pointer);
            if let Ok(better) = self.try_without(merged, rest.clone()).await? {
                best = better;
                continue;
            }
            // One of its parts may be enough, or else all of them, which are then tried in their turn.
            let parts = suspect.parts(&merged.object);
            let all = Some(parts.as_slice()).filter(|parts| parts.len() > 1);
            for chosen in parts.chunks(1).chain(all) {
                let removed = rest.iter().chain(chosen).cloned().collect();
                if let Ok(better) = self.try_without(merged, removed).await? {
                    best = better;
                    suspects.extend_from_slice(chosen);
                    break;
                }
            }
        }
        Ok(best)
    }

    /// Chooses between blocking and recreating, when the body is refused even without all that we may remove.
    async fn last_resort(&self, merged: &Merged, refusal: cluster::Error) -> Result<Remedy> {
        match refusal.class {
            Class::Immutable => return Ok(immutable(&refusal)),
            Class::Invalid if !refusal.causes.is_empty() => {}
            _ => return Err(refusal_of(self.target, refusal)),
        }
        let is_obstacle = |extra: &&Extra| {
            let is_status = extra.pointer == "/status";
            !self.may_remove(merged, extra) && !extra.managers.is_empty() && !is_status
        };
        let mut obstacles: Vec<_> = merged.extras.iter().filter(is_obstacle).cloned().collect();
        if let Some(nearest) = obstacles
            .iter()
            .map(|extra| nearness(extra, &refusal))
            .max()
        {
            let suspects = obstacles
                .iter()
                .filter(|extra| nearness(extra, &refusal) == nearest);
            let named: Vec<_> = suspects.take(MOST_NAMED).map(Extra::describe).collect();
            let removable = merged
                .extras
                .iter()
                .filter(|extra| self.may_remove(merged, extra));
            obstacles.extend(removable.cloned());
            if self.try_without(merged, obstacles).await?.is_ok() {
                return Err(Problem::blocked(format!(
                    "what is in the way is not ours to remove: {}: {}; remove it, or list its manager in `previous-managers`",
                    named.join(", "),
                    complaint(&refusal)
                )));
            }
        }
        Ok(Remedy::Recreate(format!(
            "it cannot be changed in place ({})",
            complaint(&refusal)
        )))
    }

    /// A dry run. The inner result is the server's verdict on the object.
    async fn try_without(
        &self,
        merged: &Merged,
        removed: Vec<Extra>,
    ) -> Result<cluster::Result<Box<Replacement>>> {
        let object = merged.without(&removed);
        let name = &self.target.id.name;
        match self
            .whole_api()
            .try_replacing(name, &object, marks::REPAIR_MANAGER)
            .await
        {
            Ok(result) => Ok(Ok(Box::new(Replacement {
                object,
                result,
                removed,
            }))),
            Err(error) if matches!(error.class, Class::Unavailable | Class::Stale) => {
                Err(error.into())
            }
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    fn may_remove(&self, merged: &Merged, extra: &Extra) -> bool {
        let top = extra.pointer.split('/').nth(1).unwrap_or_default();
        let is_shared = self
            .others
            .iter()
            .any(|other| extra.managers.contains(&other.manager));
        let mut managers = extra.managers.iter();
        let is_a_strangers = managers
            .any(|manager| self.ownership.is_stranger_on(self.whose, manager))
            && !merged
                .object
                .pointer(&extra.pointer)
                .is_some_and(is_only_a_ca_bundle);
        !UNTOUCHABLE.contains(&top)
            && !is_shared
            && !self.target.id.is_volume()
            && (!is_a_strangers || self.takes_over_all || self.is_our_edited_port(merged, extra))
    }

    /// Whether it is a port of ours that someone gave another number. That is a conflict, and so is forced,
    /// although the server takes the port for a new one.
    fn is_our_edited_port(&self, merged: &Merged, extra: &Extra) -> bool {
        let Past {
            had_this_content,
            was_edited,
            ..
        } = self.target.past;
        let list = parent_of(&extra.pointer);
        let (Some(port), Some(Value::Array(ours))) = (
            merged.object.pointer(&extra.pointer),
            self.body.pointer(list),
        ) else {
            return false;
        };
        (had_this_content || was_edited)
            && list.ends_with("/ports")
            && ours.iter().any(|our| our["name"] == port["name"])
    }

    /// Whether a Service would stay headless: the server keeps an address that an update omits, even `None`.
    async fn stays_headless(&self, live: &Live) -> Result<bool> {
        let drops_address = self.target.id.is(SERVICE)
            && self.body["spec"]["clusterIP"].is_null()
            && self.body["spec"]["type"] != "ExternalName"
            && fields::holds(
                &live.metadata,
                &self.ownership.owner.manager,
                &["spec", "clusterIP"],
            );
        if !drops_address {
            return Ok(false);
        }
        let service = self.whole_api().get(&self.target.id.name).await?;
        Ok(service.is_some_and(|service| service["spec"]["clusterIP"] == "None"))
    }

    /// A patch that puts every manager's fields down to the template's version, if any are not.
    fn relabelling(&self, live: &Live) -> Option<Value> {
        let mut entries = live.metadata.managed_fields.clone();
        let version = &self.target.declared.version;
        if entries
            .iter()
            .all(|entry| version_of(&entry.api_version) == version)
        {
            return None;
        }
        for entry in &mut entries {
            self.body["apiVersion"]
                .as_str()?
                .clone_into(&mut entry.api_version);
        }
        Some(fields::replacement(&live.metadata, &entries))
    }

    fn whole_api(&self) -> Api {
        self.api.clone().view(View::Whole)
    }
}

impl Replacement {
    /// Replaces the live object as the repair manager, and warns of what that removed.
    pub async fn write(&self, api: &Api, target: &Target) -> Result<()> {
        api.replace(&target.id.name, &self.object, marks::REPAIR_MANAGER)
            .await?;
        if let Some(removals) = self.removals() {
            tracing::warn!("{}: {removals}", target.id);
        }
        Ok(())
    }

    /// A message that lists the removed fields and who set them, or `None` if there are none.
    pub fn removals(&self) -> Option<String> {
        let described: Vec<_> = self.removed.iter().map(Extra::describe).collect();
        (!described.is_empty())
            .then(|| format!("removing what is in the way: {}", described.join(", ")))
    }
}

/// Whether it is all that is left of a webhook that we dropped, whose authority we left to an injector.
fn is_only_a_ca_bundle(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| {
        !fields.is_empty()
            && fields
                .iter()
                .all(|(name, value)| name == "caBundle" || is_only_a_ca_bundle(value))
    })
}

fn immutable(refusal: &cluster::Error) -> Remedy {
    let fields: Vec<_> = refusal.causes.iter().map(|cause| &*cause.field).collect();
    Remedy::Recreate(format!("{} is immutable", fields.join(", ")))
}

fn parent_of(pointer: &str) -> &str {
    pointer.rsplit_once('/').unwrap_or_default().0
}

/// How many leading segments its path shares with a field that the refusal names.
fn nearness(extra: &Extra, refusal: &cluster::Error) -> usize {
    let path = extra.path();
    let shared = |field: &str| {
        let pairs = path.split(['.', '[']).zip(field.split(['.', '[']));
        pairs.take_while(|(ours, theirs)| ours == theirs).count()
    };
    refusal
        .causes
        .iter()
        .map(|cause| shared(&cause.field))
        .max()
        .unwrap_or(0)
}
