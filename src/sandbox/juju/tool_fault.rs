//! Hook tools that fail, as they do while the controller or a secret's backend is in trouble.

use anyhow::{Result, bail};
use serde::Deserialize;

/// What a scenario's step `tool-fault` asks for.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::sandbox) struct ToolFault {
    pub tool: String,
    /// What the tool says.
    error: String,
    /// It strikes only calls that have this argument.
    argument: Option<String>,
    /// By default it lasts until `clear-faults`.
    times: Option<u32>,
}

impl ToolFault {
    /// Fails if it strikes this call.
    pub(super) fn strike(&mut self, tool: &str, arguments: &[String]) -> Result<()> {
        let has_argument = self.argument.iter().all(|word| arguments.contains(word));
        if tool != self.tool || !has_argument || self.times == Some(0) {
            return Ok(());
        }
        self.times = self.times.map(|times| times - 1);
        bail!("{}", self.error)
    }
}
