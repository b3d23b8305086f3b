//! Every integration test, in one executable so that they share a control plane and link once.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod commands;
mod files;
mod harness;
mod hooks;
mod output;
mod sandbox;
