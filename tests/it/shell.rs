//! The command line, pointed at a charm and at a model's namespace.

use std::{
    io::Read,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use kubecharm::sandbox::Session;
use serde_json::Value;

use crate::harness::{EXECUTABLE, Model};

pub struct Shell {
    folder: PathBuf,
    kubeconfig: PathBuf,
    session: Session,
}

impl Shell {
    pub fn new(folder: &Path, model: &Model) -> Self {
        let (kubeconfig, session) = model.connect();
        Self {
            folder: folder.into(),
            kubeconfig,
            session,
        }
    }

    /// `program` in the charm's folder, with the model's kubeconfig and no opinion on colour.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.folder)
            .env("KUBECONFIG", &self.kubeconfig);
        for name in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "KUBECHARM_LOG"] {
            command.env_remove(name);
        }
        command
    }

    /// `kubecharm` with these words.
    pub fn run(&self, words: &str) -> Command {
        let mut command = self.program(EXECUTABLE);
        command.args(words.split_whitespace());
        command
    }

    /// The JSON report of a command that exits with `code`.
    #[track_caller]
    pub fn report(&self, words: &str, code: i32) -> Value {
        let output = self.run(words).args(["-o", "json"]).output().unwrap();
        assert_eq!(
            output.status.code(),
            Some(code),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Starts a command, and returns once its progress shows `text`.
    #[track_caller]
    pub fn start_until(&self, words: &str, text: &str) -> Child {
        let mut child = self
            .run(words)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        read_until(child.stderr.as_mut().unwrap(), text);
        child
    }

    /// The method and path of each write that `action` causes.
    pub fn writes_during<T>(&self, action: impl FnOnce() -> T) -> Vec<String> {
        let before = self.session.requests().len();
        action();
        let writes = self
            .session
            .requests()
            .into_iter()
            .skip(before)
            .filter(|request| request.is_write());
        writes
            .map(|request| format!("{} {}", request.method, request.path))
            .collect()
    }
}

/// Reads up to the end of `text` and no further.
#[track_caller]
pub fn read_until(stream: &mut impl Read, text: &str) -> String {
    let (mut seen, mut byte) = (Vec::new(), [0]);
    while !seen.ends_with(text.as_bytes()) {
        assert_eq!(
            stream.read(&mut byte).unwrap(),
            1,
            "expected {text:?} in:\n{}",
            String::from_utf8_lossy(&seen)
        );
        seen.push(byte[0]);
    }
    String::from_utf8(seen).unwrap()
}

pub fn objects(report: &Value) -> impl Iterator<Item = &Value> {
    report["steps"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|step| step["objects"].as_array().unwrap())
}

/// Such as `created ConfigMap/a`, in the report's order.
pub fn outcomes(report: &Value) -> Vec<String> {
    let describe = |object: &Value| {
        let [outcome, kind, name] =
            ["outcome", "kind", "name"].map(|key| object[key].as_str().unwrap());
        format!("{outcome} {kind}/{name}")
    };
    objects(report).map(describe).collect()
}

/// Asserts that `text` holds the parts in this order, whatever its spacing.
#[track_caller]
pub fn assert_shows(text: &str, parts: &[&str]) {
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut rest = squeezed.as_str();
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else {
            panic!("expected {part:?}, in its turn, in:\n{text}")
        };
        rest = after;
    }
}
