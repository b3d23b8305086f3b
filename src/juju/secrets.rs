//! The Juju secrets that config options name.

use serde_json::Value;

use super::tools::{self, ToolError};
use crate::{
    charm::{Charm, Config},
    engine::Problem,
    redact,
};

/// Replaces each secret's URI with its content, which messages hide from then on. One that cannot be
/// read is left out.
pub fn resolve(charm: &Charm, app: &str, config: &mut Config) -> Result<(), Problem> {
    let mut outcome = Ok(());
    for name in charm.options.secrets() {
        // The trial config of `diff` may give the content itself.
        if config.get(name).is_some_and(Value::is_object) {
            continue;
        }
        let uri = match config.shift_remove(name) {
            Some(Value::String(uri)) if !uri.is_empty() => uri,
            _ => continue,
        };
        match tools::secret_get(&uri) {
            Ok(content) => {
                let content = Value::Object(content);
                redact::learn_values(&content);
                config.insert(name.to_owned(), content);
            }
            Err(error) if error.may_lack_a_grant() => {
                outcome = Err(Problem::blocked(format!(
                    "option `{name}` names a secret that is missing or not granted; run `juju grant-secret {uri} {app}`"
                )));
            }
            // A missing grant needs a person, so a passing failure must not hide it.
            Err(error) => outcome = outcome.and(Err(error.into())),
        }
    }
    outcome
}

/// Makes messages hide the secrets of the present config, as far as they can be read.
pub fn learn(charm: &Charm, app: &str) -> Result<(), ToolError> {
    let _ = resolve(charm, app, &mut tools::config_get()?);
    Ok(())
}
