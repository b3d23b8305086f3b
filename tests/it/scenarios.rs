//! The scenario files that ship with the repository's charms.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::harness::{Charm, Model, ROOT, root_model_with};

fn entries(folder: &Path) -> Vec<PathBuf> {
    let paths: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!paths.is_empty(), "{} is empty", folder.display());
    paths
}

fn play_all(charm: &Path, model_with: impl Fn(&str) -> Model) {
    for file in entries(&charm.join("scenarios")) {
        println!("== {}", file.display());
        let text = fs::read_to_string(file).unwrap();
        // On the shared control plane, each model needs a name of its own.
        let head = text
            .lines()
            .take_while(|line| !line.starts_with(['-', ' ']) && *line != "steps:");
        let is_setting =
            |line: &&str| !line.is_empty() && !line.starts_with('#') && !line.starts_with("model:");
        model_with(&head.filter(is_setting).collect::<Vec<_>>().join(", ")).play(&text);
    }
}

#[test]
fn every_scenario_of_the_training_operator_passes() {
    play_all(Path::new(ROOT), root_model_with);
}

#[test]
fn every_scenario_of_every_example_passes() {
    for example in entries(&Path::new(ROOT).join("examples")) {
        play_all(&example, |settings| {
            Charm::copy_of(&example).model_with(settings)
        });
    }
}
