//! Turns values into the text of relation data, and the other side's text into values.
//!
//! An endpoint under `use` has its format as data, in a [`crate::charm::Interface`]: `remote` reads the
//! other side by it, and `outgoing` renders ours, to which `draft` adds the charm's own keys.
//! `preview` does that without Juju. `bag` then encodes either as plain text, as JSON, or in
//! the `serialized` form. `alert_rules` and `dashboards` pack the folders that an interface's arguments name.
//!
//! Nothing here calls Juju. Equal inputs give equal bytes, so an idle hook publishes nothing. Remote data
//! is untrusted, and no error quotes it.

mod alert_rules;
mod bag;
mod dashboards;
mod draft;
mod outgoing;
mod preview;
mod python_json;
mod pyyaml;
mod remote;
mod serialized;
mod topology;

pub use bag::{Bag, Data, GENERATED, JUJUS_KEYS, decode, encode, plain_bag, versions};
pub use draft::{Draft, Drafter, Progress};
pub use outgoing::{bad_files, outgoing};
pub use preview::preview;
pub use remote::{Bags, Remote, add_examples};
