//! The values for a step's chart.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::{ChartValues, RenderedFile, Renderer, Scope};
use crate::{
    charm::{self, Chart, VALUES_FILE, VALUES_OPTION},
    helm, redact, yaml,
};

/// What a command without a cluster has to say of a chart's objects.
pub const ASSUMED_OF_A_CHART: &str = "without a cluster, the chart is rendered as a first install: `lookup` \
    finds nothing, `.Capabilities` are Helm's defaults, and random values are samples";

impl Renderer<'_> {
    /// Reads and renders the values. From here on, those that are named like secrets are known as such.
    pub fn chart_values(&self, scope: &Scope, chart: &Chart) -> Result<ChartValues> {
        let file = charm::read_text(&self.charm.dir, VALUES_FILE)?;
        let mut authors = vec![values_in(&file).context(VALUES_FILE)?];
        if let Some(pattern) = &chart.values {
            let name = self.charm.templates.one(pattern)?;
            authors.push(
                as_map(self.document(scope, name)?).with_context(|| format!("templates/{name}"))?,
            );
        }
        let option = self.config.get(VALUES_OPTION).and_then(Value::as_str);
        let operators = values_in(option.unwrap_or_default())
            .with_context(|| format!("option `{VALUES_OPTION}`"))?;
        for values in [&authors[0], &operators] {
            redact::learn_by_name(values);
        }
        Ok(ChartValues { authors, operators })
    }

    /// The chart's files, as Helm renders a first install without a cluster.
    pub fn chart_offline(&self, chart: &Chart, values: ChartValues) -> Result<Vec<RenderedFile>> {
        let app = self.topology["application"].as_str().unwrap_or_default();
        let call = helm::Call {
            dir: self.charm.dir.clone(),
            release: chart.release.as_deref().unwrap_or(app).to_owned(),
            namespace: self.namespace.clone(),
            values: [values.authors, vec![values.operators]].concat(),
            is_upgrade: false,
            login: None,
        };
        let output = call.run()?;
        Ok(output
            .iter()
            .map(|(path, text)| RenderedFile::of_chart(path, text))
            .collect())
    }
}

/// The map of values in a YAML text.
pub fn values_in(text: &str) -> Result<Value> {
    let mut documents = yaml::stream_with(text, yaml::Duplicates::LastWins);
    let first = documents.next().transpose()?;
    if let Some(second) = documents.next().transpose()? {
        bail!(
            "line {}: a second document starts here, but only one is expected",
            second.line
        );
    }
    as_map(first.map_or(Value::Null, |document| document.value))
}

fn as_map(values: Value) -> Result<Value> {
    match values {
        Value::Null => Ok(json!({})),
        Value::Object(_) => Ok(values),
        _ => bail!("values must be a YAML map, such as `replicaCount: 2`"),
    }
}
