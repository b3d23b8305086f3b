//! What a template needs, read from its syntax tree, so that branches that are not taken count too.

use std::collections::HashSet;

use serde_json::Value;

use super::syntax::{self, constant, kind, span};
use crate::{charm::Templates, json};

/// The names that Jinja defines inside loops, macros and blocks.
const IMPLICIT: [&str; 6] = ["loop", "caller", "varargs", "kwargs", "self", "super"];
/// Filters whose result is safe to print as a YAML value, or is meant to be YAML.
const ENCODERS: [&str; 11] = [
    "bcrypt",
    "tojson",
    "toyaml",
    "indent",
    "safe",
    "int",
    "float",
    "bool",
    "length",
    "b64encode",
    "sha256",
];

/// What a name stands for.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    #[default]
    Variable,
    Function,
    Filter,
    Test,
}

/// One mention of a name that the template does not define itself.
#[derive(Clone, Default)]
pub struct Mention {
    pub name: String,
    /// The `x` of `name.x` or `name['x']`.
    pub key: Option<String>,
    /// The `y` and `z` of `name.x.y.z`, also through `(name.x or {}).y`.
    pub further_keys: Vec<String>,
    pub role: Role,
    pub template: String,
    pub line: usize,
    /// Whether it may be undefined here, as in a condition or before `default`.
    pub is_tested: bool,
    /// Whether it only decides which branch of an `if` is taken.
    pub is_condition: bool,
    /// The byte offset of the `{{ }}` that prints it as it is, if one does.
    pub printed_at: Option<usize>,
    /// The name and key of each mention in the conditions around it.
    pub guards: Vec<(String, Option<String>)>,
    is_in_macro: bool,
}

pub struct SyntaxError {
    pub template: String,
    pub line: usize,
    pub message: String,
}

/// The needs of an expression, or of a template and those that it includes by name.
#[derive(Default)]
pub struct Analysis {
    pub mentions: Vec<Mention>,
    pub errors: Vec<SyntaxError>,
    /// The templates that were read.
    pub templates: HashSet<String>,
    /// Whether it includes one whose name is computed, and so may need anything.
    pub is_partial: bool,
}

impl Analysis {
    /// Analyses one of a charm's templates, and those that it includes. One that cannot be read counts as absent.
    pub fn of_template(templates: &Templates, name: &str) -> Self {
        Self::of_source(name, &|name| templates.read(name).ok().flatten())
    }

    /// The same for templates from elsewhere. `read` gives a template's source by its name.
    pub fn of_source(name: &str, read: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut walk = Walk::new(read);
        walk.template(name, &Mention::default());
        // A macro sees what is defined after it, too.
        walk.found
            .mentions
            .retain(|mention| !(mention.is_in_macro && walk.locals.contains(&mention.name)));
        walk.found
    }

    /// Analyses one expression. A syntax error ends up in `errors`.
    pub fn of_expression(source: &str) -> Self {
        let mut walk = Walk::new(&|_| None);
        walk.tree(syntax::of_expression(source), &Mention::default());
        walk.found
    }

    /// Whether it may make a `namespace()` or a `joiner()`, which change as templates use them.
    pub fn keeps_state(&self) -> bool {
        self.mentions.iter().any(|mention| {
            // Unless it is called, `namespace` is the one in Kubernetes.
            let makes_namespace = mention.name == "namespace" && mention.role == Role::Function;
            makes_namespace || mention.name == "joiner"
        })
    }
}

struct Walk<'a> {
    read: &'a dyn Fn(&str) -> Option<String>,
    found: Analysis,
    locals: Vec<String>,
    /// The offsets of the current template's line feeds. The tree's own line numbers end at 65,535.
    line_ends: Vec<usize>,
}

impl<'a> Walk<'a> {
    fn new(read: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self {
            read,
            found: Analysis::default(),
            locals: IMPLICIT.map(String::from).into(),
            line_ends: Vec::new(),
        }
    }

    fn template(&mut self, name: &str, around: &Mention) {
        let Some(source) = (self.read)(name).filter(|_| self.found.templates.insert(name.into()))
        else {
            return;
        };
        let outer = std::mem::replace(
            &mut self.line_ends,
            source.match_indices('\n').map(|(at, _)| at).collect(),
        );
        let around = Mention {
            template: name.into(),
            ..around.clone()
        };
        if let Err(error) =
            syntax::each_statement(&source, name, |statement| self.node(statement, &around))
        {
            self.tree(Err(error), &around);
        }
        self.line_ends = outer;
    }

    fn tree(&mut self, tree: Result<Value, minijinja::Error>, around: &Mention) {
        match tree {
            Ok(tree) => self.node(&tree, around),
            Err(error) => self.found.errors.push(SyntaxError {
                template: around.template.clone(),
                line: error.line().unwrap_or(1),
                message: format!("{}: {}", error.kind(), error.detail().unwrap_or_default()),
            }),
        }
    }

    /// Finds the names in one node of the syntax tree. `around` is how a mention here would look.
    fn node(&mut self, node: &Value, around: &Mention) {
        let fields = &node["inner"][0];
        match kind(node) {
            "Var" => self.variable(node, None, around),
            "GetAttr" | "GetItem" => self.access(node, around),
            "Call" => self.call(fields, around),
            "Filter" => self.filter_or_test(node, Role::Filter, around),
            "Test" => self.filter_or_test(node, Role::Test, around),
            "BinOp" => self.operator(fields, around),
            "IfExpr" => self.branches(&fields["test_expr"], fields, around),
            "IfCond" => self.branches(&fields["expr"], fields, around),
            "EmitExpr" => {
                let printed_at = Some(span(node).start);
                self.node(
                    fields,
                    &Mention {
                        printed_at,
                        ..around.clone()
                    },
                );
            }
            "ForLoop" => self.for_loop(fields, around),
            "Set" | "SetBlock" => {
                for part in ["expr", "filter", "body"] {
                    self.node(&fields[part], around);
                }
                self.define(&fields["target"]);
            }
            "WithBlock" => self.with_block(fields, around),
            "Macro" => self.macro_body(fields, around),
            "CallBlock" => {
                self.call(&fields["call"]["inner"][0], around);
                self.macro_body(&fields["macro_decl"]["inner"][0], around);
            }
            "Include" | "Extends" => self.other_template(&fields["name"], around),
            "Import" | "FromImport" => {
                self.other_template(&fields["expr"], around);
                self.define(&fields["name"]);
                self.define(&fields["names"]);
            }
            _ => json::parts(node).for_each(|child| self.node(child, around)),
        }
    }

    /// `a.b` or `a[b]`. A chain of literal keys is noted on the mention of its first name.
    fn access(&mut self, node: &Value, around: &Mention) {
        let fields = &node["inner"][0];
        if kind(&fields["expr"]) == "Var" {
            self.variable(&fields["expr"], key_of(node), around);
            return self.node(&fields["subscript_expr"], &around.unprinted());
        }
        let first = self.found.mentions.len();
        self.node(&fields["expr"], around);
        if let Some(mention) = self.found.mentions.get_mut(first)
            && mention.key.is_some()
            && root_of(node) == Some(&mention.name)
        {
            mention.further_keys.extend(key_of(node).map(String::from));
        }
        self.node(&fields["subscript_expr"], around);
    }

    fn call(&mut self, fields: &Value, around: &Mention) {
        let callee = &fields["expr"];
        match kind(callee) {
            "Var" => {
                let role = Role::Function;
                self.variable(
                    callee,
                    None,
                    &Mention {
                        role,
                        ..around.unprinted()
                    },
                );
            }
            // A method's name is no key of what it is called on.
            "GetAttr" => self.node(&callee["inner"][0]["expr"], around),
            _ => self.node(callee, around),
        }
        self.node(&fields["args"], &around.unprinted());
    }

    fn filter_or_test(&mut self, node: &Value, role: Role, around: &Mention) {
        let fields = &node["inner"][0];
        let name = fields["name"].as_str().unwrap_or_default();
        self.mention(
            node,
            Mention {
                name: name.into(),
                role,
                is_tested: false,
                ..around.unprinted()
            },
        );
        let operand = match (role, name) {
            (Role::Test, _) => around.tested(),
            (_, "default" | "d") => Mention {
                is_tested: true,
                ..around.clone()
            },
            _ if ENCODERS.contains(&name) => around.unprinted(),
            _ => around.clone(),
        };
        self.node(&fields["expr"], &operand);
        self.node(&fields["args"], &around.unprinted());
    }

    fn operator(&mut self, fields: &Value, around: &Mention) {
        match fields["op"].as_str().unwrap_or_default() {
            "Eq" | "Ne" | "In" => self.node(fields, &around.tested()),
            "ScAnd" => {
                let inside = self.condition(&fields["left"], around);
                self.node(&fields["right"], &inside);
            }
            "ScOr" => {
                self.condition(&fields["left"], around);
                self.node(&fields["right"], around);
            }
            _ => self.node(fields, around),
        }
    }

    fn branches(&mut self, condition: &Value, fields: &Value, around: &Mention) {
        let mut inside = self.condition(
            condition,
            &Mention {
                is_condition: true,
                ..around.clone()
            },
        );
        inside.is_condition = around.is_condition;
        for branch in ["true_expr", "false_expr", "true_body", "false_body"] {
            self.node(&fields[branch], &inside);
        }
    }

    fn for_loop(&mut self, fields: &Value, around: &Mention) {
        let inside = self.condition(&fields["iter"], around);
        let outer = self.locals.len();
        self.define(&fields["target"]);
        let inside = self.condition(&fields["filter_expr"], &inside);
        self.node(&fields["body"], &inside);
        self.locals.truncate(outer);
        self.node(&fields["else_body"], around);
    }

    fn with_block(&mut self, fields: &Value, around: &Mention) {
        let outer = self.locals.len();
        for assignment in fields["assignments"].as_array().into_iter().flatten() {
            self.node(&assignment[1], around);
            self.define(&assignment[0]);
        }
        self.node(&fields["body"], around);
        self.locals.truncate(outer);
    }

    /// Walks a condition, and returns the surroundings of what it guards.
    fn condition(&mut self, node: &Value, around: &Mention) -> Mention {
        let first = self.found.mentions.len();
        self.node(node, &around.tested());
        let variables = self.found.mentions[first..]
            .iter()
            .filter(|mention| mention.role == Role::Variable);
        let mut inside = around.clone();
        inside
            .guards
            .extend(variables.map(|mention| (mention.name.clone(), mention.key.clone())));
        inside
    }

    fn macro_body(&mut self, fields: &Value, around: &Mention) {
        self.locals
            .extend(fields["name"].as_str().map(String::from));
        let outer = self.locals.len();
        self.define(&fields["args"]);
        for part in ["defaults", "body"] {
            self.node(
                &fields[part],
                &Mention {
                    is_in_macro: true,
                    ..around.clone()
                },
            );
        }
        self.locals.truncate(outer);
    }

    fn other_template(&mut self, name: &Value, around: &Mention) {
        match constant(name) {
            Some(name) => self.template(name, around),
            None => {
                self.found.is_partial = true;
                self.node(name, around);
            }
        }
    }

    fn define(&mut self, target: &Value) {
        match kind(target) {
            "Var" => self
                .locals
                .extend(target["inner"][0]["id"].as_str().map(String::from)),
            _ => json::parts(target).for_each(|child| self.define(child)),
        }
    }

    fn variable(&mut self, node: &Value, key: Option<&str>, around: &Mention) {
        let name = node["inner"][0]["id"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        if !self.locals.contains(&name) {
            self.mention(
                node,
                Mention {
                    name,
                    key: key.map(String::from),
                    ..around.clone()
                },
            );
        }
    }

    fn mention(&mut self, node: &Value, mention: Mention) {
        let line = self
            .line_ends
            .partition_point(|&end| end < span(node).start)
            + 1;
        self.found.mentions.push(Mention { line, ..mention });
    }
}

impl Mention {
    /// The same, where the value does not reach the output as it is.
    fn unprinted(&self) -> Self {
        Self {
            printed_at: None,
            ..self.clone()
        }
    }

    /// The same, where the value is only tested.
    fn tested(&self) -> Self {
        Self {
            is_tested: true,
            ..self.unprinted()
        }
    }
}

/// The `x` of `….x` or `…['x']`.
fn key_of(node: &Value) -> Option<&str> {
    let fields = &node["inner"][0];
    let name = fields["name"].as_str();
    name.or(constant(&fields["subscript_expr"]))
}

/// The variable at the start of a chain of literal keys.
fn root_of(node: &Value) -> Option<&str> {
    let fields = &node["inner"][0];
    match kind(node) {
        "Var" => fields["id"].as_str(),
        "GetAttr" | "GetItem" => key_of(node).and(root_of(&fields["expr"])),
        "BinOp" if fields["op"] == "ScOr" => root_of(&fields["left"]),
        _ => None,
    }
}
