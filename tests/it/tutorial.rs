//! Runs docs/tutorial.md: each `sh` block in turn, whose output must show the `text` block after it.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use regex::Regex;
use tempfile::TempDir;

use crate::{
    harness::{EXECUTABLE, ROOT},
    output::Run,
    shell::{assert_shows, read_until},
};

/// A command that runs until it is dropped.
struct SecondTerminal(Child);

impl Drop for SecondTerminal {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

struct Reader {
    home: TempDir,
    folder: PathBuf,
    kubeconfig: PathBuf,
    second_terminal: Option<SecondTerminal>,
}

impl Reader {
    fn bash(&self, script: &str) -> Command {
        let path = format!(
            "{}:{}",
            Path::new(EXECUTABLE).parent().unwrap().display(),
            env::var("PATH").unwrap()
        );
        let mut command = Command::new("bash");
        command.args(["-ec", script]).current_dir(&self.folder);
        command
            .env("PATH", path)
            .env("KUBECONFIG", &self.kubeconfig)
            .env("NO_COLOR", "1");
        command
    }

    fn enter(&mut self, block: &str) -> String {
        if block.ends_with("--keep\n") {
            let child = self
                .bash(&format!("exec {block}"))
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let screen = self
                .second_terminal
                .insert(SecondTerminal(child))
                .0
                .stdout
                .as_mut()
                .unwrap();
            let output = read_until(screen, "export KUBECONFIG=");
            self.kubeconfig = read_until(screen, "\n").trim().into();
            return output;
        }
        let code = block
            .split_once("# exits with ")
            .map_or(0, |(_, code)| code.trim().parse().unwrap());
        let note = self.home.path().join("folder");
        let output = self
            .bash(&format!("trap 'pwd > \"$NOTE\"' EXIT\n{block}"))
            .env("NOTE", &note)
            .exits_with(code);
        self.folder = fs::read_to_string(note).unwrap().trim().into();
        output
    }
}

#[test]
fn every_command_does_what_the_page_says() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/tutorial.md")).unwrap();
    let home = TempDir::new().unwrap();
    let (folder, kubeconfig) = (home.path().to_owned(), home.path().join("no-cluster-yet"));
    let mut reader = Reader {
        home,
        folder,
        kubeconfig,
        second_terminal: None,
    };
    let time = Regex::new(r"\d+\.\d\ds").unwrap();
    let mut output = String::new();
    for block in Regex::new("(?s)```(\\w*)\n(.*?)```")
        .unwrap()
        .captures_iter(&page)
    {
        match &block[1] {
            "sh" => output = reader.enter(&block[2]),
            "text" => {
                let shown = time
                    .replace_all(&block[2], "TIME")
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" ");
                assert_shows(&time.replace_all(&output, "TIME"), &[&shown]);
            }
            other => panic!("a `{other}` block would go untested"),
        }
    }
    assert!(reader.folder.join("shop.charm").is_file());
}
