//! The small charm in `tests/fixtures/shop`, and comparing a cluster with what it renders.

use std::{collections::BTreeMap, path::Path};

use kubecharm::sandbox::HookRun;
use serde_json::{Value, json};

use crate::harness::{Charm, Model, ROOT};

pub const INVENTORY: &str = "Secret/kubecharm.app";
pub const DEPLOY: &str = "[deploy: {trust: true}, expect: {status: active}]";

pub struct Shop {
    pub charm: Charm,
    pub model: Model,
    /// What any edition renders, and the inventory.
    everything: Vec<String>,
}

pub fn charm() -> Charm {
    Charm::copy_of(&Path::new(ROOT).join("tests/fixtures/shop"))
}

impl Shop {
    pub fn new(settings: &str) -> Self {
        let charm = charm();
        Self::in_model(charm.model_with(settings), charm)
    }

    pub fn in_model(model: Model, charm: Charm) -> Self {
        let mut shop = Self {
            charm,
            model,
            everything: vec![INVENTORY.into()],
        };
        for edition in ["edition=1", "edition=2"] {
            let objects = shop.render(&[edition]);
            shop.everything.extend(objects.into_keys());
        }
        shop
    }

    #[track_caller]
    pub fn play(&mut self, steps: &str) -> Vec<HookRun> {
        self.model.play(steps)
    }

    pub fn render(&self, options: &[&str]) -> BTreeMap<String, Value> {
        self.model.render(self.charm.path(), options)
    }

    /// The cluster holds what `options` render, and nothing else of the charm's.
    #[track_caller]
    pub fn assert_converged(&mut self, options: &[&str]) {
        self.assert_converged_keeping(options, &[]);
    }

    #[track_caller]
    pub fn assert_converged_keeping(&mut self, options: &[&str], kept: &[String]) {
        let mut objects = self.render(options);
        for name in kept.iter().cloned().chain([INVENTORY.into()]) {
            objects.entry(name).or_insert(json!({}));
        }
        let absent: Vec<_> = self
            .everything
            .iter()
            .filter(|name| !objects.contains_key(*name))
            .collect();
        let expected =
            json!({"app-status": "active", "objects": objects, "absent": absent, "within": "0s"});
        self.play(&json!([{"expect": expected}]).to_string());
    }

    #[track_caller]
    pub fn assert_no_orphans(&mut self) {
        // Widgets cannot outlive their CRD, and their kind may never have been served.
        let absent: Vec<_> = self
            .everything
            .iter()
            .filter(|name| !name.starts_with("Widget"))
            .collect();
        let steps = json!([{"expect": {"absent": absent, "within": "0s"}}]);
        self.play(&steps.to_string());
    }

    /// Creates a custom resource as a user would, and returns its name for scenarios.
    pub fn add_job(&self, kind: &str, name: &str) -> String {
        let group = format!("{}.example.com", self.model.name());
        self.model.apply(
            &json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": name}}),
            "user",
        );
        format!("{kind}.{group}/{name}")
    }
}
