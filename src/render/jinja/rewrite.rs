//! Rewrites the Jinja2 that minijinja would refuse, before it is compiled. Every line keeps its number.
//!
//! minijinja's strict modes refuse `missing == 'x'`, and its lenient ones print `missing ~ '-x'` as
//! `-x`. We take the strict mode, and soften just the operands that may be undefined.

use std::ops::Range;

use minijinja::Error;
use serde_json::Value;

use super::{
    mutable,
    syntax::{self, kind, span},
};
use crate::json;

/// An `if` without `else` gives the one undefined value that strict mode accepts.
const SOFTENER: &str = "|default('' if false)";

/// A template's source as minijinja has to see it. Fails on a syntax error.
pub fn template(source: String, name: &str) -> Result<String, Error> {
    if !source.contains("{%") && !source.contains("{{") {
        return Ok(source);
    }
    let mut walk = Walk::new(&source);
    syntax::each_statement(&source, name, |statement| {
        walk.take_note_of(statement);
        walk.node(statement);
    })?;
    // What the later statements do changes how the earlier ones are rewritten.
    if walk.mutates || walk.has_own_namespace {
        walk.edits.clear();
        syntax::each_statement(&source, name, |statement| walk.node(statement))?;
    }
    Ok(walk.finish())
}

/// An expression's source as minijinja has to see it. Fails on a syntax error.
pub fn expression(source: &str) -> Result<String, Error> {
    let tree = syntax::of_expression(source)?;
    let mut walk = Walk::new(source);
    walk.take_note_of(&tree);
    walk.node(&tree);
    Ok(walk.finish())
}

/// Whether anything calls a method that changes a list or a map.
fn mutates(node: &Value) -> bool {
    let callee = &node["inner"][0]["expr"];
    let method = callee["inner"][0]["name"]
        .as_str()
        .filter(|_| kind(node) == "Call" && kind(callee) == "GetAttr");
    // The call of a `do` statement is no node of its own.
    kind(node) == "Do"
        || method.is_some_and(|name| mutable::METHODS.contains(&name))
        || json::parts(node).any(mutates)
}

/// Whether a macro is called `namespace`.
fn defines_namespace(node: &Value) -> bool {
    let fields = &node["inner"][0];
    match kind(node) {
        "Macro" if fields["name"] == "namespace" => true,
        "FromImport" => json::parts(&fields["names"])
            .flat_map(json::parts)
            .any(|name| name["inner"][0]["id"] == "namespace"),
        _ => json::parts(node).any(defines_namespace),
    }
}

struct Walk<'a> {
    source: &'a str,
    mutates: bool,
    has_own_namespace: bool,
    /// Ranges of the source, and what replaces each.
    edits: Vec<(Range<usize>, String)>,
}

impl<'a> Walk<'a> {
    fn new(source: &'a str) -> Self {
        Self {
            source,
            mutates: false,
            has_own_namespace: false,
            edits: Vec::new(),
        }
    }

    fn take_note_of(&mut self, tree: &Value) {
        self.mutates |= mutates(tree);
        self.has_own_namespace |= defines_namespace(tree);
    }

    /// The source with the edits made.
    fn finish(mut self) -> String {
        // The sort is stable, so edits at one place stay nested as the walk made them.
        self.edits.sort_by_key(|(range, _)| range.start);
        let mut rewritten = String::with_capacity(self.source.len());
        let mut done = 0;
        for (range, text) in self.edits {
            rewritten.extend([
                self.source.get(done..range.start).unwrap_or_default(),
                &text,
            ]);
            done = range.end;
        }
        rewritten + self.source.get(done..).unwrap_or_default()
    }

    fn node(&mut self, node: &Value) {
        let fields = &node["inner"][0];
        let is_percent = kind(node) == "BinOp" && fields["op"] == "Rem";
        // The names that an assignment unpacks into are a list too, but have no brackets.
        let is_literal = matches!(kind(node), "List" | "Map")
            && self.rest(span(node).start).starts_with(['[', '{']);
        let call = if is_percent {
            Some(" _percent(")
        } else {
            (is_literal && self.mutates).then_some(" _mutable(")
        };
        if let Some(opening) = call {
            self.insert(span(node).start, opening);
        }
        for child in json::parts(node) {
            self.node(child);
        }
        if call.is_some() {
            self.insert(span(node).end, ")");
        }

        match (
            kind(node),
            fields["op"].as_str().or(fields["name"].as_str()),
        ) {
            ("BinOp", Some("Rem")) => self.replace_after(&fields["left"], '%', ","),
            // Through a namespace, a loop can nest a value ever deeper.
            ("Set", _) if kind(&fields["target"]) == "GetAttr" => {
                let namespace = &fields["target"]["inner"][0]["expr"]["inner"][0]["id"];
                let namespace = namespace.as_str().unwrap_or("none");
                self.replace_after(&fields["target"], '=', "=_shallow((");
                self.insert(span(node).end, &format!("), {namespace})"));
            }
            ("BinOp", Some("Eq" | "Ne" | "In")) => {
                self.follow(&fields["left"], SOFTENER);
                self.follow(&fields["right"], SOFTENER);
            }
            // minijinja's results are views of these operands, which must not change with them.
            ("BinOp", Some("Add" | "Mul")) | ("Slice", _) if self.mutates => {
                ["left", "right", "expr"]
                    .into_iter()
                    .for_each(|operand| self.follow(&fields[operand], "._snapshot()"));
            }
            ("ForLoop", _) => self.follow(&fields["iter"], SOFTENER),
            ("Filter", Some("length" | "count")) => self.follow(&fields["expr"], "|default([])"),
            ("Filter", Some("list")) if self.mutates => self.insert(span(node).end, "|_mutable"),
            // The Kubernetes namespace shadows Jinja's function of that name.
            ("Call", _)
                if fields["expr"]["inner"][0]["id"] == "namespace" && !self.has_own_namespace =>
            {
                self.insert(span(&fields["expr"]).start, "_");
            }
            _ => {}
        }
    }

    /// Puts `text` after an operand that is a name, or a part of one.
    fn follow(&mut self, operand: &Value, text: &str) {
        if matches!(kind(operand), "Var" | "GetAttr" | "GetItem") {
            self.insert(span(operand).end, text);
        }
    }

    fn replace_after(&mut self, operand: &Value, operator: char, text: &str) {
        let end = span(operand).end;
        self.edits.extend(
            self.rest(end)
                .find(operator)
                .map(|at| (end + at..end + at + 1, text.to_owned())),
        );
    }

    fn insert(&mut self, at: usize, text: &str) {
        self.edits.push((at..at, text.to_owned()));
    }

    fn rest(&self, from: usize) -> &str {
        self.source.get(from..).unwrap_or_default()
    }
}
