//! The Kubernetes API: connecting, discovery, deadlines, retries and error classes.
//!
//! A [`Cluster`] gives an [`Api`] for a kind, whose verbs go through `transport`. A failure comes back
//! as an [`Error`] with a [`Class`], which goes by the server's words and not by its code alone.
//!
//! Every request but [`Cluster::exec`] has a deadline and is safe to repeat. Every read is consistent, but for
//! [`Api::get_cached`] and for [`Cluster::find`] in a controller; no deletion may rest on those.

mod api;
mod cache;
mod clock;
mod concurrency;
mod connect;
mod discovery;
mod error;
mod exec;
mod handle;
pub mod kinds;
mod live;
mod login;
mod transport;
mod watch;

pub use api::{Api, ApplyOptions, ApplyReply, ORPHAN, Page, Query, View};
pub use cache::{Cache, Collection, Pick, Subscriber};
pub use clock::server_time;
pub use concurrency::{concurrently, concurrently_up_to};
pub use connect::{Access, pods_namespace};
pub use discovery::Discovery;
pub use error::{Class, Error, Result, manager_named_by};
pub use exec::Ended;
pub use handle::Cluster;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
pub use kinds::{GroupKind, Resource, group_of, version_of};
pub use live::{FieldsEntry, Live, Metadata};
pub use login::{Credentials, Login};
use transport::Request;
pub use watch::Change;
