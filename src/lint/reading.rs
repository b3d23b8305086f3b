//! The syntax and names of every expression and template, whether or not it would be evaluated.

use std::collections::HashSet;

use super::{Findings, Severity, names::Names, quoting::Quoting};
use crate::{
    charm::{Code, Expression},
    render::{Analysis, FileKind, Renderer},
};

/// Reports syntax errors, undefined names and bad quoting in all of the charm's Jinja. Returns the keys
/// of the expressions that have an error, and so are not worth evaluating.
pub fn check(
    renderer: &Renderer,
    constrained: &HashSet<String>,
    findings: &mut Findings,
) -> HashSet<String> {
    let templates = &renderer.charm.templates;
    let quoting = Quoting::new(renderer.charm, constrained);
    let mut unsound = HashSet::new();
    for site in renderer.charm.spec.expressions() {
        let names = Names::new(renderer, site.visible);
        match site.code {
            Code::Expression(expression) => {
                if !read_expression(&site.key, expression, &names, findings) {
                    unsound.insert(site.key);
                }
            }
            Code::Templates(patterns) => {
                for name in templates.matching_any(patterns) {
                    let analysis = Analysis::of_template(templates, name);
                    read_template(&analysis, &names, findings);
                    quoting.check(&analysis, findings);
                }
            }
            Code::Pushed { patterns, path } => {
                for name in templates.matching_any(patterns) {
                    let analysis = Analysis::of_template(templates, name);
                    read_template(&analysis, &names, findings);
                    if matches!(FileKind::of(path, name), FileKind::Yaml | FileKind::Json) {
                        quoting.check(&analysis, findings);
                    }
                }
            }
        }
    }
    unsound
}

/// Reports an expression's syntax errors and undefined names, and returns whether it is free of errors.
fn read_expression(
    key: &str,
    expression: &Expression,
    names: &Names,
    findings: &mut Findings,
) -> bool {
    let analysis = Analysis::of_expression(&expression.0);
    let mut is_sound = analysis.errors.is_empty();
    for error in &analysis.errors {
        let message = format!("{key}: {}", error.message);
        findings.in_file(Severity::Error, "syntax", "charm.yaml", key, message);
    }
    for (severity, message) in analysis
        .mentions
        .iter()
        .filter_map(|mention| names.judge(mention))
    {
        is_sound &= severity != Severity::Error;
        findings.in_file(
            severity,
            "undefined-name",
            "charm.yaml",
            key,
            format!("{key}: {message}"),
        );
    }
    is_sound
}

fn read_template(analysis: &Analysis, names: &Names, findings: &mut Findings) {
    for error in &analysis.errors {
        let file = format!("templates/{}", error.template);
        findings.add(
            Severity::Error,
            "syntax",
            &file,
            Some(error.line),
            error.message.clone(),
        );
    }
    let mut warned = HashSet::new();
    for mention in &analysis.mentions {
        let Some((severity, message)) = names.judge(mention) else {
            continue;
        };
        // A built-in template tests for the names that a charm may set.
        if severity == Severity::Warning && mention.template.starts_with("kubecharm/") {
            continue;
        }
        if severity == Severity::Error || warned.insert((&mention.template, message.clone())) {
            let file = format!("templates/{}", mention.template);
            findings.add(
                severity,
                "undefined-name",
                &file,
                Some(mention.line),
                message,
            );
        }
    }
}
