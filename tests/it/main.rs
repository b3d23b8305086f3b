//! Every integration test, in one executable so that they share a control plane and link once.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod access;
mod actions;
mod apply;
mod commands;
mod controller;
mod crashes;
mod faults;
mod fields;
mod files;
mod fixtures;
mod guards;
mod harness;
mod health;
mod histories;
mod hooks;
mod init;
mod inventory;
mod lint;
mod operator;
mod options;
mod output;
mod python_charm;
mod relations;
mod removal;
mod sandbox;
mod scenarios;
mod sharing;
mod shop;
mod sweep;
mod training_operator;
