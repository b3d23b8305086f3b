//! The architecture page against the source.

use std::{fs, path::Path};

use regex::Regex;
use walkdir::WalkDir;

use crate::harness::ROOT;

fn page() -> String {
    fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap()
}

/// The first column of the table under `heading`, such as `charm` for `` `charm/` ``.
fn listed_under(heading: &str) -> Vec<String> {
    let page = page();
    let (_, section) = page.split_once(heading).unwrap();
    let rows = section
        .lines()
        .skip_while(|line| !line.starts_with("|---"))
        .skip(1);
    let mut names = Vec::new();
    for row in rows.take_while(|line| line.starts_with('|')) {
        let name = row.split('`').nth(1).unwrap();
        names.push(
            name.trim_end_matches('/')
                .trim_end_matches(".rs")
                .to_owned(),
        );
    }
    names
}

/// Fails unless `order` names all that is in `folder`, and each uses only those before it.
fn assert_layered(folder: &str, order: &[String]) {
    let folder = Path::new(ROOT).join(folder);
    let comment = Regex::new("//.*").unwrap();
    let mut found = Vec::new();
    for entry in fs::read_dir(&folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if ["lib", "main", "mod"].contains(&name.as_str()) {
            continue;
        }
        let Some(position) = order.iter().position(|listed| *listed == name) else {
            panic!("the architecture page does not list {}", path.display());
        };
        for file in WalkDir::new(&path).into_iter().map(Result::unwrap) {
            if file
                .path()
                .extension()
                .is_none_or(|extension| extension != "rs")
            {
                continue;
            }
            let source = fs::read_to_string(file.path()).unwrap();
            let paths = paths_in(&comment.replace_all(&source, ""));
            for later in &order[position + 1..] {
                let is_used = paths
                    .iter()
                    .any(|path| leads_to(path, file.path(), &folder.join(later)));
                assert!(
                    !is_used,
                    "{} uses {later}, which comes after it",
                    file.path().display()
                );
            }
        }
        found.push(name);
    }
    assert_eq!(found.len(), order.len(), "{order:?} against {found:?}");
}

/// Every path that starts with `crate` or `super`, with the braces of a `use` spelt out.
fn paths_in(source: &str) -> Vec<Vec<String>> {
    let token = Regex::new(r"\w+|::|\S").unwrap();
    let mut paths = Vec::new();
    let mut path: Vec<String> = Vec::new();
    let mut open_braces = Vec::new();
    let mut previous = "";
    for token in token.find_iter(source).map(|found| found.as_str()) {
        let is_word = token.starts_with(char::is_alphabetic);
        let goes_on = !path.is_empty() && (previous == "::" || !open_braces.is_empty());
        match token {
            "::" => {}
            "{" if goes_on => open_braces.push(path.len()),
            "crate" | "super" if !goes_on => path = vec![token.to_owned()],
            _ if is_word && goes_on => path.push(token.to_owned()),
            _ => {
                paths.push(path.clone());
                path.truncate(open_braces.last().copied().unwrap_or(0));
                if token == "}" {
                    open_braces.pop();
                }
            }
        }
        previous = token;
    }
    paths.retain(|path| !path.is_empty());
    paths
}

/// Whether `path`, as written in `file`, names something in the module at `module`.
fn leads_to(path: &[String], file: &Path, module: &Path) -> bool {
    let mut place = file.with_extension("");
    if place.ends_with("mod") {
        place.pop();
    }
    for part in path {
        match part.as_str() {
            "crate" => place = Path::new(ROOT).join("src"),
            "super" => drop(place.pop()),
            name => place.push(name),
        }
    }
    place.starts_with(module)
}

#[test]
fn a_module_uses_only_those_listed_before_it() {
    assert_layered("src", &listed_under("## Modules"));
}

#[test]
fn a_stage_of_the_engine_uses_only_those_listed_before_it() {
    assert_layered("src/engine", &listed_under("## The engine"));
}

#[test]
#[should_panic(expected = "which comes after it")]
fn another_order_is_noticed() {
    let mut order = listed_under("## The engine");
    order.swap(0, 1);
    assert_layered("src/engine", &order);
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
