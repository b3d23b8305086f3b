//! Running a command for its output.

use std::process::Command;

pub trait Run {
    /// Asserts the exit code, and returns stdout followed by stderr.
    fn exits_with(&mut self, code: i32) -> String;

    #[track_caller]
    fn succeeds(&mut self) -> String {
        self.exits_with(0)
    }

    fn succeeds_with_no_stdout(&mut self);

    #[track_caller]
    fn fails_with(&mut self, message: &str) -> String {
        let output = self.exits_with(1);
        assert!(
            output.contains(message),
            "expected {message:?} in:\n{output}"
        );
        output
    }
}

impl Run for Command {
    #[track_caller]
    fn succeeds_with_no_stdout(&mut self) {
        let output = self.output().unwrap();
        assert!(
            output.status.success() && output.stdout.is_empty(),
            "{output:?}"
        );
    }

    #[track_caller]
    fn exits_with(&mut self, code: i32) -> String {
        let output = self.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{text}");
        text
    }
}
