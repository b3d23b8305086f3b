//! One container of Juju's pod, through the Pebble that runs in it.
//!
//! [`ContainerSync::converge`] reads the live state through the `client`, pushes `files`, runs `commands` by
//! `exec`, sends the `plan`, and restarts or signals `services`. [`ContainerSync::await_health`] then judges their
//! `health`, and `preview` says what a run would change. New `authorities` may need a restart of Pebble itself.
//! Each of those parts works on one `visit`.
//!
//! An idle run writes nothing. Pebble does not say what a running service was started with, so that is
//! kept in a `memory`, which is written before each change: no kill can lose a restart, or run a command twice at
//! once. Pebble's own `replan` is never used, as it would start the image's services and those that were just disabled.

mod authorities;
mod client;
mod commands;
mod exec;
mod files;
mod health;
mod memory;
mod multipart;
mod plan;
mod preview;
mod services;
mod sync;
mod visit;

pub use commands::Aim;
pub use memory::digest_of_content;
pub use sync::ContainerSync;
