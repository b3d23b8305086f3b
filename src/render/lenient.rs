//! Lets a template compare an undefined name or loop over it, as Jinja2 does.
//!
//! minijinja's strict modes refuse `missing == 'x'`, and its lenient ones print `missing ~ '-x'` as
//! `-x`. We take the strict mode, and soften just those operands before the source is compiled.

use std::{cell::RefCell, collections::HashMap};

use minijinja::machinery::{parse, parse_expr};
use serde::Serialize;
use serde_json::Value;

/// An `if` without `else` gives the one undefined value that strict mode accepts.
const SOFTENER: &str = "|default('' if false)";

pub fn template(source: String) -> String {
    if !source.contains("{%") && !source.contains("{{") {
        return source;
    }
    let ends = operand_ends(parse(&source, "", Default::default()).ok());
    soften(source, ends)
}

pub fn expression(source: &str) -> String {
    thread_local! {
        /// A controller evaluates the same few expressions, all from `charm.yaml`, in every pass.
        static SOFTENED: RefCell<HashMap<String, String>> = RefCell::default();
    }
    SOFTENED.with_borrow_mut(|softened| {
        let entry = softened.entry(source.to_owned());
        entry.or_insert_with(|| soften(source.to_owned(), operand_ends(parse_expr(source).ok()))).clone()
    })
}

fn soften(source: String, mut ends: Vec<usize>) -> String {
    if ends.is_empty() {
        return source;
    }
    ends.sort_unstable();
    ends.push(source.len());
    let starts = std::iter::once(&0).chain(&ends);
    starts.zip(&ends).filter_map(|(&start, &end)| source.get(start..end)).collect::<Vec<_>>().join(SOFTENER)
}

/// A syntax error gives no tree, and is reported when the unchanged source is compiled.
fn operand_ends(tree: Option<impl Serialize>) -> Vec<usize> {
    let mut ends = Vec::new();
    collect(&serde_json::to_value(tree).unwrap_or_default(), &mut ends);
    ends
}

/// Each node is `{"expr" or "stmt": TYPE, "inner": [FIELDS, SPAN]}`.
fn collect(node: &Value, ends: &mut Vec<usize>) {
    let fields = &node["inner"][0];
    let operands = match (node["expr"].as_str().or(node["stmt"].as_str()), fields["op"].as_str()) {
        (Some("BinOp"), Some("Eq" | "Ne" | "In")) => vec![&fields["left"], &fields["right"]],
        (Some("ForLoop"), _) => vec![&fields["iter"]],
        _ => Vec::new(),
    };
    let names =
        operands.into_iter().filter(|node| matches!(node["expr"].as_str(), Some("Var" | "GetAttr" | "GetItem")));
    ends.extend(names.filter_map(|name| name["inner"][1]["end_offset"].as_u64()).map(|end| end as usize));
    match node {
        Value::Array(children) => children.iter().for_each(|child| collect(child, ends)),
        Value::Object(children) => children.values().for_each(|child| collect(child, ends)),
        _ => {}
    }
}
