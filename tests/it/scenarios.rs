//! The scenario files that ship with the repository's charms.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    fixtures::JUJUS,
    harness::{Charm, Model, ROOT, root_model_with},
};

fn entries(folder: &Path) -> Vec<PathBuf> {
    let paths: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!paths.is_empty(), "{} is empty", folder.display());
    paths
}

fn play_all(charm: &Path, version: &str, model_with: impl Fn(&str) -> Model) {
    for file in entries(&charm.join("scenarios")) {
        println!("== {}", file.display());
        let text = fs::read_to_string(file).unwrap();
        // On the shared control plane, each model needs a name of its own.
        let head = text
            .lines()
            .take_while(|line| !line.starts_with(['-', ' ']) && *line != "steps:");
        let is_setting =
            |line: &&str| !line.is_empty() && !line.starts_with('#') && !line.starts_with("model:");
        let version = format!("juju-version: {version}");
        let settings: Vec<_> = head.filter(is_setting).chain([&*version]).collect();
        model_with(&settings.join(", ")).play(&text);
    }
}

fn play_examples(version: &str) {
    for example in entries(&Path::new(ROOT).join("examples")) {
        play_all(&example, version, |settings| {
            Charm::copy_of(&example).model_with(settings)
        });
    }
}

#[test]
fn every_scenario_of_the_training_operator_passes_under_both_jujus() {
    for version in JUJUS {
        play_all(Path::new(ROOT), version, root_model_with);
    }
}

#[test]
fn every_scenario_of_every_example_passes_under_both_jujus() {
    for version in JUJUS {
        play_examples(version);
    }
}
