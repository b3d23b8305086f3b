//! From inputs, Jinja and YAML to objects. Nothing here uses the network.
//!
//! A [`Renderer`] binds a charm to a driver's [`Inputs`], which gives the first [`Scope`] of names.
//! Each step adds to it what its lookups found and what it computed, and renders its templates to
//! text (`steps`), and each of its containers to a [`Container`]. [`Renderer::parse`] turns that text into
//! [`Manifest`]s and applies the `overrides`. What is no object is in `output`. Without a cluster,
//! `offline` goes through the steps with stand-ins for their lookups, and has Helm render a `chart`.
//!
//! A value is never rendered twice, a text arrives whole or not at all (`wholeness`), and an error names its file and line. The values of each Secret
//! that passes through are learnt, so that later messages can hide them.

mod action_jobs;
mod chart;
mod command;
mod container;
mod dependence;
mod exposure;
mod facts;
mod file;
mod fragment;
mod inputs;
mod interface_use;
mod jinja;
mod labelling;
mod layer;
pub(super) mod manifest;
mod offline;
mod offline_facts;
pub(super) mod output;
mod overrides;
pub mod ports;
mod renderer;
mod requests;
mod rights;
mod scope;
mod search;
pub mod steps;
#[cfg(test)]
mod tests;
pub mod watchdog;
mod wholeness;

pub use chart::{ASSUMED_OF_A_CHART, values_in};
pub use command::Command;
pub use dependence::{
    may_read_relations, missing_computed, needs_steps, uses_what_ran, when_uses_computed,
};
pub use exposure::options_near_secrets;
pub use facts::{Facts, Image};
pub use file::{RenderedFile, is_of_the_chart, path_of};
pub use fragment::render_fragment;
pub use inputs::Inputs;
pub use interface_use::{InterfaceUse, arguments_for_reading};
pub use jinja::{
    analysis::{Analysis, Mention, Role},
    condition::holds,
    file_kind::FileKind,
    filters::without_nulls,
    quantity,
};
pub use layer::Layer;
pub use manifest::{
    CREATE_ONLY, KEEP, MAX_OBJECTS, Manifest, OMIT, RECREATE, flag, manifests_in, too_many_objects,
};
pub use offline_facts::OfflineFacts;
pub use output::{ChartValues, Container, Effect, Labelling, PushedFile};
pub use overrides::{Decoration, images_in, repository_of};
pub use renderer::Renderer;
pub use scope::{Refusal, Scope};
pub use search::Search;
pub use wholeness::INSIDE_OTHER_TEXT;
