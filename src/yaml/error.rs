//! Why a text is not YAML, and where.

/// Why a text is not acceptable YAML. It never quotes a value, which could be a password.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    pub line: usize,
    pub message: String,
}

impl From<serde_yaml::Error> for Error {
    fn from(error: serde_yaml::Error) -> Self {
        let text = error.to_string();
        let message = match text.split(" at line ").next().unwrap_or_default() {
            "repetition limit exceeded" => "alias expansion passes its limit",
            cause if cause.contains("invalid value: string") => "a value does not fit its tag",
            // Ours come behind a path, which the line makes needless.
            cause => cause.rsplit(OURS).next().unwrap_or(cause),
        };
        Self {
            line: error.location().map_or(1, |at| at.line()),
            message: message.to_owned(),
        }
    }
}

impl Error {
    /// Names a character on the line that an editor does not show, and that YAML takes for no space.
    pub(super) fn with_invisible_cause(mut self, text: &str) -> Self {
        let around = || text.lines().skip(self.line.saturating_sub(2)).take(2);
        if around().any(|line| line.trim_start_matches(' ').starts_with('\t')) {
            self.message.push_str("; indent with spaces, not tabs");
        } else if around().any(|line| line.contains('\u{a0}')) {
            self.message
                .push_str("; this line or the one before has a no-break space (U+00A0)");
        }
        self
    }
}

pub(super) const OURS: char = '\u{1}';
