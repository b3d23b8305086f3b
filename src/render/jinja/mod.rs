//! minijinja, set up to agree with Python's Jinja2.
//!
//! A template's source is parsed (`syntax`) and patched where the two would differ ([`rewrite`]), and
//! then runs in an [`environment`] that has Python's filters and methods and our own. [`convert`] turns
//! its values into JSON or text. [`analysis`] reads the same tree to say which names it needs.
//!
//! An operator's text never becomes syntax unless a filter says so ([`printing`], [`quoting`]), and every
//! evaluation is bounded in work and size. `rewrite` rests on a syntax tree that minijinja may change, so it takes on no more.

pub mod analysis;
mod clock;
pub mod compiler;
pub mod condition;
pub mod convert;
mod documents;
pub mod environment;
pub mod file_kind;
pub mod filters;
mod methods;
mod mutable;
pub mod printing;
mod python;
pub mod quantity;
pub mod quoting;
pub mod rewrite;
mod secrecy;
mod syntax;
