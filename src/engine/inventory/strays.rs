//! Objects that a prune found absent, and that a run which overlapped it may yet create.
//!
//! That run has recorded them, so it takes them for safe. If it is then killed, or loses its race, only this
//! list still knows them.

use jiff::{SignedDuration, Timestamp};

use super::Inventory;
use crate::{
    cluster::View,
    engine::{
        model::{Application, Entry, ObjectId, Result},
        observe::reads::{self, Freshness, Read},
    },
};

/// No run creates an object this long after it recorded it, without reading the inventory again.
const LONGEST_RUN: SignedDuration = SignedDuration::from_hours(1);

/// Remembers an absent object that the inventory no longer lists.
pub fn note(inventory: &mut Inventory, id: &ObjectId, entry: &Entry) {
    let entry = Entry {
        applied: None,
        ..entry.clone()
    };
    inventory.strays.insert(id.clone(), entry);
    inventory.strays_noted = Some(Timestamp::now());
}

/// Lists again each stray that now exists with our mark. Without strays, it makes no request.
pub async fn recall(app: &Application, inventory: &mut Inventory) -> Result<()> {
    let Inventory {
        strays, objects, ..
    } = inventory;
    strays.retain(|id, _| !objects.contains_key(id));
    let mut wanted = Vec::new();
    for (id, entry) in &*strays {
        wanted.push(Read {
            id,
            version: &entry.declared.version,
            view: View::Metadata,
        });
    }
    let found = reads::read_all(app, &wanted, Freshness::Consistent).await?;
    for ((id, entry), found) in strays.iter().zip(found) {
        if matches!(found, Ok(Some(live)) if app.owner.has_marked(&live.metadata)) {
            objects.insert(id.clone(), entry.clone());
        }
    }
    strays.retain(|id, _| !objects.contains_key(id));
    // By the last change and not by the clock, so that forgetting them costs no idle run a write.
    let age = inventory.changed.zip(inventory.strays_noted);
    if strays.is_empty() || age.is_some_and(|(now, noted)| now.duration_since(noted) > LONGEST_RUN)
    {
        strays.clear();
        inventory.strays_noted = None;
    }
    Ok(())
}
