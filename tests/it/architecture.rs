//! The architecture page and the tables of modules, against the source.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

use crate::{harness::ROOT, imports};

fn page() -> String {
    fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap()
}

/// The modules in the table that opens `file` of `src/`.
fn listed_in(file: &str) -> Vec<String> {
    let source = fs::read_to_string(Path::new(ROOT).join("src").join(file)).unwrap();
    let rows = source
        .lines()
        .filter_map(|line| line.strip_prefix("//! | `"));
    rows.map(|row| row.split('`').next().unwrap().to_owned())
        .collect()
}

/// Fails unless `order` names all that is in `folder` of `src/`, and each uses only those before it.
fn assert_layered(folder: &str, order: &[String]) {
    let layer_of = |file: &Path| {
        let first = file.strip_prefix(folder).ok()?.iter().next()?.to_str()?;
        let name = first.trim_end_matches(".rs");
        let position = order.iter().position(|listed| listed == name);
        let is_root = ["lib", "main", "mod"].contains(&name);
        assert!(
            position.is_some() || is_root,
            "the table does not list {}",
            file.display()
        );
        position
    };
    let mut found = BTreeSet::new();
    for (file, used) in imports::GRAPH.clone() {
        let Some(layer) = layer_of(&file) else {
            continue;
        };
        found.insert(layer);
        for other in used {
            assert!(
                layer_of(&other) <= Some(layer),
                "{} uses {}, which comes after it",
                file.display(),
                other.display()
            );
        }
    }
    assert_eq!(
        found.len(),
        order.len(),
        "the table lists what is not there"
    );
}

#[test]
fn no_files_use_each_other_in_a_circle() {
    let graph = imports::GRAPH.clone();
    let mut circles = String::new();
    for circle in imports::circles(&graph) {
        for file in &circle {
            let used: Vec<_> = graph[*file]
                .iter()
                .filter(|other| circle.contains(other))
                .collect();
            circles += &format!("\n{} uses {used:?}", file.display());
        }
        circles += "\n";
    }
    assert!(circles.is_empty(), "{circles}");
}

#[test]
fn a_circle_through_a_re_export_is_noticed() {
    let mut graph = imports::GRAPH.clone();
    let [hook, report] = ["juju/stages.rs", "engine/report.rs"].map(PathBuf::from);
    // It names `engine::Report`.
    assert!(graph[&hook].contains(&report));
    graph.get_mut(&report).unwrap().insert(hook.clone());
    assert!(
        imports::circles(&graph)
            .iter()
            .any(|circle| circle.contains(&hook))
    );
}

#[test]
fn a_module_uses_only_those_listed_before_it() {
    assert_layered("", &listed_in("lib.rs"));
}

#[test]
fn a_stage_of_the_engine_uses_only_those_listed_before_it() {
    assert_layered("engine", &listed_in("engine/mod.rs"));
}

#[test]
#[should_panic(expected = "which comes after it")]
fn another_order_is_noticed() {
    let mut order = listed_in("engine/mod.rs");
    order.swap(0, 1);
    assert_layered("engine", &order);
}

#[test]
fn every_function_that_the_page_names_is_in_its_file() {
    let named = Regex::new(r"`(?:\w+::)?(\w+)` in `([\w/]+\.rs)`").unwrap();
    let page = page();
    assert!(named.find_iter(&page).count() > 10);
    for (_, [function, file]) in named.captures_iter(&page).map(|found| found.extract()) {
        let source = fs::read_to_string(Path::new(ROOT).join("src").join(file)).unwrap();
        let is_defined = ["(", "<"]
            .iter()
            .any(|next| source.contains(&format!("fn {function}{next}")));
        assert!(is_defined, "{file} has no {function}");
    }
}
