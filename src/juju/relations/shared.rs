//! The Juju secrets that the application owns, and grants to the other side of a relation.
//!
//! `secret-grant` succeeds whatever it is asked. Juju judges the grant when the hook has ended, and
//! a refusal then puts the unit in error. So a grant is made only if it can be expected to pass.

use std::sync::{Mutex, PoisonError};

use serde_json::json;

use super::Relations;
use crate::{
    charm::Charm,
    engine::{JujuRelease, Problem},
    interfaces::{Bag, plain_bag},
    juju::{
        context::{Context, Event},
        tools::{self, SecretOwner, ToolError, unless_gone},
    },
    redact,
};

/// The ids of the relations on which a secret was granted.
#[derive(Default)]
pub struct Grants {
    of_last_hook: Vec<String>,
    of_this_hook: Mutex<Vec<String>>,
}

impl Grants {
    /// Starts this hook's record, given the relations on which the last hook granted a secret.
    pub fn after(of_last_hook: Vec<String>) -> Self {
        Self {
            of_last_hook,
            ..Self::default()
        }
    }

    /// The relations on which this hook granted a secret, which the next hook has to be told.
    pub fn made(&self) -> Vec<String> {
        let made = self.of_this_hook.lock();
        made.unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn note(&self, id: &str) {
        let made = self.of_this_hook.lock();
        made.unwrap_or_else(PoisonError::into_inner).push(id.into());
    }
}

/// One relation on which secrets are shared.
pub struct Sharing<'a> {
    pub context: &'a Context,
    pub charm: &'a Charm,
    pub grants: &'a Grants,
    pub endpoint: &'a str,
    pub id: &'a str,
}

impl Sharing<'_> {
    /// Gives the secret under `key` this `content`, and returns its URI. `None` if the relation is ending.
    pub fn share(&self, key: &str, content: &Bag) -> Result<Option<String>, Problem> {
        redact::learn_values(&json!(content));
        let Some(mut bag) = unless_gone(tools::relation_get(self.id, &self.context.app))? else {
            return Ok(None);
        };
        // An earlier charm's secret serves as well as one of ours, and is granted already.
        if let Some(uri) = bag.remove(key).filter(|text| text.starts_with("secret:"))
            && tools::secret_with_uri(&uri)?.is_some()
        {
            if plain_bag(&tools::secret_get(&uri)?) != *content {
                tools::secret_set(&uri, content)?;
            }
            return Ok(Some(uri));
        }

        // Peers can read the application's secrets, and Juju 4 refuses to grant them one.
        let needs_grant = !self.charm.spec.is_peer(self.endpoint);
        if needs_grant && !self.can_be_granted()? {
            return Ok(None);
        }
        let label = format!("{}{key}", label_prefix(self.id));
        let uri = match tools::secret_with_label(&label)? {
            Some(known) => {
                // The long form is the one that another model can read.
                let uri = format!("secret://{}/{}", self.context.model_uuid, known.id);
                tools::secret_set(&uri, content)?;
                uri
            }
            None => tools::secret_add(SecretOwner::Application, &label, content)?,
        };
        if needs_grant {
            tools::secret_grant(&uri, self.id)?;
            self.grants.note(self.id);
        }
        Ok(Some(uri))
    }

    /// Whether to grant: false if the relation may be ending. Fails if Juju would refuse for another reason.
    fn can_be_granted(&self) -> Result<bool, Problem> {
        let Self {
            context,
            endpoint,
            id,
            ..
        } = *self;
        let is_of_this_relation = context.event.relation().is_some_and(|event| event.id == id);
        if is_of_this_relation && context.event.ends_a_relation() {
            return Ok(false);
        }
        // Nothing tells a hook that a relation is dying. But the last hook granted a secret that is not
        // published, so Juju refused that hook, and this is its retry. It must not fail again.
        if self.grants.of_last_hook.iter().any(|each| each == id) {
            return Err(Problem::pending(format!(
                "Juju refused to share a secret on the relation `{endpoint}`; see `juju debug-log`"
            )));
        }
        if context.release != JujuRelease::Three {
            return Ok(true);
        }
        let Some(remote) = unless_gone(tools::relation_app(id))? else {
            return Ok(false);
        };
        if tools::goal_state()?.is_consumed_offer(endpoint, &remote) {
            return Err(Problem::blocked(format!(
                "Juju 3 cannot share a secret with the offer {remote}; remove that relation, run `juju offer {}:{endpoint}`, and integrate from the other model",
                context.app
            )));
        }
        Ok(true)
    }
}

/// Removes what was shared on relations that have ended, whether or not their last hook could.
pub fn unshare(context: &Context, charm: &Charm, relations: &Relations) -> Result<(), ToolError> {
    let mut sharing = Vec::new();
    for (name, endpoint) in &charm.spec.relations {
        if endpoint
            .interface
            .iter()
            .any(|each| !each.shares.is_empty())
        {
            sharing.push(name);
        }
    }
    // These may come before a new unit is told of its relations.
    if sharing.is_empty() || matches!(context.event, Event::Install | Event::Pod) {
        return Ok(());
    }
    remove_secrets(|endpoint, id| {
        let is_related = relations
            .ids
            .get(endpoint)
            .is_some_and(|ids| ids.contains(id));
        sharing.iter().any(|name| *name == endpoint) && !is_related
    })
}

/// Removes each shared secret for whose endpoint and relation `is_over` holds.
pub fn remove_secrets(is_over: impl Fn(&str, &String) -> bool) -> Result<(), ToolError> {
    let ids = tools::secret_ids()?;
    for secret in tools::each(&ids, |id| tools::secret_with_uri(id)) {
        if let Some(secret) = secret?
            && let Some((endpoint, id)) = relation_in(&secret.label)
            && is_over(endpoint, &id)
        {
            tools::secret_remove(&format!("secret:{}", secret.id))?;
        }
    }
    Ok(())
}

/// A shared secret's label is `kubecharm.ENDPOINT.NUMBER.KEY`.
fn label_prefix(id: &str) -> String {
    format!("kubecharm.{}.", id.replace(':', "."))
}

/// The endpoint and the relation's id in the label of a shared secret.
fn relation_in(label: &str) -> Option<(&str, String)> {
    let mut parts = label.strip_prefix("kubecharm.")?.split('.');
    let endpoint = parts.next()?;
    let number: u64 = parts.next()?.parse().ok()?;
    Some((endpoint, format!("{endpoint}:{number}")))
}
