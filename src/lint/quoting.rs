//! An operator's text, printed where YAML would read it as a number, a map or a comment.

use std::collections::{HashMap, HashSet};

use super::{Findings, Severity};
use crate::{
    charm::{Charm, Kind},
    render::{Analysis, Mention},
};

/// The options whose rules leave an operator no free text.
pub fn constrained_options(charm: &Charm) -> HashSet<String> {
    charm.spec.validate.iter().filter(|(_, rules)| rules.limits_text()).map(|(name, _)| name.clone()).collect()
}

pub struct Quoting<'a> {
    charm: &'a Charm,
    constrained: &'a HashSet<String>,
    /// The option whose text each `computed` name may hold.
    carriers: HashMap<&'a str, String>,
}

impl<'a> Quoting<'a> {
    pub fn new(charm: &'a Charm, constrained: &'a HashSet<String>) -> Self {
        let mut quoting = Self { charm, constrained, carriers: HashMap::new() };
        for (name, expression) in
            charm.spec.computed.iter().chain(charm.spec.steps.iter().flat_map(|step| &step.computed))
        {
            let printed = Analysis::of_template("", &|_| Some(format!("{{{{ {} }}}}", expression.0)));
            let option = printed.mentions.iter().find_map(|mention| quoting.option_in(mention));
            quoting.carriers.extend(option.map(|option| (name.as_str(), option)));
        }
        quoting
    }

    fn option_in(&self, mention: &Mention) -> Option<String> {
        mention.printed_at?;
        let is_free_text = |name: &&String| {
            self.charm.options.get(name).is_ok_and(|option| matches!(option.kind, Kind::String | Kind::Secret))
                && !self.constrained.contains(*name)
        };
        let direct = mention.key.as_ref().filter(|_| mention.name == "config").filter(is_free_text);
        self.carriers.get(mention.name.as_str()).or(direct).cloned()
    }

    pub fn check(&self, analysis: &Analysis, findings: &mut Findings) {
        for mention in analysis.mentions.iter().filter(|_| !self.charm.spec.autoescape) {
            let Some((option, at)) = self.option_in(mention).zip(mention.printed_at) else { continue };
            let source = self.charm.templates.read(&mention.template).ok().flatten().unwrap_or_default();
            if source.get(..at).is_some_and(is_bare) {
                let message = format!("option `{option}` is printed unquoted; add `| tojson`, or use `autoescape`");
                let file = format!("templates/{}", mention.template);
                findings.add(Severity::Warning, "unquoted-config", &file, Some(mention.line), message);
            }
        }
    }
}

/// Whether what follows `before` is outside quotes, comments and block scalars.
fn is_bare(before: &str) -> bool {
    let mut lines = before.rsplit('\n');
    let line = lines.next().unwrap_or_default();
    let is_quoted = ['"', '\''].iter().any(|&quote| line.matches(quote).count() % 2 == 1);
    let indent_of = |line: &str| line.len() - line.trim_start().len();
    let mut indent = indent_of(line);
    for above in lines.filter(|above| !above.trim().is_empty() && !above.trim_start().starts_with("{%")) {
        if indent_of(above) < indent {
            if above.trim_end().trim_end_matches(['-', '+']).ends_with(['|', '>']) {
                return false;
            }
            indent = indent_of(above);
        }
    }
    !is_quoted && !line.trim_start().starts_with('#')
}
