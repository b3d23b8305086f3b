//! Whether an interface's templates work with the charm's arguments and their own example.

use anyhow::{Context, Result};
use serde_json::json;

use super::PLACEHOLDER;
use crate::{
    interfaces::{Remote, outgoing},
    render::{Scope, Usage},
};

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
