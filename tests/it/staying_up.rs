//! A container that ran keeps running, and comes back, until a required relation, its step or leadership ends.

use serde_json::{Value, json};

use crate::{
    fixtures::JUJUS,
    harness::{Charm, Model},
    output::Run,
    sidecars::{QUICK, charm},
};

const RUN: &str =
    "{name: run, containers: {server: {layer: layer.j2, files: {/etc/app.conf: {content: FILE}}}}}";
const IS_UP: &str = "container: {services: {web: active}, files: {/etc/app.conf: {content: one}}}";
const LOKI: &str = "requires: {logs: loki_push_api}\nrelations: {logs: {use: loki}}";
const MALFORMED: &str = "remote-data: {endpoint: logs, units: [{endpoint: '{}'}]}";

fn with_file(metadata: &str, file: &str) -> Charm {
    charm(metadata, &format!("[{}]", RUN.replace("FILE", file)))
}

/// Plays each way in which a container comes to be empty, and expects `then` after it.
fn empty_it(model: &mut Model, then: &str) {
    for step in [
        "restart-container",
        "replace-pod",
        "replace-pod: {crash: true}",
    ] {
        model.play(&format!("[{step}, expect: {{{then}}}]"));
    }
}

#[test]
fn an_invalid_option_keeps_no_container_down() {
    let charm = with_file("validate: {value: {choices: [first]}}", "config.file");
    for version in JUJUS {
        let mut model = charm.model_with(&format!("{QUICK}, juju-version: {version}"));
        model.play("[deploy: {units: 2}, config: {value: wrong, file: two}]");
        empty_it(
            &mut model,
            &format!("status: blocked, message: option `value`, {IS_UP}"),
        );
        model.play(&format!("[replace-pod: {{unit: 1}}, expect: {{unit: 1, {IS_UP}}}, update-status, expect: {{wrote: []}}]"));
    }
}

#[test]
fn an_outage_keeps_no_container_down_and_its_password_is_stored_sealed() {
    let charm = with_file(
        "generated: {admin: {password: {}}}",
        "config.file}, /etc/pw: {content: generated.admin",
    );
    let mut model = charm.model_with(QUICK);
    let hooks = model.play("[deploy: {trust: true}]");
    let calls = hooks.iter().flat_map(|hook| &hook.tool_calls);
    assert_eq!(calls.filter(|call| call.tool == "secret-add").count(), 1);
    let encoded = model.get("Secret/kubecharm.app.generated")["data"]["admin"].take();
    let password =
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, encoded.as_str().unwrap())
            .unwrap();
    let password = String::from_utf8(password).unwrap();
    let state = model.unit_state("app", 0).unwrap();
    assert!(state["kubecharm-last-server"].contains(" sealed "));
    assert!(state.values().all(|value| !value.contains(&password)));
    model.play("[fault: {effect: 503}]");
    let has_it = format!(
        "container: {{services: {{web: active}}, files: {{/etc/pw: {{content: '{password}'}}}}}}"
    );
    empty_it(&mut model, &format!("status: waiting, {has_it}"));
    // The hook has no other way to know that this is a secret.
    model.play(&format!("[pebble: {{command: serve, exits: {{output: 'bad {password}'}}}}, restart-container, expect: {{never-shown: '{password}'}}]"));
}

#[test]
fn bad_optional_data_is_named_and_stops_nothing() {
    let actions = "actions: {hello: {steps: [{name: say, exec: {container: \"'server'\", command: [\"'echo'\"]}}]}}";
    let charm = with_file(&format!("{LOKI}\n{actions}"), "config.file");
    charm.write("actions.yaml", "{hello: {}, diff: {}}");
    let mut model = charm.model_with(QUICK);
    model.play(&format!("[deploy, integrate: logs, {MALFORMED}, expect: {{status: blocked, message: relation `logs`, wrote: []}}]"));
    // What it last sent still holds.
    model.play("[config: {value: second}, expect: {container: {started: [web], plan: {log-targets: {remote/0: {services: [all]}}}}}]");
    empty_it(
        &mut model,
        &format!("status: blocked, message: relation `logs`, {IS_UP}"),
    );
    model.play(
        "
        - action: hello
        - expect: {container: {ran: [echo]}}
        - action: diff
        - expect: {results: {changed: '0'}}
        - config: {file: two}
        - expect: {container: {files: {/etc/app.conf: {content: two}}}}
        - remove-relation: logs
        - expect: {status: active}
        ",
    );
}

#[test]
fn the_end_of_a_required_relation_stops_the_service_for_good() {
    let database = "requires: {db: postgresql_client}\nrelations: {db: {use: postgresql, required: true, with: {database: app_name}}}";
    let mut model = with_file(database, "'relations.db[0].data.password'").model_with(QUICK);
    model.play(
        "
        - deploy: {units: 2}
        - integrate: db
        - remote-data: {endpoint: db, app-data: {endpoints: nonsense}}
        - restart-container
        - expect: {status: blocked, container: {services: {web: active}}}
        - remove-relation: db
        - expect: {status: blocked, message: is missing, container: {services: {web: inactive}, files: {/etc/app.conf: null}}}
        - expect: {unit: 1, container: {services: {web: inactive}}}
        ",
    );
    empty_it(
        &mut model,
        "status: blocked, container: {services: {web: null}}",
    );
}

#[test]
fn a_follower_waits_for_what_holds_its_leader_back() {
    let charm = charm(
        "",
        &format!(
            "[{{name: first, templates: [first.yaml]}}, {}]",
            RUN.replace("FILE", "config.file")
        ),
    );
    charm.write("templates/first.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: first, labels: {file: {{ config.file }} } } }");
    charm.model_with(QUICK).play(&format!(
        "
        - deploy: {{trust: true, units: 2}}
        - config: {{file: not a label}}
        - expect: {{status: blocked, {IS_UP}}}
        - restart-container: {{unit: 1}}
        - expect: {{unit: 1, status: waiting, message: leader, {IS_UP}}}
        - config: {{file: two}}
        - expect: {{unit: 1, status: active, container: {{files: {{/etc/app.conf: {{content: two}}}}}}}}
        "
    ));
}

#[test]
fn a_pause_without_trust_outlasts_the_pod_and_keeps_no_container_down() {
    let mut model = with_file("", "config.file").model_with(QUICK);
    model.play("[deploy, action: pause, config: {file: two}]");
    empty_it(&mut model, &format!("status: maintenance, {IS_UP}"));
    model.play("[action: resume, replace-pod, expect: {status: active, container: {files: {/etc/app.conf: {content: two}}}}]");
}

#[test]
fn a_new_image_does_not_start_on_data_that_it_has_failed_to_migrate() {
    let charm = charm(
        "workload-version: ran.migrate.output",
        "[{name: run, containers: {server: {layer: layer.j2, commands: commands.j2}}}]",
    );
    charm.write(
        "templates/commands.j2",
        "migrate: {command: [migrate], inputs: {{ juju.resources.image.image }}, user: root}",
    );
    let mut model = charm.model_with(QUICK);
    model.play("[pebble: {command: migrate, exits: {code: 0, output: '1.2'}}, deploy, expect: {container: {ran: [migrate]}}]");
    assert_eq!(model.workload_version("app").unwrap(), "1.2");
    model.play(
        "
        - restart-container
        - expect: {status: active, container: {ran: [migrate]}}
        - pebble: {command: migrate, exits: {output: no such column}}
        - refresh: {resources: {image: 'example.com/server:2'}}
        - expect: {status: blocked, message: no such column, container: {services: {web: null}}}
        - pebble: {command: migrate}
        - update-status
        - expect: {container: {ran: [migrate], started: [web]}}
        ",
    );
}

#[test]
fn an_exec_in_our_own_container_needs_no_trust() {
    let step = "{name: add, exec: {container: \"'server'\", command: [\"'ctl'\", params.name]}, timeout: 1m}";
    let charm = with_file(
        &format!("actions: {{add: {{steps: [{step}], results: {{said: ran.add.stdout}}}}}}"),
        "config.file",
    );
    charm.write("actions.yaml", "add: {params: {name: {type: string}}}");
    charm.model_with(QUICK).play(
        r#"
        - deploy
        - pebble: {command: ctl, exits: {code: 0, output: added}}
        - pebble: {command: ctl taken, exits: {code: 3, output: it exists}}
        - pebble: {command: ctl slow, exits: {after: 2m}}
        - action: {name: add, params: {name: "it's $HOME"}}
        - expect: {results: {said: added}, container: {ran: ["ctl it's $HOME"]}}
        - action: {name: add, params: {name: taken}}
        - expect: {failed: 'exited with code 3: it exists'}
        - action: {name: add, params: {name: slow}}
        - expect: {failed: did not end within 1m}
        "#,
    );
}

#[test]
fn limits_reach_jujus_pod_once_however_they_are_spelt() {
    let charm = charm(
        "",
        "[{name: run, containers: {server: {layer: layer.j2, limits: {cpu: config.cpu, memory: config.memory}}}}]",
    );
    charm.write(
        "config.yaml",
        "options: {value: {default: first}, cpu: {default: ''}, memory: {}}",
    );
    let mut model = charm.model_with(QUICK);
    let resources = |model: &Model| -> Value {
        model.get("StatefulSet/app")["spec"]["template"]["spec"]["containers"][1]["resources"]
            .take()
    };
    model.play("[deploy, expect: {status: active}, config: {cpu: '0.1', memory: 0.5Gi}, expect: {status: blocked, message: juju trust}, trust: true]");
    let limited = json!({"limits": {"cpu": "100m", "memory": "512Mi"}, "requests": {"cpu": "100m", "memory": "200Mi"}});
    assert_eq!(resources(&model), limited);
    let hooks = model.play(
        "[replace-pod, config: {memory: 512m}, expect: {status: blocked, message: memory limit}]",
    );
    assert!(hooks.iter().all(|hook| hook.writes().count() == 0));
    model.play("[config: {cpu: '', memory: null}, expect: {status: active}]");
    assert_eq!(resources(&model), json!({}));
}

#[test]
fn no_file_of_a_container_is_dropped_or_replaced_in_silence() {
    let with = |files: &str| {
        let charm = charm(
            "",
            &format!("[{{name: run, containers: {{server: {{files: {{{files}}}}}}}}}]"),
        );
        for name in [
            "a/site.conf",
            "b/site.conf",
            "a/.htaccess",
            "a/.site.conf.swp",
        ] {
            charm.write(&format!("templates/{name}"), "text");
        }
        charm
    };
    let rendered = with("/www/: {template: 'a/*'}")
        .command()
        .args(["render", "-o", "json"])
        .succeeds();
    let rendered: Value = serde_json::from_str(&rendered).unwrap();
    assert_eq!(
        Vec::from_iter(rendered[0]["files"].as_object().unwrap().keys()),
        ["/www/.htaccess", "/www/site.conf"]
    );
    for (files, cause) in [
        (
            "/www/: {template: '*/site.conf'}",
            "/www/site.conf is given twice",
        ),
        (
            "/etc/tls.key: {content: config.file}, /etc/: {content: \"{'tls.key': 'a'}\"}",
            "/etc/tls.key is given twice",
        ),
        (
            "/a: {content: config.file}, /a/b: {content: config.file}",
            "cannot both be files",
        ),
        (
            "/a: {content: config.file, signal: RELOAD}",
            "its signal must be one of HUP",
        ),
    ] {
        with(files).command().arg("render").fails_with(cause);
    }
}

#[test]
fn lint_finds_mistakes_in_a_layer_and_in_commands() {
    let charm = charm(
        "",
        "[{name: run, containers: {server: {layer: other.j2, commands: commands.j2}}}]",
    );
    let web = "services: {web: {override: replace, startup: enabled, command: a";
    for (layer, commands, cause) in [
        (
            &*format!("{web}}}}}\n---\nchecks: {{}}"),
            "",
            "one document",
        ),
        ("# Nothing", "", "the layer is empty"),
        (
            &format!("{web}, kill-delay: 10}}}}"),
            "",
            "kill-delay must be a duration",
        ),
        ("", "a: {comand: b}", "did you mean `command`"),
        (
            "",
            "a: {command: b, files: [/absent]}",
            "/absent, which is not among",
        ),
    ] {
        charm.write("templates/other.j2", layer);
        charm.write("templates/commands.j2", commands);
        let findings =
            String::from_utf8(charm.command().arg("lint").output().unwrap().stdout).unwrap();
        assert!(findings.contains(cause), "{findings}");
    }
}

#[test]
fn diff_shows_a_changed_binary_file_and_a_digest_restarts_for_a_config_map() {
    let step = "{name: run, templates: [map.yaml], computed: {settings: \"'map.yaml' | documents | sha256\"},
        containers: {server: {layer: layer.j2, files: {/model: {resource: model}}}}}";
    let charm = charm("", &format!("[{step}]"));
    charm.write(
        "templates/map.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: {{ config.file }} } }",
    );
    charm.write("templates/layer.j2", "services: {web: {override: replace, startup: enabled, command: serve, environment: {SETTINGS: {{ settings }} } } }");
    std::fs::write(charm.path().join("a.bin"), b"\xff1").unwrap();
    std::fs::write(charm.path().join("b.bin"), b"\xff2").unwrap();
    charm.model_with(QUICK).play(
        "
        - deploy: {trust: true, resources: {model: a.bin}}
        - config: {file: two}
        - expect: {container: {started: [web]}}
        - action: pause
        - attach-resource: {model: b.bin}
        - action: diff
        - expect: {results: {changed: '1'}}
        ",
    );
}

fn with_a_command(metadata: &str, step: &str) -> Charm {
    let containers = "{server: {layer: layer.j2, commands: commands.j2, files: {/etc/app.conf: {content: config.file}}}}";
    let charm = charm(
        metadata,
        &format!("[{{name: run, {step} containers: {containers}}}]"),
    );
    charm.write(
        "templates/commands.j2",
        "check: {command: [ctl], files: [/etc/app.conf]}",
    );
    charm
}

#[test]
fn a_failed_command_runs_once_in_a_hook_and_is_tried_again_during_a_pause() {
    with_a_command("", "").model_with(QUICK).play(&format!(
        "
        - deploy
        - pebble: {{command: ctl, exits: {{output: db down}}}}
        - restart-container
        - expect: {{status: blocked, container: {{ran: [ctl], services: {{web: null}}}}}}
        - action: pause
        - pebble: {{command: ctl}}
        - update-status
        - expect: {{status: maintenance, {IS_UP}}}
        "
    ));
}

#[test]
fn a_refused_file_restarts_no_service_that_has_restarted_by_itself() {
    with_a_command("", "").model_with(QUICK).play(
        "
        - deploy
        - pebble: {command: ctl, exits: {output: bad}}
        - config: {file: two}
        - pebble: {command: serve, exits: {after: 1s}}
        - pebble: {command: serve}
        - sleep: 300ms
        - update-status
        - expect: {status: blocked, container: {started: []}}
        ",
    );
}

#[test]
fn a_follower_in_a_new_pod_still_waits_for_its_leader() {
    with_a_command("", "").model_with(QUICK).play(&format!(
        "
        - deploy: {{units: 2}}
        - pebble: {{command: ctl, exits: {{output: bad}}}}
        - config: {{file: two}}
        - pebble: {{command: ctl}}
        - replace-pod: {{unit: 1}}
        - expect: {{unit: 1, status: waiting, {IS_UP}}}
        "
    ));
}

#[test]
fn bad_data_in_a_new_pod_ends_no_step_and_freezes_no_option() {
    let start = format!("deploy: {{trust: true}}, integrate: logs, {MALFORMED}, replace-pod");
    with_a_command(LOKI, "when: relations.logs,")
        .model_with(QUICK)
        .play(&format!("[{start}, expect: {{{IS_UP}}}]"));
    with_a_command(&format!("{LOKI}\ngenerated: {{a: {{password: {{}}}}}}"), "")
        .model_with(QUICK)
        .play(&format!("[{start}, config: {{file: two}}, expect: {{container: {{files: {{/etc/app.conf: {{content: two}}}}}}}}]"));
}

#[test]
fn a_secret_that_only_the_container_still_has_stays_hidden_and_one_without_a_grant_hides_no_end_of_a_relation()
 {
    let metadata = "requires: {db: any}\nrelations: {db: {required: true}}
actions: {show: {steps: [{name: cat, exec: {container: \"'server'\", command: [\"'cat'\"]}}], results: {out: ran.cat.stdout}}}";
    let charm = with_file(metadata, "config.key.pass");
    charm.write(
        "config.yaml",
        "options: {value: {default: first}, key: {type: secret}}",
    );
    charm.write("actions.yaml", "show: {}");
    charm.model_with(QUICK).play(
        "
        - deploy
        - secret: {name: key, content: {pass: hunter2222}}
        - config: {key: 'secret:key'}
        - integrate: {endpoint: db, app-data: {a: b}}
        - pebble: {command: cat, exits: {code: 0, output: hunter2222}}
        - config: {key: null}
        - action: show
        - expect: {results: {out: '***'}}
        - secret: {name: other, content: {pass: other}, grant: false}
        - config: {key: 'secret:other'}
        - expect: {status: blocked, container: {services: {web: active}}}
        - remove-relation: db
        - expect: {container: {services: {web: inactive}}}
        ",
    );
}
