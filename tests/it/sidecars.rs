//! Charms whose workload runs in Juju's own pod.

use kubecharm::sandbox::{Exit, HookRun};
use serde_json::{Value, json};

use crate::{
    fixtures::{CRD, JUJUS, config_map},
    harness::Charm,
    output::Run,
    shell::Shell,
};

pub const QUICK: &str = "timeout-scale: 0.05";
const LAYER: &str = "
    services:
      web: {override: replace, startup: enabled, command: [serve, {{ config.value }}]}
    checks:
      up: {override: replace, period: 1s, tcp: {port: 80}}
    ";
const SERVER: &str = "server: {layer: layer.j2, files: {/etc/app.conf: {content: config.file}}}";

/// `metadata` and `steps` are parts of charm.yaml.
pub fn charm(metadata: &str, steps: &str) -> Charm {
    let spec = format!(
        "name: app
summary: s
description: d
containers: {{server: {{resource: image, uid: 170, mounts: [{{storage: data, location: /data}}]}}}}
resources: {{image: {{type: oci-image, upstream-source: 'example.com/server:1'}}, extra: {{type: oci-image}}, model: {{filename: model.bin}}}}
storage: {{data: {{type: filesystem}}}}
{metadata}
steps: {steps}"
    );
    let options = "options: {value: {default: first}, file: {default: one}, enabled: {type: boolean, default: true}}";
    let actions = "{diff: {params: {config: {type: string}}}, restart: {}, pause: {}, resume: {}, list-resources: {}, list-images: {}}";
    Charm::new(&[
        ("charm.yaml", &spec),
        ("config.yaml", options),
        ("actions.yaml", actions),
        ("templates/layer.j2", LAYER),
    ])
}

fn plain() -> Charm {
    charm(
        "",
        &format!("[{{name: run, when: config.enabled, containers: {{{SERVER}}}}}]"),
    )
}

#[test]
fn a_charm_with_only_containers_needs_no_trust_and_runs_on_every_unit() {
    let mut model = plain().model_with(QUICK);
    let hooks = model.play(
        "
        - deploy: {units: 2}
        - expect: {status: active, app-status: active, container: {services: {web: active}, started: [web]}}
        - expect: {unit: 1, status: active, container: {checks: {up: up}, files: {/etc/app.conf: {content: one}}}}
        - update-status
        - expect: {wrote: []}
        - config: {value: 'two words'}
        - expect: {unit: 1, container: {started: [web], plan: {services: {web: {command: serve 'two words'}}}}}
        - restart-container
        - expect: {status: active, container: {started: [web], files: {/etc/app.conf: {content: one}}}}
        - config: {enabled: false}
        - expect: {status: active, container: {services: {web: inactive}, checks: {up: inactive}, files: {/etc/app.conf: null}}}
        - remove
        - expect: {never-shown: incomplete}
        ",
    );
    assert_eq!(
        hooks[0].status.to_string(),
        "waiting: Container/server: it has not started yet"
    );
    for request in hooks.iter().flat_map(|hook| &hook.requests) {
        assert!(
            request.path.ends_with("/secrets/kubecharm.app"),
            "{}",
            request.path
        );
    }
}

#[test]
fn a_hook_that_is_killed_at_any_request_to_pebble_loses_no_restart() {
    let mut model = plain().model_with(QUICK);
    model.play("[deploy, expect: {status: active}]");
    let mut round = 0;
    for (fault, option) in [
        ("kill-before", "file"),
        ("kill-after", "file"),
        ("kill-after", "value"),
    ] {
        for skip in 0.. {
            round += 1;
            let hooks = model.play(&format!(
                "[pebble: {{fault: {fault}, skip: {skip}}}, config: {{{option}: v{round}}}, clear-faults]"
            ));
            let first = hooks[0].started;
            model.play("[resolve, expect: {status: active}]");
            assert_eq!(
                model.starts_since("app", 0, first).unwrap(),
                ["web"],
                "{fault} {skip} {option}"
            );
            // The rest only waits for the check.
            let has_started = model
                .starts_since("app", 0, hooks[0].started + hooks[0].duration)
                .unwrap()
                .is_empty();
            if hooks[0].exit != Exit::Killed || (has_started && skip > 11) {
                assert!(skip > 8, "only {skip} requests were struck");
                break;
            }
        }
    }
}

#[test]
fn a_crash_a_failing_check_and_a_vanished_socket_each_show_and_pass() {
    plain().model_with(QUICK).play(
        "
        - deploy
        - pebble: {check: up, fails: true}
        - expect: {hooks: [server-pebble-check-failed], status: blocked, app-status: blocked, message: 'check up fails: connection refused'}
        - pebble: {check: up, fails: false}
        - expect: {hooks: [server-pebble-check-recovered], status: active}

        - pebble: {fault: vanish, skip: 3}
        - config: {file: two}
        - expect: {status: waiting, message: [Container/server, Pebble went away]}
        - update-status
        - expect: {status: waiting, message: has not started}
        - restart-container
        - expect: {status: active, container: {files: {/etc/app.conf: {content: two}}}}

        - pebble: {command: serve, exits: {after: 2s, output: out of memory}}
        - sleep: 2s
        - update-status
        - expect: {status: blocked, message: Container/server}
        ",
    );
}

#[test]
fn containers_take_their_turn_among_the_steps_and_hold_back_pruning() {
    let steps = format!(
        "[{{name: api, templates: [api.yaml]}}, {{name: run, containers: {{{SERVER}}}}}, {{name: after, templates: [after.yaml]}}]"
    );
    let charm = charm("", &steps);
    charm.write(
        "templates/api.yaml",
        &CRD.replace("things.$MODEL.test", "things.turns.test")
            .replace("$MODEL", "turns"),
    );
    let after = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ config.value }} } }";
    charm.write("templates/after.yaml", after);
    let mut model = charm.model_with(QUICK);
    let hooks = model.play("[deploy: {trust: true, units: 2}, expect: {unit: 1, status: active}]");
    let wrote = |kind: &str| {
        let has_written =
            |hook: &&HookRun| hook.changes.iter().any(|change| change.object.kind == kind);
        hooks.iter().find(has_written).unwrap().hook.as_str()
    };
    let kinds = ["CustomResourceDefinition", "Container", "ConfigMap"];
    assert_eq!(
        kinds.map(wrote),
        ["install", "server-pebble-ready", "server-pebble-ready"]
    );
    assert!(
        hooks
            .iter()
            .all(|hook| hook.unit == "app/0" || hook.writes().count() == 0)
    );
    model.play(
        "
        - pebble: {command: second, exits: {output: no such mode}}
        - config: {value: second}
        - expect: {status: blocked, message: no such mode, present: [ConfigMap/first], absent: [ConfigMap/second]}
        - config: {value: third}
        - expect: {status: active, absent: [ConfigMap/first], present: [ConfigMap/third]}
        # The workload comes back although the API server is away.
        - fault: {effect: 503}
        - restart-container
        - expect: {status: waiting, container: {services: {web: active}}}
        - clear-faults
        ",
    );

    let shell = Shell::new(charm.path(), &model);
    let writes = shell.writes_during(|| {
        shell
            .run("up --app other")
            .fails_with("step `run` has containers")
    });
    assert_eq!(writes, [""; 0]);
}

#[test]
fn what_runs_on_the_leader_stops_when_another_takes_over() {
    let charm = charm(
        "",
        "[{name: run, containers: {server: {layer: layer.j2, run-on: leader}}}]",
    );
    for version in JUJUS {
        charm.model_with(&format!("{QUICK}, juju-version: {version}")).play(
            "
            - deploy: {units: 2}
            - expect: {unit: 1, status: waiting, message: leadership, container: {plan: {services: {web: null}}}}
            - elect: 1
            - expect: {unit: 1, status: active, container: {services: {web: active}}}
            - expect: {unit: 0, status: waiting, container: {services: {web: inactive}}}
            ",
        );
    }
}

#[test]
fn files_print_values_as_their_format_needs_and_go_from_a_volume_too() {
    let files = "/etc/a.conf: {template: a.j2, owner: 170}, /etc/b.json: {template: a.j2}, /etc/model: {resource: model},
      /static/: {template: 'static/*'}, /data/seed: {content: config.file if config.enabled else none},
      /etc/unit: {content: \"[juju.address, juju.fqdn, juju.storage.data.location] | join(' ')\"}";
    let charm = charm(
        "",
        &format!("[{{name: run, containers: {{server: {{files: {{{files}}}}}}}}}]"),
    );
    charm.write("templates/a.j2", "{{ config.value }}\n");
    charm.write("templates/static/logo.svg", "<svg/>");
    std::fs::write(charm.path().join("model.bin"), b"\xff\x00weights").unwrap();
    charm.model_with(QUICK).play(
        r#"
        - deploy
        - expect: {status: blocked, message: juju attach-resource app model}
        - attach-resource: {model: model.bin}
        - expect:
            status: active
            container:
              files:
                /etc/a.conf: {content: "first\n", owner: 170, mode: "644"}
                /etc/b.json: {content: "\"first\"\n"}
                /etc/model: {contains: weights}
                /static/logo.svg: {content: <svg/>}
                /etc/unit: {contains: [127.66.0.1, app-0.app-endpoints.$MODEL.svc., /var/lib/juju/storage/data/0]}
        - config: {value: "two\nlines"}
        - expect: {status: blocked, message: line break, wrote: []}
        - config: {value: null}
        - expect: {container: {files: {/data/seed: {content: one}}}}
        - refresh: {config: {enabled: false}}
        - expect: {status: active, container: {files: {/data/seed: null}}}
        "#,
    );
}

#[test]
fn a_template_gets_an_image_with_its_credentials_and_only_that_is_fetched() {
    let charm = charm("", "[{name: all, templates: [a.yaml]}]");
    charm.write(
        "templates/a.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {image: {{ juju.resources.extra.image }},
          pull: {{ juju.resources.extra.dockerconfigjson }} } }",
    );
    let mut model = charm.model();
    let hooks = model.play(
        r#"
        - deploy: {trust: true, resources: {extra: 'example.com/extra:1'}}
        - expect: {objects: {ConfigMap/a: {data: {image: 'example.com/extra:1'}}}}
        - refresh: {resources: {extra: {registrypath: 'private.example/extra:2', username: me, password: hunter2}}}
        - expect:
            objects:
              ConfigMap/a: {data: {pull: '{"auths":{"private.example":{"username":"me","password":"hunter2"}}}'}}
        "#,
    );
    let calls = hooks[0]
        .tool_calls
        .iter()
        .filter(|call| call.tool == "resource-get");
    assert_eq!(
        calls.map(|call| call.args.join(" ")).collect::<Vec<_>>(),
        ["extra"]
    );

    charm
        .command()
        .arg("render")
        .fails_with("--resource extra=VALUE");
    let rendered = charm
        .command()
        .args(["render", "--resource", "extra=given:3"])
        .succeeds();
    assert!(rendered.contains("given:3"), "{rendered}");
}

#[test]
fn the_actions_know_containers_even_without_trust() {
    let mut model = plain().model_with(QUICK);
    let hooks = model.play(
        "
        - deploy: {units: 2}
        - action: {name: restart, unit: 1}
        - expect: {unit: 1, results: {restarted: \"Container/server/web\\n\"}, container: {started: [web]}}
        - action: list-resources
        - expect: {results: {resources: \"Container/server: healthy, in sync\\n\"}}
        - action: list-images
        - expect: {results: {images: \"example.com/server:1\\n\"}}
        - action: pause
        - config: {value: second}
        - expect: {status: maintenance, container: {started: []}}
        - action: restart
        - expect: {failed: paused}
        - action: resume
        - expect: {status: active, container: {started: [web]}}
        - action: {name: diff, params: {config: '{value: third, file: two}'}}
        - expect: {results: {changed: '1'}, wrote: []}
        ",
    );
    let diff = hooks.last().unwrap().results["diff"].as_str().unwrap();
    let changed: Vec<_> = diff
        .lines()
        .skip(2)
        .filter(|line| line.starts_with(['-', '+']))
        .collect();
    let changed: Vec<_> = changed.iter().map(|line| line[1..].trim()).collect();
    assert_eq!(
        changed,
        [
            "content: one",
            "content: two",
            "command: serve second",
            "command: serve third"
        ]
    );
}

#[test]
fn an_earlier_revisions_objects_are_pruned_by_a_charm_that_has_none() {
    let earlier = charm("", "[{name: all, templates: [a.yaml]}]");
    earlier.write("templates/a.yaml", &config_map("a").replace("$VALUE", "a"));
    let later = plain();
    earlier.model_with(QUICK).play(&format!(
        "[deploy: {{trust: true}}, refresh: {{charm: {}}}, expect: {{status: active, absent: [ConfigMap/a]}}]",
        later.path().display()
    ));
}

#[test]
fn render_images_and_lint_know_containers() {
    let charm = plain();
    let rendered = charm.command().args(["render", "-o", "json"]).succeeds();
    let rendered: Value = serde_json::from_str(&rendered).unwrap();
    assert_eq!(
        rendered[0]["layer"]["services"]["web"]["command"],
        "serve first"
    );
    assert_eq!(
        rendered[0]["files"],
        json!({"/etc/app.conf": {"mode": "644", "content": "one"}})
    );
    assert_eq!(
        charm.command().arg("images").succeeds(),
        "example.com/server:1\n"
    );
    charm.command().arg("lint").succeeds();

    for (layer, cause) in [
        (
            "services: {web: {startup: enabled, comand: a}}",
            "did you mean `command`?",
        ),
        ("service: {}", "did you mean `services`?"),
        (
            "services: {web: {command: {{ confg.value }} } }",
            "`confg` is not defined",
        ),
        ("checks: {up: {period: 1s}}", "needs one of `http`"),
    ] {
        charm.write("templates/layer.j2", layer);
        let findings = charm.command().arg("lint").exits_with(1);
        assert!(findings.contains(cause), "{findings}");
    }
    for (container, cause) in [
        ("srver: {}", "did you mean `server`?"),
        ("server: {files: {etc/a: {content: a}}}", "must be absolute"),
        (
            "server: {files: {/a: {content: a, mode: '999'}}}",
            "three octal digits",
        ),
        ("server: {files: {/a: {content: a, mode: 0600}}}", "mode"),
        ("server: {files: {/a: {}}}", "give one of"),
    ] {
        let charm = self::charm("", &format!("[{{name: run, containers: {{{container}}}}}]"));
        charm.command().arg("render").fails_with(cause);
    }
}

#[test]
fn a_container_that_is_not_awaited_still_shows_and_a_new_pod_starts_behind_a_failed_step() {
    let steps = format!(
        "[{{name: first, templates: [first.yaml]}}, {{name: run, wait: false, containers: {{{SERVER}}}}}, {{name: last}}]"
    );
    let charm = charm("", &steps);
    let first = "{apiVersion: v1, kind: ConfigMap, metadata: {name: first, labels: {file: {{ config.file }} } } }";
    charm.write("templates/first.yaml", first);
    charm.model_with(QUICK).play(
        "
        - deploy: {trust: true}
        - pebble: {command: second, exits: {output: no such mode}}
        - config: {value: second}
        - expect: {status: blocked, message: no such mode}
        - config: {value: third, file: not a label}
        - replace-pod
        - expect: {status: blocked, message: ConfigMap/first, container: {services: {web: active}}}
        ",
    );
}
