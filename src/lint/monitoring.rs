//! Alert rules and dashboards, which are only read once the charm is related.

use anyhow::{Context, Result};

use super::{Findings, Severity};
use crate::charm::{Charm, dashboard_stem, rule_groups, rule_stem};

pub fn check(charm: &Charm, findings: &mut Findings) {
    let mut parse = |rule, name: &str, parser: &dyn Fn(&str) -> Result<()>| {
        if let Err(error) = charm
            .templates
            .read(name)
            .and_then(|text| parser(&text.unwrap_or_default()))
        {
            findings.in_file(
                Severity::Error,
                rule,
                &format!("templates/{name}"),
                "",
                format!("{error:#}"),
            );
        }
    };
    for endpoint in charm.spec.relations.values() {
        let folder = endpoint
            .scrape
            .as_ref()
            .and_then(|scrape| scrape.alert_rules.as_ref());
        for (name, _) in folder
            .into_iter()
            .flat_map(|folder| charm.templates.under(folder))
        {
            if let Some(stem) = rule_stem(name) {
                parse("bad-alert-rules", name, &|text| {
                    rule_groups(text, stem).map(drop)
                });
            }
        }
        for (name, _) in endpoint
            .dashboards
            .iter()
            .flat_map(|folder| charm.templates.under(folder))
        {
            if dashboard_stem(name).is_some() {
                parse("bad-dashboard", name, &dashboard);
            }
        }
    }
}

fn dashboard(text: &str) -> Result<()> {
    let parsed = serde_json::from_str::<serde_json::Map<_, _>>(text);
    let line = parsed.as_ref().err().map_or(1, |error| error.line().max(1));
    parsed
        .map(drop)
        .with_context(|| format!("line {line}: a dashboard must be a JSON object"))
}
