//! Every integration test, in one executable so that they share a control plane and link once.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod access;
mod actions;
mod apply;
mod commands;
mod controller;
mod crashes;
mod data_science_cluster;
mod diff;
mod down;
mod faults;
mod fields;
mod files;
mod fixtures;
mod guards;
mod harness;
mod health;
mod histories;
mod hooks;
mod image;
mod init;
mod inventory;
mod lint;
mod lookups;
mod operator;
mod options;
mod output;
mod platform;
mod python_charm;
mod relations;
mod removal;
mod sandbox;
mod scenarios;
mod seldon_runtime;
mod sharing;
mod shell;
mod shop;
mod status;
mod sweep;
mod terminal;
mod training_operator;
mod tutorial;
mod up;
