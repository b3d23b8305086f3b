//! Every integration test, in one executable so that they share a control plane and link once.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod commands;
mod crashes;
mod faults;
mod files;
mod harness;
mod harness;
mod histories;
mod hooks;
mod inventory;
mod output;
mod python_charm;
mod sandbox;
mod sharing;
mod shop;
