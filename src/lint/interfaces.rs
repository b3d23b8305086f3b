//! Whether an interface's templates work with the charm's arguments and their own example.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Findings, PLACEHOLDER, Severity};
use crate::{
    interfaces::{Remote, bad_files, outgoing},
    render::{Scope, Usage},
};

/// Reports the alert rules and dashboards that could not be published. Returns whether there are any.
pub fn check_files(usage: Usage, scope: &Scope, findings: &mut Findings) -> bool {
    let source = usage.interface.publish.as_deref().unwrap_or_default();
    let arguments = usage.arguments(source, scope, &Value::Null);
    let bad = bad_files(usage.renderer.charm, &arguments.unwrap_or_default());
    for file in &bad {
        let (path, why) = (
            format!("templates/{}", file.name),
            format!("{:#}", file.error),
        );
        findings.in_file(Severity::Error, file.rule, &path, "", why);
    }
    !bad.is_empty()
}

/// Renders each template for our side, as if the other side had sent the interface's example.
pub fn try_out(usage: Usage, scope: &Scope) -> Result<()> {
    let relation = json!(Remote::example(usage.endpoint, usage.interface)?);
    let request = json!({"csr": PLACEHOLDER, "key": PLACEHOLDER});
    for (key, source) in usage.interface.templates() {
        if key != "read" {
            outgoing(usage, source, scope, &relation, &request)
                .with_context(|| format!("the interface's `{key}`"))?;
        }
    }
    Ok(())
}
