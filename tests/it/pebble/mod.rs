//! The agent against Pebble's API. With `PEBBLE_BINARY` these run on that Pebble, and otherwise on the
//! stand-in. So commands are real ones, each with the rule that tells the stand-in what it does.

mod container;
mod histories;

use std::{fs, path::Path, thread, time::Duration};

use container::{Container, service, web_with};
use serde_json::{Value, json};

#[test]
fn a_service_restarts_exactly_when_its_definition_or_one_of_its_files_changes() {
    let mut container = Container::new(json!({}));
    assert!(container.restarts(json!({"layer": web_with(json!({"PORT": 80, "OLD": true}))})));
    assert!(!container.restarts(json!({"quiet": "a"})));
    assert!(container.restarts(json!({"main": "a=1\r\n--\n"})));
    assert_eq!(container.file("etc/ma%22in.conf")["permissions"], "600");

    let before = (container.service("web"), container.file("quiet"));
    container
        .model
        .play("[update-status, hook: server-pebble-ready, expect: {status: active, wrote: []}]");
    assert_eq!((container.service("web"), container.file("quiet")), before);

    assert!(container.restarts(json!({"layer": web_with(json!({"PORT": 80}))})));
    assert_eq!(
        container.plan()["services"]["web"]["environment"],
        json!({"PORT": "80"})
    );
    assert!(!container.restarts(json!({"quiet": ""})));
    assert!(container.restarts(json!({"main": null})));
    assert!(container.file("quiet").is_null() && container.file("etc/ma%22in.conf").is_null());
}

#[test]
fn what_the_layer_drops_is_stopped_and_the_images_own_runs_only_if_it_says_so() {
    let mut images = service("sleep 601");
    images["environment"] = json!({"FROM": "image"});
    let mut container =
        Container::new(json!({"services": {"web": images, "unasked": service("sleep 602")}}));
    let layer = json!({
        "services": {"web": {"override": "merge", "environment": {"OURS": "a"}}, "worker": service("sleep 603")},
        "checks": {"up": {"override": "replace", "period": "1s", "exec": {"command": ["true"]}}},
        "log-targets": {"loki": {"override": "replace", "type": "loki", "location": "http://127.0.0.1:1/", "services": ["all"]}},
    });
    container.configure(json!({"layer": layer}), "active", &[]);
    assert!(container.get("/v1/checks")[0]["successes"].as_u64() > Some(0));
    let current = |container: &Container| {
        ["web", "worker", "unasked"].map(|name| container.service(name)["current"].take())
    };
    assert_eq!(current(&container), ["active", "active", "inactive"]);

    assert!(container.restarts(json!({"layer": {"services": {"web": {"override": "merge"}}}})));
    assert_eq!(current(&container), ["active", "inactive", "inactive"]);
    assert_eq!(container.get("/v1/checks")[0]["status"], "inactive");
    let plan = container.plan();
    assert_eq!(
        plan["services"]["web"]["environment"],
        json!({"FROM": "image"})
    );
    assert_eq!(plan["log-targets"]["loki"]["services"], json!(["-all"]));
    assert!(!container.restarts(json!({"quiet": "a"})));
}

#[test]
fn trouble_gets_a_status_that_names_it_and_passes_with_its_cause() {
    let mut container = Container::new(json!({}));
    container.model.play(
        "
        - secret: {name: key, content: {token: hunter2}}
        - config: {key: 'secret:key'}
        - pebble: {command: exit 3, exits: {code: 3, output: bad token hunter2}}
        - pebble: {command: /absent, missing: true}
        - pebble: {command: 'false', exits: {code: 1}}
        ",
    );
    let only = |command: Value| json!({"layer": {"services": {"web": service(command)}}});
    let crashing = only(json!(["sh", "-c", "echo 'bad token hunter2'; exit 3"]));
    container.configure(
        crashing,
        "blocked",
        &["Container/server: service web", "code 3", "bad token ***"],
    );
    container.model.play("[hook: config-changed, expect: {status: blocked, message: bad token ***, never-shown: hunter2}]");
    container.configure(
        only(json!("/absent")),
        "blocked",
        &["service web", "/absent: no such file"],
    );
    container.configure(
        json!({"layer": {"services": {"web": {"cmd": "a"}}}}),
        "blocked",
        &["field cmd not found"],
    );

    let mut checked = only(json!("sleep 600"));
    checked["layer"]["checks"] =
        json!({"up": {"period": "500ms", "threshold": 1, "exec": {"command": "false"}}});
    container.configure(checked, "blocked", &["check up fails"]);
    container.configure(only(json!("sleep 600")), "active", &[]);

    let before = container.service("web");
    container.configure(
        json!({"unwritable": "a"}),
        "blocked",
        &["cannot write /proc/unwritable"],
    );
    assert_eq!(container.service("web"), before);
    container.configure(json!({"unwritable": null}), "active", &[]);
}

#[test]
fn a_service_that_runs_once_is_not_run_again_until_it_changes() {
    let mut container = Container::new(json!({}));
    container
        .model
        .play("[pebble: {command: 'true', exits: {code: 0}}]");
    let mut layer = web_with(json!({}));
    layer["services"]["migrate"] = service("true");
    layer["services"]["migrate"]["on-success"] = "ignore".into();
    container.configure(json!({"layer": layer}), "active", &[]);
    let before = container.service("migrate");
    assert!(!container.restarts(json!({"quiet": "a"})));
    assert_eq!(container.service("migrate"), before);
    container.configure(json!({"main": "a"}), "active", &[]);
    assert_ne!(container.service("migrate"), before);
}

#[test]
fn a_check_that_never_passes_is_not_healthy_where_pebble_counts_no_successes() {
    let mut container = Container::under("3.6.12", json!({}));
    container
        .model
        .play("[pebble: {command: 'false', exits: {code: 1}}]");
    let checked = |command: &str| {
        // A real Pebble does not run at the scenario's pace, so the timeout makes up for that.
        let check =
            json!({"period": "2s", "timeout": "2s", "threshold": 1, "exec": {"command": command}});
        json!({"layer": {"services": {"web": service("sleep 600")}, "checks": {"up": check}}})
    };
    container.configure(checked("false"), "blocked", &["check up fails"]);
    container.configure(checked("true"), "active", &[]);
}

#[test]
fn a_command_runs_once_for_each_change_and_a_failed_one_changes_nothing() {
    let mut container = Container::new(json!({}));
    let mut commands = json!({
        "migrate": container.command("true", "migrated"),
        "check": container.command(&format!("! grep bad {}", container.path("conf")), "checked"),
    });
    commands["check"]["files"] = json!([container.path("conf")]);
    assert!(
        container
            .restarts(json!({"layer": web_with(json!({})), "commands": commands, "conf": "good"}))
    );
    container.assert_events("migrated checked", json!({"ran": ["migrated", "checked"]}));
    assert!(container.restarts(json!({"main": "a"})));
    container.assert_events("migrated checked", json!({"ran": []}));
    commands["migrate"]["inputs"] = json!({"schema": 2});
    assert!(!container.restarts(json!({"commands": commands})));
    container.assert_events("migrated checked migrated", json!({"ran": ["migrated"]}));

    let before = (container.service("web"), container.plan());
    container
        .model
        .play("[pebble: {command: grep, exits: {output: a bad line}}]");
    let worse = json!({"conf": "a bad line", "layer": web_with(json!({"NEW": 1}))});
    container.configure(
        worse,
        "blocked",
        &["command check: it exited with code 1: a bad line"],
    );
    container.model.play(
        "[update-status, expect: {status: blocked, message: a bad line}, pebble: {command: grep}]",
    );
    assert_eq!((container.service("web"), container.plan()), before);
    assert_eq!(container.read("conf"), "good");
    assert!(!container.restarts(json!({"conf": "good", "layer": web_with(json!({}))})));
    assert!(container.restarts(json!({"conf": "better"})));
    container.assert_events(
        "migrated checked migrated checked",
        json!({"ran": ["checked"]}),
    );

    container.model.play("[pebble: {command: /absent, missing: true}, pebble: {command: sleep 9, exits: {after: 9s}}]");
    let only = |command: Value| json!({"commands": {"first": command}});
    container.configure(
        only(json!({"command": "/absent"})),
        "blocked",
        &["command first", "cannot find executable"],
    );
    container.configure(
        only(json!({"command": "sleep 9", "timeout": "1s"})),
        "blocked",
        &["did not end within 1s"],
    );
}

#[test]
fn a_command_outlives_a_killed_hook_and_does_not_run_twice() {
    let mut container = kill_during("sleep 2", "");
    container.assert_events("migrated", json!({"ran": []}));
}

#[test]
fn a_command_that_prints_to_a_killed_hook_is_run_anew_to_its_end() {
    let mut container = kill_during("for i in 1 2 3 4 5 6; do sleep 0.4; echo $i; done", "1");
    container.assert_events("migrated", json!({"ran": ["migrated"]}));
}

/// A container whose hook was killed while `script` ran as a command, and has been retried.
fn kill_during(script: &str, output: &str) -> Container {
    let mut container = Container::new(json!({}));
    container.configure(json!({"layer": web_with(json!({}))}), "active", &[]);
    container.model.play(&format!(
        "[pebble: {{command: migrated, exits: {{code: 0, after: 3s, output: '{output}'}}}}]"
    ));
    let commands = json!({"migrate": container.command(script, "migrated")});
    let has_started = |folder: &Path| {
        let memory = fs::read_to_string(folder.join(".kubecharm-container-server.json"));
        let has_started = memory.is_ok_and(|memory| memory.contains("deadline"));
        if has_started {
            thread::sleep(Duration::from_millis(300));
        }
        has_started
    };
    assert!(container.configure_and_kill(json!({"commands": commands.to_string()}), has_started));
    container.model.play("[resolve, expect: {status: active}]");
    container
}

#[test]
fn a_file_with_a_signal_reloads_the_service() {
    let mut container = Container::new(json!({}));
    let script = format!(
        "trap 'echo reloaded >> {}' USR1; while sleep 0.05; do :; done",
        container.path("events")
    );
    let layer = json!({"services": {"web": service(json!(["sh", "-c", script]))}});
    assert!(container.restarts(json!({"layer": layer, "reloaded": "a"})));
    container.assert_events("", json!({"signals": []}));
    assert!(!container.restarts(json!({"reloaded": "b"})));
    thread::sleep(Duration::from_millis(500));
    container.assert_events("reloaded", json!({"signals": ["USR1"]}));
    assert!(container.restarts(json!({"reloaded": "c", "main": "a"})));
    container.assert_events("reloaded", json!({"signals": []}));
}

#[test]
fn the_images_file_comes_back_and_a_file_and_a_folder_take_turns() {
    let mut container = Container::new(json!({}));
    container.write("quiet", "the image's");
    for text in ["ours", "ours too"] {
        container.configure(json!({"quiet": text}), "active", &[]);
        assert_eq!(container.read("quiet"), text);
    }
    container.configure(json!({"quiet": null}), "active", &[]);
    assert_eq!(container.read("quiet"), "the image's");
    assert_eq!(container.file("quiet")["permissions"], "640");

    for (nested, name) in [(false, "conf"), (true, "conf/main"), (false, "conf")] {
        container.configure(json!({"conf": "text", "nested": nested}), "active", &[]);
        assert_eq!(container.read(name), "text");
    }
}

#[test]
fn a_value_that_starts_with_a_tab_works() {
    let mut container = Container::new(json!({}));
    for text in ["\ta\nb", "\ta\nb\n", "\t", "plain"] {
        assert!(container.restarts(json!({"layer": web_with(json!({"A": text}))})));
    }
}

#[test]
fn a_slow_start_and_a_rare_check_are_normal_life() {
    let mut container = Container::new(json!({}));
    // The check goes down long before the service is ready.
    let ready = container.path("ready");
    container
        .model
        .play("[pebble: {command: sleep 4, listens-after: 16s}]");
    let mut layer = json!({"services": {"web": service(json!(["sh", "-c", format!("sleep 4; touch {ready}; exec sleep 600")]))}});
    layer["checks"]["up"] =
        json!({"period": "500ms", "threshold": 1, "exec": {"command": format!("test -e {ready}")}});
    let hooks = container
        .model
        .play(&json!([{"config": {"layer": layer.to_string()}}]).to_string());
    assert_eq!(hooks[0].status.to_string(), "active");
    assert!(hooks[0].duration > Duration::from_secs(3));
    layer["checks"]["up"] = json!({"period": "5m", "exec": {"command": "true"}});
    container.configure(json!({"layer": layer}), "active", &[]);
}

#[test]
fn one_failure_of_a_check_is_no_news_and_pebbles_own_restart_is_waited_for() {
    let mut container = Container::new(json!({}));
    let (broken, events) = (container.path("broken"), container.path("events"));
    // It ignores SIGTERM, and a restart cures it.
    let script = format!(
        "trap '' TERM; rm -f {broken}; echo started >> {events}; while sleep 0.1; do :; done"
    );
    let mut layer = json!({"services": {"web": service(json!(["sh", "-c", script]))}});
    layer["services"]["web"]["kill-delay"] = "3s".into();
    layer["services"]["web"]["on-check-failure"] = json!({"up": "restart"});
    layer["checks"]["up"] =
        json!({"period": "1s", "threshold": 4, "exec": {"command": format!("test ! -e {broken}")}});
    container.configure(json!({"layer": layer}), "active", &[]);

    container.write("broken", "");
    container.model.play(
        "[pebble: {command: test !, exits: {code: 1}}, pebble: {command: trap, stops-after: 12s}]",
    );
    while container.get("/v1/checks")[0]["failures"].is_null() {
        thread::sleep(Duration::from_millis(10));
    }
    container
        .model
        .play("[update-status, expect: {status: active}]");
    while container.service("web")["current"] == "active" {
        thread::sleep(Duration::from_millis(10));
    }
    let hooks = container
        .model
        .play("[pebble: {command: test !}, hook: config-changed, expect: {status: active}]");
    assert!(
        hooks
            .iter()
            .all(|hook| !hook.status.to_string().starts_with("blocked"))
    );
    container.assert_events("started started", json!({"started": []}));
}

#[test]
fn a_service_without_a_handler_is_restarted_by_its_signal_and_is_never_blocked() {
    let mut container = Container::new(json!({}));
    container
        .model
        .play("[pebble: {command: sleep, dies-of-signals: true}]");
    assert!(container.restarts(json!({"layer": web_with(json!({})), "reloaded": "a"})));
    assert!(container.restarts(json!({"reloaded": "b"})));
}

#[test]
fn an_authority_that_arrives_after_a_log_target_on_tls_restarts_pebble_once() {
    let mut container = Container::new(json!({}));
    let boot = |container: &Container| container.get("/v1/system-info")["boot-id"].take();
    let first = boot(&container);
    container.configure(
        json!({"layer": web_with(json!({})), "authority": "first"}),
        "active",
        &[],
    );
    container.model.play(
        r#"[integrate: {endpoint: logs, units: [{endpoint: '{"url": "https://127.0.0.1:1/"}'}]}]"#,
    );
    assert_eq!(boot(&container), first);

    let hooks = container.model.play("[config: {authority: second}]");
    assert!(
        hooks[0]
            .status
            .to_string()
            .contains("trusts a new certificate authority")
    );
    if let Some(real) = &mut container.real {
        assert!(real.wait().unwrap().success());
        container.restart("restart-container");
    } else {
        assert_ne!(boot(&container), first);
    }
    container
        .model
        .play("[expect: {status: active}, update-status, expect: {status: active, wrote: []}]");
    assert_eq!(container.read("etc/ssl/certs/ours.pem"), "second");
    assert_eq!(
        container.plan()["log-targets"]["remote/0"]["services"],
        json!(["all"])
    );
    assert_eq!(container.service("web")["current"], "active");
}
