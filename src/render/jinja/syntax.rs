//! minijinja's syntax tree as JSON, where each node is `{"expr" or "stmt": TYPE, "inner": [FIELDS, SPAN]}`.

use std::ops::Range;

use minijinja::{
    Error,
    machinery::{Token, ast::Stmt, parse, parse_expr, tokenize},
};
use serde_json::{Value, json};

use super::convert::invalid;

/// The parser limits brackets, but not `a + b + ...` or `elif`, whose trees are as deep as they are long.
const LONGEST_CHAIN: usize = 250;

/// Parses a template, and gives `visit` the tree of each statement in turn, as that of a large one would fill the
/// memory. Fails on a syntax error, or a chain too long to walk safely.
pub fn each_statement(
    source: &str,
    name: &str,
    mut visit: impl FnMut(&Value),
) -> Result<(), Error> {
    check_chains(source, false)?;
    if let Stmt::Template(template) = parse(source, name, Default::default())? {
        template
            .children
            .iter()
            .for_each(|statement| visit(&json!(statement)));
    }
    Ok(())
}

/// Parses an expression to its tree. Fails on a syntax error, or a chain too long to walk safely.
pub fn of_expression(source: &str) -> Result<Value, Error> {
    check_chains(source, true)?;
    parse_expr(source).map(|tree| json!(tree))
}

/// Counts the tokens since the last comma at each level of brackets, and the branches of each `if`.
fn check_chains(source: &str, is_expression: bool) -> Result<(), Error> {
    let mut length = 0;
    let mut outer = Vec::new();
    let mut branches = Vec::new();
    let mut starts_tag = false;
    for (token, _) in tokenize(source, is_expression, Default::default()).map_while(Result::ok) {
        let is_tag = std::mem::replace(&mut starts_tag, matches!(token, Token::BlockStart));
        match token {
            Token::Ident("if") if is_tag => branches.push(branches.last().copied().unwrap_or(0)),
            Token::Ident("elif") if is_tag => branches
                .last_mut()
                .into_iter()
                .for_each(|count| *count += 1),
            Token::Ident("endif") if is_tag => drop(branches.pop()),
            Token::VariableEnd | Token::BlockEnd | Token::Comma => {
                length = outer.last().copied().unwrap_or(0)
            }
            Token::BracketOpen | Token::ParenOpen | Token::BraceOpen => outer.push(length),
            Token::BracketClose | Token::ParenClose | Token::BraceClose => {
                length = outer.pop().unwrap_or(0) + 1
            }
            Token::TemplateData(_) => {}
            _ => length += 1,
        }
        if length.max(branches.last().copied().unwrap_or(0)) > LONGEST_CHAIN {
            return Err(invalid(
                "one expression or `if` passes the limit of 250 terms and operators",
            ));
        }
    }
    Ok(())
}

/// The node's type, such as `Var` or `ForLoop`. It is empty for a value that is no node.
pub fn kind(node: &Value) -> &str {
    node["expr"]
        .as_str()
        .or(node["stmt"].as_str())
        .unwrap_or_default()
}

/// The node's bytes in the source.
pub fn span(node: &Value) -> Range<usize> {
    let offset = |end: &str| node["inner"][1][end].as_u64().unwrap_or_default() as usize;
    offset("start_offset")..offset("end_offset")
}

/// The text of a string literal, or `None` for any other node.
pub fn constant(node: &Value) -> Option<&str> {
    node["inner"][0]["value"].as_str()
}
