//! Writing a charm out with an executable beside it: as a `.charm` for Juju, or as an OCI image.
//!
//! The executable is checked first, so nothing is written that could not start. The same inputs
//! always give the same bytes, and a failure leaves an earlier archive as it was.

mod archive;
mod executable;
mod oci;

pub use archive::{PeerEndpoint, pack, pack_for_this_machine, unpack};
pub use executable::{THIS_ARCHITECTURE, architecture_on, glibc_of, why_not_on_every_base};
pub use oci::pack_image;
