//! The commands on a terminal, which util-linux's `script` provides.

use std::{
    io::Write,
    process::{Child, Command, Stdio},
};

use crate::{
    fixtures::*,
    harness::EXECUTABLE,
    output::Run,
    shell::{Shell, read_until},
};

const GREEN: &str = "\x1b[32m";
const CLEAR_LINE: &str = "\x1b[2K";

fn on_terminal(shell: &Shell, words: &str) -> Command {
    let mut command = shell.program("script");
    let line = format!("stty cols 120 rows 40; exec '{EXECUTABLE}' {words}");
    command
        .args(["-qec", &line, "/dev/null"])
        .env("TERM", "xterm")
        .env("SHELL", "/bin/sh");
    command
}

/// Types `keys` once `prompt` shows. Returns the exit code.
fn answer(mut command: Command, prompt: &str, keys: &str) -> Option<i32> {
    let mut child: Child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    read_until(child.stdout.as_mut().unwrap(), prompt);
    keyboard.write_all(keys.as_bytes()).unwrap();
    child.wait_with_output().unwrap().status.code()
}

#[test]
fn progress_is_live_and_colour_yields_to_no_color() {
    let charm = charm(&[&config_map("a")]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    on_terminal(&shell, "diff").fails_with(&format!("{GREEN}+kind: ConfigMap"));
    let coloured = on_terminal(&shell, "up").succeeds();
    assert!(
        coloured.contains(CLEAR_LINE) && coloured.contains(GREEN),
        "{coloured:?}"
    );

    let colour = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap();
    for (words, code) in [
        ("diff --set value=second", 1),
        ("up --set value=second", 0),
        ("up --set no=such", 1),
    ] {
        let plain = on_terminal(&shell, words)
            .env("NO_COLOR", "1")
            .exits_with(code);
        assert!(!colour.is_match(&plain), "{plain:?}");
    }
}

#[test]
fn a_terminal_that_cannot_redraw_gets_plain_lines() {
    let charm = charm(&[&config_map("a")]);
    let model = charm.model();
    let output = on_terminal(&Shell::new(charm.path(), &model), "up")
        .env("TERM", "dumb")
        .succeeds();
    assert!(
        output.contains("Applying step0: 1 object\r\n") && !output.contains('\x1b'),
        "{output:?}"
    );
}

#[test]
fn down_deletes_only_after_a_yes() {
    let charm = charm(&[&config_map("a")]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up").succeeds();
    for (keys, code) in [("\n", 1), ("no\n", 1), ("\x03", 130), ("y\n", 0)] {
        assert_eq!(
            answer(on_terminal(&shell, "down"), "[y/N]", keys),
            Some(code),
            "{keys:?}"
        );
        assert_eq!(model.find("ConfigMap/a").is_none(), code == 0, "{keys:?}");
    }
}

#[test]
fn up_asks_when_told_to_and_before_it_prunes_everything() {
    let charm = charm(&[&config_map("a")]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    for (keys, code) in [("n\n", 1), ("y\n", 0)] {
        let asked = answer(on_terminal(&shell, "up --ask"), "1 to create", keys);
        assert_eq!(
            (asked, model.find("ConfigMap/a").is_some()),
            (Some(code), code == 0)
        );
    }
    write_step(&charm, 0, &[]);
    for (keys, code) in [("n\n", 1), ("y\n", 0)] {
        let asked = answer(on_terminal(&shell, "up"), "This prunes all", keys);
        assert_eq!(
            (asked, model.find("ConfigMap/a").is_none()),
            (Some(code), code == 0)
        );
    }
}
