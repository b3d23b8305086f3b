//! Whether Helm renders the charm's chart.

use anyhow::Result;

use crate::{
    charm::{Chart, VALUES_OPTION},
    render::{Manifest, RenderedFile, Renderer, Scope},
};

/// Each of the chart's files, with its objects.
pub fn render(
    renderer: &Renderer,
    scope: &Scope,
    chart: &Chart,
) -> Result<Vec<(RenderedFile, Vec<Manifest>)>> {
    let values = renderer.chart_values(scope, chart)?;
    let mut files = Vec::new();
    for file in renderer.chart_offline(chart, values)? {
        let manifests = renderer.parse_all(&file)?;
        files.push((file, manifests));
    }
    Ok(files)
}

/// Why it may be no mistake that the chart refuses to render.
pub fn excuse(renderer: &Renderer, error: &anyhow::Error) -> Option<String> {
    let has_values = renderer
        .config
        .get(VALUES_OPTION)
        .is_some_and(|text| text != "");
    // Helm's words for a chart's own `required` or `fail`, and for a value that its schema requires.
    let wants_more = ["execution error at", "missing propert"]
        .iter()
        .any(|words| error.to_string().contains(words));
    (wants_more && !has_values)
        .then(|| format!("it may need the option `{VALUES_OPTION}` or a cluster"))
}
