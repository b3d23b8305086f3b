//! Which files of `src/` use which, as far as their paths say.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use walkdir::WalkDir;

use crate::harness::ROOT;

/// For each file, those that define what it names. Paths are relative to `src/`.
pub type Graph = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

struct Module {
    /// The paths in its code, but for its tests and its `pub use`s.
    used: Vec<Vec<String>>,
    /// The paths of its `use`s, by the name that each brings in.
    imported: BTreeMap<String, Vec<String>>,
}

pub static GRAPH: LazyLock<Graph> = LazyLock::new(read_graph);

static COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^ *//.*").unwrap());
static USE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^(pub(\(.*?\))? )?use ([^;]*);").unwrap());
static PASSED_ON: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^pub(\(.*?\))? use [^;]*;|pub\(in [^)]*\)").unwrap());
static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[A-Za-z0-9_]+|::|[!-~]").unwrap());

fn read_graph() -> Graph {
    let root = Path::new(ROOT).join("src");
    let mut modules = BTreeMap::new();
    for file in WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let path = file.path().strip_prefix(&root).unwrap();
        if path.extension().is_some_and(|extension| extension == "rs")
            && !path.ends_with("tests.rs")
        {
            modules.insert(
                path.to_owned(),
                Module::parse(&fs::read_to_string(file.path()).unwrap()),
            );
        }
    }
    let mut graph = Graph::new();
    for (file, module) in &modules {
        let defining = module
            .used
            .iter()
            .filter_map(|path| resolve(path, file, &modules));
        graph.insert(
            file.clone(),
            defining.filter(|other| other != file).collect(),
        );
    }
    graph
}

/// Each group of files that use one another, directly or not.
pub fn circles(graph: &Graph) -> BTreeSet<BTreeSet<&PathBuf>> {
    let reach = |start| {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(file) = pending.pop() {
            pending.extend(graph[file].iter().filter(|next| reached.insert(*next)));
        }
        reached
    };
    let reached: BTreeMap<_, _> = graph.keys().map(|file| (file, reach(file))).collect();
    let circle_of = |file| {
        reached[file]
            .iter()
            .copied()
            .filter(|other| reached[other].contains(file))
            .collect()
    };
    graph
        .keys()
        .map(circle_of)
        .filter(|circle: &BTreeSet<_>| !circle.is_empty())
        .collect()
}

impl Module {
    fn parse(source: &str) -> Self {
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = COMMENT.replace_all(code, "");
        let mut imported = BTreeMap::new();
        for found in USE.captures_iter(&code) {
            for (path, alias) in paths_in(&found[3]) {
                imported.insert(alias.unwrap_or(path.last().unwrap().clone()), path);
            }
        }
        let own = PASSED_ON.replace_all(&code, "");
        let mut used: Vec<_> = paths_in(&own).into_iter().map(|(path, _)| path).collect();
        // What it passes on, it may use as well.
        let words: BTreeSet<_> = own
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .collect();
        let is_type = |name: &str| name.starts_with(char::is_uppercase);
        used.extend(
            imported
                .iter()
                .filter(|(name, _)| is_type(name) && words.contains(name.as_str()))
                .map(|(_, path)| path.clone()),
        );
        Self { used, imported }
    }
}

/// Every path of two parts or more, with the braces of a `use` spelt out. Each comes with its `as`.
fn paths_in(source: &str) -> Vec<(Vec<String>, Option<String>)> {
    let mut tokens = TOKEN
        .find_iter(source)
        .map(|found| found.as_str())
        .chain([";"]);
    let mut paths = Vec::new();
    let mut path: Vec<String> = Vec::new();
    let mut open_braces = Vec::new();
    let (mut previous, mut alias) = ("", None);
    while let Some(token) = tokens.next() {
        let is_word = token.starts_with(char::is_alphabetic);
        let goes_on = previous == "::" || (!open_braces.is_empty() && "{,".contains(previous));
        match token {
            "::" => {}
            "{" if goes_on => open_braces.push(path.len()),
            "as" if !goes_on => alias = tokens.next().map(str::to_owned),
            "self" if goes_on => {}
            _ if is_word && goes_on => path.push(token.to_owned()),
            _ => {
                if path.len() > 1 && !",}".contains(previous) {
                    paths.push((path.clone(), alias.take()));
                }
                if token == "}" {
                    open_braces.pop();
                }
                path.truncate(open_braces.last().copied().unwrap_or(0));
                path.extend(is_word.then(|| token.to_owned()));
            }
        }
        previous = token;
    }
    paths
}

/// The file that defines what `path`, as written in `file`, names. `None` if that is in another crate.
fn resolve(path: &[String], file: &Path, modules: &BTreeMap<PathBuf, Module>) -> Option<PathBuf> {
    let file_of = |module: &Path| {
        let candidates = [
            module.with_extension("rs"),
            module.join("mod.rs"),
            module.join("lib.rs"),
        ];
        candidates
            .into_iter()
            .find(|file| modules.contains_key(file))
    };
    let mut module = file.with_extension("");
    if module.ends_with("mod") || module.ends_with("lib") {
        module.pop();
    }
    for (position, part) in path.iter().enumerate() {
        match part.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            name if file_of(&module.join(name)).is_some() => module.push(name),
            _ if position == 0 => return None,
            name => {
                let file = file_of(&module)?;
                let passed_on = modules[&file].imported.get(name);
                return passed_on
                    .and_then(|path| resolve(path, &file, modules))
                    .or(Some(file));
            }
        }
    }
    file_of(&module)
}
