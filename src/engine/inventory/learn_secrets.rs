//! Learning what messages must hide when no template is at hand.

use serde_json::{Value, json};

use super::{
    Inventory, given,
    vault::{self, Vault},
};
use crate::{
    cluster::{View, kinds::SECRET},
    engine::{
        model::{Application, Result},
        observe::reads::{self, Freshness, Read, Unread},
    },
    redact,
};

/// Learns what the application's Secrets hold now, which no template need give: those that the inventory lists,
/// every value that was ever generated, and what was given in confidence.
pub async fn learn_secrets(app: &Application, inventory: &Inventory) -> Result<()> {
    let (listed, generated, given) = tokio::join!(
        learn_listed(app, inventory),
        learn_generated(app),
        given::learn_secrets(app, &inventory.given)
    );
    listed.and(generated).and(given)
}

async fn learn_generated(app: &Application) -> Result<()> {
    let vault = Vault::load(app, vault::GENERATED).await?;
    for key in vault.keys() {
        // A password has the bare name. Any other key holds JSON, in which certificates are public.
        if !key.contains('.') {
            vault
                .text(&key)
                .into_iter()
                .flatten()
                .for_each(|password| redact::learn(&password));
        } else if let Ok(Some(stored)) = vault.json::<Value>(&key) {
            stored.as_str().into_iter().for_each(redact::learn);
            redact::learn_by_name(&stored);
        }
    }
    Ok(())
}

async fn learn_listed(app: &Application, inventory: &Inventory) -> Result<()> {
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
