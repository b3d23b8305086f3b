//! The inventory's stored form: a format number, and gzipped JSON. Later releases must open it.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use super::Inventory;

pub const CURRENT: u32 = 1;
const MAX_JSON_BYTES: u64 = 32 << 20;

#[derive(Debug, PartialEq)]
pub enum Unreadable {
    /// A later release wrote it, in this format.
    Newer(u32),
    Damaged,
}

/// The inventory as gzipped JSON, in the format [`CURRENT`].
pub fn encode(inventory: &Inventory) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
    // Neither plain data nor writing to memory can fail.
    let _ = encoder.write_all(&serde_json::to_vec(inventory).unwrap_or_default());
    encoder.finish().unwrap_or_default()
}

/// Reads an inventory from the Secret's format number and content. JSON beyond 32 MiB counts as damage.
pub fn decode(format: &[u8], content: &[u8]) -> Result<Inventory, Unreadable> {
    match String::from_utf8_lossy(format).trim().parse() {
        Ok(CURRENT) => {}
        Ok(newer @ 2..) => return Err(Unreadable::Newer(newer)),
        _ => return Err(Unreadable::Damaged),
    }
    let mut json = Vec::new();
    GzDecoder::new(content)
        .take(MAX_JSON_BYTES)
        .read_to_end(&mut json)
        .map_err(|_| Unreadable::Damaged)?;
    // serde would also take a list for a struct, and `[]` for an empty inventory.
    if !json.starts_with(b"{") {
        return Err(Unreadable::Damaged);
    }
    serde_json::from_slice(&json).map_err(|_| Unreadable::Damaged)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::model::{Applied, Declared, Entry, Fingerprint, ObjectId, digest};

    fn inventory_of(objects: usize) -> Inventory {
        let object = |n: usize| {
            let noise = |salt: &str| digest([salt.as_bytes(), &n.to_le_bytes()]);
            let name = format!("settings-{n}");
            let id = ObjectId {
                group: "".into(),
                kind: "ConfigMap".into(),
                namespace: Some("shop".into()),
                name,
            };
            let uid = format!("{}-{}", noise("u"), &noise("id")[..12]);
            let seen = Fingerprint {
                uid,
                fields: Some(noise("fields")),
                ..Default::default()
            };
            let applied = Applied {
                digest: noise("body"),
                seen,
                ..Default::default()
            };
            (
                id,
                Entry {
                    declared: Declared::default(),
                    created: true,
                    applied: Some(applied),
                    rotated: None,
                },
            )
        };
        Inventory {
            objects: (0..objects).map(object).collect(),
            ..Default::default()
        }
    }

    #[test]
    fn the_largest_inventory_round_trips_within_480_kb() {
        let inventory = inventory_of(5_000);
        let stored = encode(&inventory);
        assert!(stored.len() < 480_000, "{}", stored.len());
        assert_eq!(decode(b"1", &stored), Ok(inventory));
    }

    #[test]
    fn a_newer_format_is_told_from_damage() {
        assert_eq!(decode(b"2", b"anything"), Err(Unreadable::Newer(2)));
        for format in ["", "0", "one"] {
            assert_eq!(
                decode(format.as_bytes(), &encode(&inventory_of(1))),
                Err(Unreadable::Damaged)
            );
        }
    }

    #[test]
    fn a_corrupted_inventory_is_never_misread() {
        let inventory = inventory_of(3);
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let mut stored = encode(&inventory);
            let at = rng.usize(..stored.len());
            if rng.bool() {
                stored[at] ^= rng.u8(1..);
            } else {
                stored.truncate(at);
            }
            // The checksum does not cover gzip's own header, where a flipped bit is harmless.
            assert!(decode(b"1", &stored).map_or_else(
                |error| error == Unreadable::Damaged,
                |read| read == inventory
            ));
        }
    }
}
