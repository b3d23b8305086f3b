//! Values printed with too few quotes, so that YAML would read a number or a map. That takes `autoescape: false`.

use std::collections::{HashMap, HashSet};

use super::{Findings, Severity};
use crate::{
    charm::{Charm, OptionType},
    render::{Analysis, Mention},
};

/// The options whose rules leave an operator no free text.
pub fn constrained_options(charm: &Charm) -> HashSet<String> {
    charm
        .spec
        .validate
        .iter()
        .filter(|(_, rules)| rules.limits_text())
        .map(|(name, _)| name.clone())
        .collect()
}

pub struct Quoting<'a> {
    charm: &'a Charm,
    constrained: &'a HashSet<String>,
    /// The option whose text each `computed` name may hold.
    carriers: HashMap<&'a str, String>,
}

impl<'a> Quoting<'a> {
    /// Works out which `computed` names carry an option's free text. `constrained` options have none.
    pub fn new(charm: &'a Charm, constrained: &'a HashSet<String>) -> Self {
        let mut quoting = Self {
            charm,
            constrained,
            carriers: HashMap::new(),
        };
        for (name, expression) in charm
            .spec
            .computed
            .iter()
            .chain(charm.spec.steps.iter().flat_map(|step| &step.computed))
        {
            let printed = Analysis::of_source("", &|_| Some(format!("{{{{ {} }}}}", expression.0)));
            let option = printed
                .mentions
                .iter()
                .find_map(|mention| quoting.option_in(mention));
            quoting
                .carriers
                .extend(option.map(|option| (name.as_str(), option)));
        }
        quoting
    }

    fn option_in(&self, mention: &Mention) -> Option<String> {
        mention.printed_at?;
        let is_free_text =
            |name: &&String| {
                self.charm.options.get(name).is_ok_and(|option| {
                    matches!(option.kind, OptionType::String | OptionType::Secret)
                }) && !self.constrained.contains(*name)
            };
        let direct = mention
            .key
            .as_ref()
            .filter(|_| mention.name == "config")
            .filter(is_free_text);
        self.carriers.get(mention.name.as_str()).or(direct).cloned()
    }

    /// Warns of free text that is printed unquoted.
    pub fn check(&self, analysis: &Analysis, findings: &mut Findings) {
        if self.charm.spec.autoescape {
            return;
        }
        let mut seen = HashSet::new();
        let mut sources = HashMap::new();
        for mention in &analysis.mentions {
            let Some(at) = mention
                .printed_at
                .filter(|at| !seen.contains(&(&mention.template, *at)))
            else {
                continue;
            };
            let read = || self.charm.templates.read(&mention.template).ok().flatten();
            let source = sources.entry(&mention.template).or_insert_with(read);
            let is_bare = || source.as_ref()?.get(..at).map(is_bare_after);
            let Some(option) = self.option_in(mention).filter(|_| is_bare() == Some(true)) else {
                continue;
            };
            seen.insert((&mention.template, at));
            let file = format!("templates/{}", mention.template);
            findings.add(
                Severity::Warning,
                "unquoted-config",
                &file,
                Some(mention.line),
                format!(
                    "option `{option}` is printed unquoted; add `| tojson`, or use `autoescape`"
                ),
            );
        }
    }
}

/// Whether what follows `before` stands outside quotes, block scalars and comments.
fn is_bare_after(before: &str) -> bool {
    let mut lines = before.rsplit('\n');
    let line = lines.next().unwrap_or_default();
    let is_quoted = ['"', '\'']
        .iter()
        .any(|&quote| line.matches(quote).count() % 2 == 1);
    let indent_of = |line: &str| line.len() - line.trim_start().len();
    let mut indent = indent_of(line);
    for above in
        lines.filter(|above| !above.trim().is_empty() && !above.trim_start().starts_with("{%"))
    {
        if indent_of(above) < indent {
            if above
                .trim_end()
                .trim_end_matches(['-', '+'])
                .ends_with(['|', '>'])
            {
                return false;
            }
            indent = indent_of(above);
        }
        if indent == 0 {
            break;
        }
    }
    !line.trim_start().starts_with('#') && !is_quoted
}
