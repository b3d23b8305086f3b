//! Hook tools that fail or refuse, and commits that Juju refuses after the hook has ended.

use kubecharm::sandbox::HookRun;

use crate::{
    fixtures::{JUJUS, deployed, deployed_with},
    harness::{Charm, Model},
    output::Run,
};

const JUJU_3: &str = "juju-version: 3.6.26";
const CERTIFICATE: &str = "requires: {tls: tls-certificates},
  relations: {tls: {use: tls-certificates, with: {names: [config.value]}}}";
const MANIFESTS: &str = "requires: {out: kubernetes_manifest, db: any},
  relations: {db: {}, out: {use: kubernetes-manifest, with: {objects: '[config.value]'}}}";
const SHARED: &str = r#"secrets: {kubernetes_manifests: {content: {manifests: '["first"]'}}}"#;

/// A sidecar charm, whose file `/shown` has the value of that expression.
fn charm(rest: &str, shown: &str) -> Charm {
    let spec = format!(
        "{{name: app, summary: s, description: d, containers: {{server: {{}}}}, {rest},
          steps: [{{name: run, containers: {{server: {{layer: layer.yaml, files: {{/shown: {{content: {shown:?}}}}}}}}}}}]}}"
    );
    Charm::new(&[
        ("charm.yaml", &spec),
        (
            "config.yaml",
            "options: {value: {default: first}, ratio: {type: float, default: 1}}",
        ),
        (
            "templates/layer.yaml",
            "services: {web: {override: replace, startup: enabled, command: serve}}",
        ),
    ])
}

fn with_certificate() -> Model {
    let charm = charm(
        CERTIFICATE,
        "relations.tls[0].data.key if relations.tls else none",
    );
    let mut model = deployed_with(&charm, "timeout-scale: 0.05");
    model.play("[integrate: tls, expect: {container: {files: {/shown: {contains: PRIVATE KEY}}}}]");
    model
}

fn calls_of(tool: &str, hooks: &[HookRun]) -> usize {
    let calls = hooks.iter().flat_map(|hook| &hook.tool_calls);
    calls
        .filter(|call| call.tool == tool && call.error.is_none())
        .count()
}

/// The steps that put the unit in error, with `config-changed` as the hook that failed.
const IN_ERROR: &str = "tool-fault: {tool: status-set, error: shut down}, config: {ratio: 2}, expect: {status: error}, clear-faults";

#[test]
fn a_secret_that_cannot_be_read_is_not_taken_for_one_that_is_absent() {
    let mut model = with_certificate();
    let request = model.relation_data("app", "tls", None).unwrap();
    for error in ["permission denied", "secret \"a\" not found"] {
        let hooks = model.play(&format!(
            "
            - tool-fault: {{tool: secret-get, error: '{error}', times: 1}}
            - update-status
            - expect: {{status: waiting, wrote: [], container: {{files: {{/shown: {{contains: PRIVATE KEY}}}}}}}}
            - update-status
            - expect: {{status: active, wrote: []}}
            "
        ));
        assert_eq!(
            calls_of("secret-add", &hooks) + calls_of("secret-set", &hooks),
            0
        );
        assert_eq!(model.relation_data("app", "tls", None).unwrap(), request);
    }
}

#[test]
fn a_relation_that_the_agent_still_lists_does_not_keep_the_live_one_from_being_served() {
    with_certificate().play(&format!(
        "[{IN_ERROR}, remove-relation: {{endpoint: tls, force: true}}, resolve,
          expect: {{container: {{files: {{/shown: null}}}}}},
          integrate: {{endpoint: tls, remote: second}},
          expect: {{status: active, container: {{files: {{/shown: {{contains: PRIVATE KEY}}}}}}}}]"
    ));
}

#[test]
fn a_relation_that_cannot_be_read_holds_up_only_what_rests_on_it() {
    let rest = r#"requires: {db: any, plain: any, derived: any}, computed: {host: "relations.db[0].data.host if relations.db else 'none'"},
      relations: {db: {}, plain: {publish: {value: config.value}}, derived: {publish: {host: host}}}"#;
    deployed_with(&charm(rest, "host"), "timeout-scale: 0.05").play(
        "
        - integrate: {endpoint: db, remote: database, app-data: {host: a}}
        - integrate: plain
        - integrate: derived
        - tool-fault: {tool: relation-get, argument: database, error: connection is shut down}
        - update-status
        - config: {value: second}
        - expect: {status: waiting, message: relation `db`, wrote: []}
        - expect: {relation: {endpoint: plain, app-data: {value: second}}}
        - expect: {relation: {endpoint: derived, app-data: {host: a}}}
        ",
    );
}

#[test]
fn a_secret_is_not_granted_where_juju_would_refuse_the_hook() {
    let charm = charm(MANIFESTS, "none");
    deployed_with(&charm, JUJU_3).play(&format!(
        "
        - integrate: {{endpoint: out, remote: dispatcher, offer: theirs}}
        - expect:
            status: blocked
            message: [the offer dispatcher, juju offer app:out]
            relation: {{endpoint: out, app-data: {{is_secret: null, kubernetes_manifests: null}}}}
        - integrate: {{endpoint: out, remote: local}}
        - expect: {{relation: {{endpoint: out, remote: local, {SHARED}}}}}
        - remove-relation: {{endpoint: out, remote: dispatcher, force: true}}
        - integrate: {{endpoint: out, remote: consumer, offer: ours}}
        - expect: {{status: active, relation: {{endpoint: out, remote: consumer, {SHARED}}}}}
        "
    ));
}

#[test]
fn a_grant_that_juju_refuses_all_the_same_does_not_fail_the_retry() {
    // The relation is dying by the time that the unit hears of it, and no tool says so.
    deployed_with(&charm(MANIFESTS, "none"), JUJU_3).play(&format!(
        "[tool-fault: {{tool: secret-add, error: shut down}}, integrate: out, {IN_ERROR}, remove-relation: out,
          resolve, expect: {{status: error, log: not alive}},
          resolve, expect: {{status: active}}]"
    ));
}

#[test]
fn peers_share_a_secret_without_a_grant() {
    let charm = charm(
        "peers: {all: token}, relations: {all: {use: own}}",
        "relations.all and relations.all[0].data.token",
    );
    let interface = "{summary: s, interface: token, shares: {credentials: 'token: abc'}, secrets: [credentials], gives: {token: secret?}}";
    charm.write("interfaces/own.yaml", interface);
    for version in JUJUS {
        charm.model_with(&format!("juju-version: {version}, timeout-scale: 0.05")).play(
            "[deploy: {units: 2}, expect: {unit: 1, status: active, container: {files: {/shown: {content: abc}}}}]",
        );
    }
}

#[test]
fn an_address_stays_published_while_juju_cannot_say_it() {
    let rest = "provides: {metrics: prometheus_scrape}, requires: {db: any},
      relations: {db: {}, metrics: {use: prometheus, with: {ports: [80]}}}";
    deployed(&charm(rest, "none")).play(
        "
        - integrate: metrics
        - integrate: db
        - remove-relation: {endpoint: db, force: true}
        - expect: {status: active, relation: {endpoint: metrics, unit-data: {prometheus_scrape_unit_address: 127.66.0.1}}}
        ",
    );
}

#[test]
fn a_later_hook_removes_the_secret_of_a_relation_whose_last_hook_could_not() {
    let mut model = deployed(&charm(MANIFESTS, "none"));
    let hooks = model.play(
        "
        - integrate: {endpoint: out, remote: stays}
        - integrate: {endpoint: out, remote: goes}
        - tool-fault: {tool: goal-state, error: application not found}
        - remove-relation: {endpoint: out, remote: goes}
        - clear-faults
        ",
    );
    assert_eq!(calls_of("secret-remove", &hooks), 0);
    let hooks = model.play(&format!(
        "[update-status, update-status, expect: {{relation: {{endpoint: out, {SHARED}}}}}]"
    ));
    assert_eq!(calls_of("secret-remove", &hooks), 1);
}

#[test]
fn old_content_of_a_shared_secret_is_removed() {
    deployed(&charm(MANIFESTS, "none")).play(
        "
        - integrate: out
        - config: {value: second}
        - config: {value: third}
        - expect: {relation: {endpoint: out, secrets: {kubernetes_manifests: {revisions: 1}}}}
        ",
    );
}

#[test]
fn an_inherited_secret_that_expires_is_replaced_once() {
    let charm = charm(MANIFESTS, "none");
    let metadata = "{name: app, summary: s, description: d, requires: {out: kubernetes_manifest}}";
    let dispatch = r#"
        #!/bin/sh -e
        [ "$JUJU_HOOK_NAME" = out-relation-created ] || exit 0
        printf %s '{"manifests": "[\"first\"]"}' >content
        uri=$(secret-add --expire 1ms --file content)
        secret-grant "$uri" -r "$JUJU_RELATION_ID"
        relation-set --app kubernetes_manifests="$uri"
        "#;
    charm.write_archive(
        "old.charm",
        &[("metadata.yaml", metadata), ("dispatch", dispatch)],
    );
    charm.model().play(&format!(
        "
        - deploy: {{charm: old.charm}}
        - integrate: out
        - refresh: {{charm: .}}
        - update-status
        - expect: {{hooks: [secret-expired, update-status]}}
        - update-status
        - expect: {{hooks: [update-status], relation: {{endpoint: out, {SHARED}}}}}
        "
    ));
}

#[test]
fn a_follower_is_not_told_that_nothing_is_published() {
    let rest = "provides: {out: any}, relations: {out: {publish: {value: config.value}}}";
    charm(rest, "juju.published.out.value | default('nothing')")
        .model_with("timeout-scale: 0.05")
        .play(
            "
        - deploy: {units: 2}
        - integrate: out
        - update-status
        - expect: {unit: 0, container: {files: {/shown: {content: first}}}}
        - expect: {unit: 1, status: blocked, message: only the leader}
        ",
        );
}

#[test]
fn a_float_is_a_float_however_it_was_printed() {
    let charm = charm("version: a", "config.ratio ~ ' ' ~ defaults.ratio");
    assert!(charm.command().arg("render").succeeds().contains("1.0 1.0"));
    deployed(&charm)
        .play("[config: {ratio: 2.0}, expect: {container: {files: {/shown: {content: 2.0 1.0}}}}]");
}
