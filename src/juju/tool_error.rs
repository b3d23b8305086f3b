//! What a failed hook tool says about the thing that it was asked for. Only this file reads its words.

use crate::engine::Problem;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ToolError {
    /// The secret or resource does not exist.
    #[error("{0}")]
    Absent(String),
    /// The relation has ended for good, although the agent may still list it.
    #[error("{0}")]
    Gone(String),
    /// Anything else. Nothing may be withdrawn, deleted or made anew because of it.
    #[error("{0}")]
    CannotTell(String),
}

impl ToolError {
    /// Classifies a tool's failure by its message. Unknown wording gives `CannotTell`.
    pub fn from_stderr(tool: &str, stderr: &str) -> Self {
        let words = stderr.trim();
        let message = format!("{tool}: {words}");
        let is_not_found = words.contains("not found");
        match tool {
            // It answers from a list of our secrets. `secret-get` also passes on what their backend
            // says, which may be "not found" of a secret that exists.
            "secret-info-get" if is_not_found && words.starts_with("ERROR secret \"") => {
                Self::Absent(message)
            }
            "resource-get" if is_not_found => Self::Absent(message),
            "relation-get" | "relation-list" | "relation-set"
                if is_not_found || words.contains("permission denied") =>
            {
                Self::Gone(message)
            }
            _ => Self::CannotTell(message),
        }
    }

    /// Whether `secret-get` failed as it does for a secret that is not granted. That only chooses the
    /// advice, as a backend in trouble uses the same words.
    pub fn may_lack_a_grant(&self) -> bool {
        let wordings = ["not found", "permission denied", "is not allowed to read"];
        let message = self.to_string();
        wordings.iter().any(|words| message.contains(words))
    }
}

/// A hook tool fails when the controller is out of reach, which passes.
impl From<ToolError> for Problem {
    fn from(error: ToolError) -> Self {
        Self::pending(error)
    }
}

/// Turns the error of a relation that has ended into `None`, and passes anything else on.
pub fn unless_gone<T>(result: Result<T, ToolError>) -> Result<Option<T>, ToolError> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(ToolError::Gone(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tool_that_knows_decides_that_something_is_absent_or_gone() {
        let cases = [
            ("secret-info-get", r#"secret "a" not found"#, "absent"),
            ("secret-info-get", r#"model "m" not found"#, "cannot tell"),
            ("secret-get", r#"secret "a" not found"#, "cannot tell"),
            ("secret-get", "permission denied", "cannot tell"),
            ("resource-get", "resource#app/a not found", "absent"),
            ("relation-get", "permission denied", "gone"),
            ("relation-list", "relation not found", "gone"),
            ("relation-get", "connection is shut down", "cannot tell"),
            ("network-get", "relation 3 not found", "cannot tell"),
            ("goal-state", "application not found", "cannot tell"),
        ];
        for (tool, words, expected) in cases {
            let found = match ToolError::from_stderr(tool, &format!("ERROR {words}\n")) {
                ToolError::Absent(_) => "absent",
                ToolError::Gone(_) => "gone",
                ToolError::CannotTell(_) => "cannot tell",
            };
            assert_eq!(found, expected, "{tool}: {words}");
        }
    }
}
