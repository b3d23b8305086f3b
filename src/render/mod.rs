//! From inputs, Jinja and YAML to objects. Nothing here uses the network.
//!
//! A [`Renderer`] binds a charm to a driver's [`Inputs`], which gives the first [`Scope`] of names.
//! Each step adds to it what its lookups found and what it computed, and renders its templates to
//! text (`steps`), and each of its containers to a [`Container`]. [`Renderer::parse`] turns that text into [`Manifest`]s and applies the `overrides`.
//!
//! A value is never rendered twice, and an error names its file and line. The values of each Secret
//! that passes through are learnt, so that later messages can hide them.

pub mod container;
mod dependence;
mod facts;
mod file;
mod fragment;
mod given;
pub mod helm;
mod inputs;
mod jinja;
mod labelling;
mod layer;
mod manifest;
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
mod usage;
pub mod watchdog;

pub use container::{Container, PushedFile};
pub use dependence::{may_read_relations, missing_computed, needs_steps, when_uses_computed};
pub use facts::{Facts, Image};
pub use file::RenderedFile;
pub use fragment::render_fragment;
pub use given::Given;
pub use inputs::Inputs;
pub use jinja::{
    analysis::{Analysis, Mention, Role},
    condition::holds,
    filters::without_nulls,
    quantity,
};
pub use labelling::Labelling;
pub use layer::Layer;
pub use manifest::{
    CREATE_ONLY, KEEP, MAX_OBJECTS, Manifest, OMIT, RECREATE, flag, manifests_in, too_many_objects,
};
pub use overrides::{Decoration, Identity, images_in, repository_of};
pub use renderer::Renderer;
pub use scope::{Refusal, Scope};
pub use search::Search;
pub use usage::Usage;
