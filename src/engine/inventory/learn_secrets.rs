//! Learning what messages must hide when no template is at hand.

use serde_json::json;

use super::Inventory;
use crate::{
    cluster::{View, kinds::SECRET},
    engine::{
        model::{Application, Result},
        observe::reads::{self, Freshness, Read, Unread},
    },
    redact,
};

/// Learns the values that the inventory's Secrets hold now, which no template need give.
pub async fn learn_secrets(app: &Application, inventory: &Inventory) -> Result<()> {
    let mut secrets = Vec::new();
    for id in inventory.objects.keys().filter(|id| id.is(SECRET)) {
        secrets.push(Read {
            id,
            version: "v1",
            view: View::Whole,
        });
    }
    for found in reads::read_all(app, &secrets, Freshness::Consistent).await? {
        match found {
            Ok(Some(secret)) => {
                redact::learn_secret(&json!({"kind": "Secret", "data": secret["data"]}))
            }
            Ok(None) | Err(Unread::NotServed) => {}
            Err(Unread::Failed(problem)) => return Err(problem),
        }
    }
    Ok(())
}
