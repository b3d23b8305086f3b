//! An inventory that came along when its namespace was copied, as a restore under a new name does.
//!
//! It lists the original's objects. The copy is another application, and must never touch those.

use jiff::Timestamp;

use super::Inventory;
use crate::{
    cluster::{Metadata, View},
    engine::{
        model::{Application, Applied, Entry, Fingerprint, ObjectId, Owner, Result},
        observe::reads::{self, Freshness, Read, Unread},
    },
};

/// The application that wrote the inventory's Secret, if that is not `owner`.
pub fn original_of(owner: &Owner, secret: &Metadata) -> Option<Owner> {
    let (label, namespace) = owner.other_marks(secret).next()?;
    Some(Owner {
        label: label.clone(),
        ..Owner::new(namespace, &owner.app)
    })
}

/// The inventory of the copies that came with it. What lies outside the namespace stays the original's.
pub async fn take_in(
    app: &Application,
    mut inventory: Inventory,
    original: &Owner,
) -> Result<Inventory> {
    tracing::warn!("the inventory is a copy of that of {original}, whose objects are left alone");
    let mut copies = Vec::new();
    for (id, entry) in std::mem::take(&mut inventory.objects) {
        if id.namespace.as_ref() == Some(&original.namespace)
            && original.namespace != app.owner.namespace
        {
            let namespace = Some(app.owner.namespace.clone());
            copies.push((ObjectId { namespace, ..id }, entry));
        }
    }
    let mut wanted = Vec::new();
    for (id, entry) in &copies {
        wanted.push(Read {
            id,
            version: &entry.declared.version,
            view: View::Metadata,
        });
    }
    let found = reads::read_all(app, &wanted, Freshness::Consistent).await?;
    for ((id, entry), found) in copies.into_iter().zip(found) {
        let uid = match found {
            Ok(Some(live)) if original.has_marked(&live.metadata) => live.metadata.uid,
            Err(Unread::Failed(problem)) => return Err(problem),
            _ => continue,
        };
        // It lacks our mark until it is applied, so only its UID makes it ours.
        let seen = Fingerprint {
            uid,
            ..Fingerprint::default()
        };
        let applied = Some(Applied {
            seen,
            ..Applied::default()
        });
        inventory.objects.insert(id, Entry { applied, ..entry });
    }
    inventory.sources.clear();
    inventory.strangers.clear();
    inventory.strays.clear();
    inventory.changed = Some(Timestamp::now());
    Ok(inventory)
}
