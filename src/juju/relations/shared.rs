//! The Juju secrets that the application owns, and grants to the other side of a relation.

use serde_json::json;

use super::unless_gone;
use crate::{
    charm::Charm,
    interfaces::Bag,
    juju::{
        context::{Context, RelationChange},
        tools::{self, SecretOwner, ToolError},
    },
    redact,
};

/// Gives the secret under `key` of the relation `id` this `content`, and returns its URI.
pub fn share(context: &Context, id: &str, key: &str, content: &Bag) -> Result<String, ToolError> {
    redact::learn_values(&json!(content));
    // An earlier charm's secret serves as well as one of ours, and is granted already.
    let mut published = tools::relation_get(id, &context.app)?.remove(key);
    published.take_if(|text| !text.starts_with("secret:"));
    if let Some(uri) = published
        && let Some(current) = unless_gone(tools::secret_peek(&uri))?
    {
        if current != *content {
            tools::secret_set(&uri, content)?;
        }
        return Ok(uri);
    }
    let label = label(id, key);
    let uri = match unless_gone(tools::secret_id(&label))? {
        Some(known) => {
            // The long form is the one that another model can read.
            let uri = format!("secret://{}/{known}", context.model_uuid);
            tools::secret_set(&uri, content)?;
            uri
        }
        None => tools::secret_add(SecretOwner::Application, &label, content)?,
    };
    tools::secret_grant(&uri, id)?;
    Ok(uri)
}

/// Removes what was shared on a relation that has just ended.
pub fn unshare(context: &Context, charm: &Charm) -> Result<(), ToolError> {
    let Some(relation) = context
        .event
        .relation()
        .filter(|each| each.change == RelationChange::Broken)
    else {
        return Ok(());
    };
    let endpoint = charm.spec.relations.get(&relation.endpoint);
    let interface = endpoint.and_then(|endpoint| endpoint.interface.as_ref());
    for key in interface.iter().flat_map(|each| each.shares.keys()) {
        if let Some(id) = unless_gone(tools::secret_id(&label(&relation.id, key)))? {
            tools::secret_remove(&format!("secret:{id}"))?;
        }
    }
    Ok(())
}

fn label(id: &str, key: &str) -> String {
    format!("kubecharm.{}.{key}", id.replace(':', "."))
}
