//! The `action-*` tools.

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::{
    HookContext,
    arguments::{Arguments, Usage},
};
use crate::sandbox::juju::LogLine;

const RESERVED: [&str; 4] = ["stdout", "stdout-encoding", "stderr", "stderr-encoding"];

impl HookContext {
    /// Answers `action-get` with every parameter, or the one at a dotted key. Fails outside an action.
    pub(super) fn action_get(&self, args: &Arguments) -> Result<Value> {
        let params = Value::Object(self.params()?.clone());
        let path = args
            .words
            .first()
            .into_iter()
            .flat_map(|key| key.split('.'));
        Ok(path.fold(&params, |value, key| &value[key]).clone())
    }

    /// Answers `action-set`, nesting dotted keys. One invalid or reserved key refuses the whole call.
    pub(super) fn action_set(&mut self, args: &Arguments) -> Result<()> {
        self.params()?;
        let mut results = Value::Object(self.results.clone());
        for (key, value) in args.pairs()? {
            let mut slot = &mut results;
            for segment in key.split('.') {
                ensure!(
                    is_result_key(segment),
                    Usage(format!("invalid result key {segment:?}"))
                );
                ensure!(
                    !RESERVED.contains(&segment),
                    Usage(format!("{segment:?} is reserved"))
                );
                if !slot.is_object() {
                    *slot = Map::new().into();
                }
                slot = &mut slot[segment];
            }
            *slot = value.into();
        }
        self.results = serde_json::from_value(results)?;
        Ok(())
    }

    /// Answers `action-log` by adding the message to the run's log, at the level `ACTION`.
    pub(super) fn action_log(&mut self, args: &Arguments) -> Result<()> {
        self.params()?;
        args.word(0, "message")?;
        self.log.push(LogLine {
            level: "ACTION".into(),
            message: args.words.join(" "),
        });
        Ok(())
    }

    /// Answers `action-fail` by noting the message as the action's failure. The action runs on.
    pub(super) fn action_fail(&mut self, args: &Arguments) -> Result<()> {
        self.params()?;
        self.failure = Some(
            args.words
                .first()
                .copied()
                .unwrap_or("action failed")
                .into(),
        );
        Ok(())
    }

    fn params(&self) -> Result<&Map<String, Value>> {
        self.event.params.as_ref().context("not running an action")
    }
}

fn is_result_key(segment: &str) -> bool {
    let inner = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !segment.is_empty() && segment.trim_matches('-') == segment && segment.chars().all(inner)
}
