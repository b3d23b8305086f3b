//! Whether an interface's templates work with the charm's arguments and their own example.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Findings, PLACEHOLDER, Severity};
use crate::{
    interfaces::{Remote, bad_files, outgoing},
    render::{InterfaceUse, Scope},
};

/// Reports the alert rules and dashboards that could not be published. Returns whether there are any.
pub fn check_files(used: InterfaceUse, scope: &Scope, findings: &mut Findings) -> bool {
    let source = used.interface.publish.as_deref().unwrap_or_default();
    let arguments = used.arguments(source, scope, &Value::Null);
    let bad = bad_files(used.renderer.charm, &arguments.unwrap_or_default());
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
pub fn try_out(used: InterfaceUse, scope: &Scope) -> Result<()> {
    let relation = json!(Remote::example(used.endpoint, used.interface)?);
    let request = json!({"csr": PLACEHOLDER, "key": PLACEHOLDER});
    for (key, source) in used.interface.templates() {
        if key != "read" {
            outgoing(used, source, scope, &relation, &request)
                .with_context(|| format!("the interface's `{key}`"))?;
        }
    }
    Ok(())
}
