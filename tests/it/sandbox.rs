//! The sandbox itself. Shell scripts serve as charms, so that the agent plays no part.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use kubecharm::sandbox::{Effect, Exit, PatchKind};
use serde_json::json;

use crate::harness::{Charm, Model, block_on};
use crate::output::Run;
use kubecharm::sandbox::Scenario;

const METADATA: &str = "{name: app, requires: {db: {interface: sql}}}";
const DEPLOY: &str = "[deploy: {charm: app.charm, trust: true}]";

/// A folder with `app.charm`, whose dispatch runs `script`.
fn scripted(script: &str) -> Charm {
    let charm = Charm::of_templates(&[("empty.yaml", "")]);
    let dispatch = format!("#!/bin/sh\nset -e\nhook=${{JUJU_DISPATCH_PATH#*/}}\n{script}");
    let config = "options: {count: {type: int, default: 1}, key: {type: secret}}";
    let actions = "greet: {params: {who: {type: string, default: world}}}";
    let files = [
        ("dispatch", &*dispatch),
        ("config.yaml", config),
        ("actions.yaml", actions),
    ];
    charm.write_archive(
        "app.charm",
        &[&files[..], &[("metadata.yaml", METADATA)]].concat(),
    );
    charm.write_archive(
        "no-db.charm",
        &[&files[..], &[("metadata.yaml", "name: app")]].concat(),
    );
    charm
}

/// Sends a request with the application's own credentials, as a hook would.
fn as_charm(
    model: &Model,
    token: &str,
    request: http::Request<Vec<u8>>,
) -> kube::Result<serde_json::Value> {
    let (_, session) = model.connect();
    block_on(async {
        session
            .endpoint()
            .client(Some(token))
            .unwrap()
            .request(request)
            .await
    })
}

fn model_and_token(settings: &str, deploy: &str) -> (Model, String) {
    let charm = scripted(r#"cat "$KUBECHARM_SERVICE_ACCOUNT_DIR/token""#);
    let mut model = charm.model_with(settings);
    let token = model.play(deploy)[0].stdout.clone();
    (model, token)
}

fn post(path: &str, body: &serde_json::Value) -> http::Request<Vec<u8>> {
    http::Request::post(path)
        .header("content-type", "application/json")
        .body(body.to_string().into())
        .unwrap()
}

#[test]
fn hooks_come_in_jujus_order() {
    let charm = scripted(r#"[ $hook != upgrade-charm ] || [ ! -e left-over ]; touch left-over"#);
    charm.model().play(
        "
        - deploy: {charm: app.charm}
        - expect: {hooks: [install, leader-elected, config-changed, start], present: [StatefulSet/app]}
        - config: {count: 1}
        - expect: {hooks: []}
        - config: {count: two}
        - expect: {refused: expected int}
        - integrate: db
        - expect: {hooks: [db-relation-created, db-relation-joined, db-relation-changed]}
        - scale: 2
        - expect:
            hooks: [install, db-relation-created, config-changed, start, db-relation-joined, db-relation-changed]
        - refresh
        - expect: {unit: 1, hooks: [stop, upgrade-charm, config-changed, start]}
        - elect: 1
        - scale: 1
        - expect: {hooks: [db-relation-departed, db-relation-broken, stop, remove, leader-elected]}
        - remove
        - expect: {absent: [StatefulSet/app, ClusterRole/$MODEL-app]}
        ",
    );
}

#[test]
fn a_refresh_may_not_drop_a_related_endpoint() {
    scripted("").model().play(
        "
        - deploy: {charm: app.charm}
        - integrate: db
        - refresh: {charm: no-db.charm}
        - expect: {refused: would break relation, hooks: []}
        - remove-relation: db
        - refresh: {charm: no-db.charm}
        ",
    );
}

#[test]
fn only_a_successful_hook_commits() {
    let charm = scripted(
        r#"
        for id in $(relation-ids db); do
            relation-set -r $id --app count=$(config-get count) host="$(relation-get -r $id --app host remote)"
        done
        [ $(config-get count) != 2 ]"#,
    );
    charm.model().play(
        "
        - deploy: {charm: app.charm}
        - integrate: {endpoint: db, app-data: {host: h}}
        - config: {count: 2}
        - expect: {status: error, relation: {endpoint: db, app-data: {count: 1, host: h}}}
        - config: {count: 3}
        - expect: {status: error, hooks: []}
        - resolve
        - expect: {hooks: [config-changed, config-changed], relation: {endpoint: db, app-data: {count: '3'}}}
        ",
    );
}

#[test]
fn secrets_and_actions_reach_the_charm() {
    let charm = scripted(
        r#"
        case $hook in
            greet) action-set said.to=$(action-get who); action-set Bad=key || action-fail "bad key";;
            config-changed|secret-changed) status-set active $(secret-get $(config-get key) word --refresh);;
        esac"#,
    );
    charm.model().play(
        "
        - {secret: {name: s, content: {word: one}}, app: app}
        - deploy: {charm: app.charm, config: {key: 'secret:s'}}
        - secret: {name: s, content: {word: two}}
        - expect: {hooks: [secret-changed], status: active, message: two}
        - action: greet
        - expect: {results: {said: {to: world}}, failed: bad key}
        - action: {name: greet, params: {who: 1}}
        - expect: {refused: is not of type}
        ",
    );
}

#[test]
fn trust_is_real_rbac() {
    let (mut model, token) = model_and_token("", "[deploy: {charm: app.charm}]");
    let request = post(
        &format!("/api/v1/namespaces/{}/configmaps", model.name()),
        &json!({"metadata": {"name": "a"}}),
    );
    assert!(
        as_charm(&model, &token, request.clone())
            .unwrap_err()
            .to_string()
            .contains("forbidden")
    );
    model.play("[trust: true]");
    as_charm(&model, &token, request).unwrap();
}

#[test]
fn juju_labels_and_sweeps_by_its_version() {
    for (version, swept) in [("3.6.9", ""), ("3.6.11", "plain helm"), ("3.6.14", "plain")] {
        let (mut model, token) = model_and_token(&format!("juju-version: {version}"), DEPLOY);
        let cases = [
            ("plain", json!(null)),
            ("helm", json!({"app.kubernetes.io/managed-by": "helm"})),
            (
                "opted-out",
                json!({"model.juju.is/disable-webhook": "true"}),
            ),
        ];
        let group = format!("{}.example.com", model.name());
        for (name, labels) in &cases {
            let crd = json!({
                "metadata": {"name": format!("{name}.{group}"), "labels": labels},
                "spec": {
                    "group": group, "scope": "Namespaced", "names": {"kind": format!("K{name}"), "plural": name},
                    "versions": [{
                        "name": "v1", "served": true, "storage": true,
                        "schema": {"openAPIV3Schema": {"type": "object"}},
                    }],
                },
            });
            as_charm(
                &model,
                &token,
                post(
                    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                    &crd,
                ),
            )
            .unwrap();
        }
        model.play("[remove]");
        for (name, _) in cases {
            let fate = if swept.contains(name) {
                "absent"
            } else {
                "present"
            };
            model.play(&format!(
                "[expect: {{{fate}: [CustomResourceDefinition/{name}.{group}]}}]"
            ));
        }
    }
}

#[test]
fn the_node_runs_every_kind_of_workload() {
    let mut model = scripted("").model();
    let (labels, containers) = (json!({"a": "b"}), json!([{"name": "c", "image": "web:1"}]));
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        model.apply(&json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "w"}, "spec": spec}), "test");
    }
    model.play(
        "
        - apply: {apiVersion: batch/v1, kind: Job, metadata: {name: w},
                  spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: job}]}}}}
        - apply: {apiVersion: v1, kind: Service, metadata: {name: w}, spec: {type: LoadBalancer, ports: [port: 80]}}
        - apply: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: w},
                  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
        - expect:
            objects:
              Deployment/w: {status: {readyReplicas: 1}}
              StatefulSet/w: {status: {readyReplicas: 1}}
              DaemonSet/w: {status: {numberReady: 1}}
              Job/w: {status: {succeeded: 1}}
              Service/w: {status: {loadBalancer: {ingress: [{}]}}}
              PersistentVolumeClaim/w: {status: {phase: Bound}}
        - node: {image: web, pods: OOMKilled}
        - expect:
            objects:
              Deployment/w: {status: {readyReplicas: null}}
              Pod/w-0: {status: {containerStatuses: [lastState: {terminated: {reason: OOMKilled}}]}}
        - node: {image: web, pods: Ready}
        - expect: {objects: {Deployment/w: {status: {readyReplicas: 1}}}}
        - delete: StatefulSet/w
        - expect: {absent: [Pod/w-0]}
        ",
    );
    let scale = json!({"spec": {"replicas": 3}});
    block_on(model.cluster().patch(
        &"Deployment/w".parse().unwrap(),
        Some("scale"),
        PatchKind::Merge,
        &scale,
        "hpa",
    ))
    .unwrap();
    model.play("[expect: {objects: {Deployment/w: {status: {readyReplicas: 3}}}}]");
}

#[test]
fn faults_strike_the_chosen_requests() {
    let mut model = scripted("").model();
    let (_, session) = model.connect();
    let client = block_on(async {
        session
            .endpoint()
            .client(Some(model.control_plane().admin_token()))
    })
    .unwrap();
    let path = format!("/api/v1/namespaces/{}/configmaps", model.name());
    let create = |name| {
        let request = client.request_text(post(&path, &json!({"metadata": {"name": name}})));
        block_on(async { tokio::time::timeout(Duration::from_secs(2), request).await })
            .map_or("timeout".into(), |answer| format!("{answer:?}"))
    };

    model.play("[fault: {effect: 429, retry-after: 1, path: configmaps, skip: 1, times: 1}]");
    assert!(
        create("a").starts_with("Ok")
            && create("b").contains("TooManyRequests")
            && create("c").starts_with("Ok")
    );
    model.play("[fault: {effect: lose-reply, times: 1}, fault: {effect: reset, times: 1}, fault: {effect: hang}]");
    assert!(create("d").contains("ConnectionReset") && create("e").contains("ConnectionReset"));
    assert_eq!(create("f"), "timeout");
    model.play("[fault: {effect: refuse}, sleep: 200ms]");
    assert!(create("g").contains("ConnectionRefused"));
    model.play("[clear-faults, sleep: 200ms]");
    assert!(create("h").starts_with("Ok"));
    model.play("[expect: {present: [ConfigMap/d, ConfigMap/h], absent: [ConfigMap/b, ConfigMap/e, ConfigMap/f]}]");

    model.play("[fault: {effect: expire-watch}]");
    let watch = http::Request::get(format!("{path}?watch=true"))
        .body(Vec::new())
        .unwrap();
    assert!(
        block_on(client.request_text(watch))
            .unwrap()
            .contains("Expired")
    );
    assert_eq!(
        session.requests().last().unwrap().fault,
        Some(Effect::ExpireWatch)
    );
}

#[test]
fn a_killed_hook_runs_again() {
    let mut model = scripted("[ -e again ] || { touch again; kill -KILL $$; }").model();
    let hooks = model.play(DEPLOY);
    assert_eq!(
        hooks.iter().map(|hook| hook.exit).collect::<Vec<_>>(),
        [Exit::Killed]
    );
    model.play("[resolve, expect: {hooks: [install, leader-elected, config-changed, start]}]");
}

#[test]
fn a_fault_kills_the_hook_before_or_after_its_write() {
    let charm = scripted(
        r#"
        cd "$KUBECHARM_SERVICE_ACCOUNT_DIR"
        [ $hook = update-status ] || exit 0
        for name in a b c; do
            curl -s --cacert ca.crt -H "Authorization: Bearer $(cat token)" -H "Content-Type: application/json" \
                -d "{\"metadata\": {\"name\": \"$name\"}}" \
                https://127.0.0.1:$KUBERNETES_SERVICE_PORT/api/v1/namespaces/$JUJU_MODEL_NAME/configmaps
        done"#,
    );
    for (effect, wrote) in [
        ("kill-before", "ConfigMap/a"),
        ("kill-after", "ConfigMap/a, ConfigMap/b"),
    ] {
        let mut model = charm.model();
        model.play(DEPLOY);
        let steps = format!(
            "[fault: {{effect: {effect}, skip: 1}}, update-status, expect: {{wrote: [{wrote}]}}]"
        );
        assert_eq!(model.play(&steps)[0].exit, Exit::Killed);
        model.play(
            "[resolve, expect: {hooks: [update-status], present: [ConfigMap/b, ConfigMap/c]}]",
        );
    }
}

#[test]
fn a_failed_expectation_exits_with_the_difference() {
    let charm = scripted("status-set blocked 'no database'");
    charm.write(
        "scenarios/default.yaml",
        "
        - deploy: {charm: app.charm}
        - expect: {status: active, objects: {Service/app: {spec: {type: NodePort}}}}
        ",
    );
    let output = charm.command().arg("try").output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        stderr.contains("app/0: expected active, found blocked: no database"),
        "{stderr}"
    );
    assert!(
        stderr.contains(r#"Service/app .spec.type: expected "NodePort", found "ClusterIP""#),
        "{stderr}"
    );
}

#[test]
fn a_misspelt_step_is_refused_before_anything_starts() {
    let charm = scripted("");
    charm.write(
        "scenarios/default.yaml",
        "[deploy, expect: {statos: active}]",
    );
    let output = charm.command().arg("try").output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.stdout.is_empty() && stderr.contains("step 2") && stderr.contains("`status`?"),
        "{stderr}"
    );
}

#[test]
fn nothing_outlives_a_sigkill() {
    let charm = scripted("");
    charm.write(
        "scenarios/default.yaml",
        "[api-server: stop, api-server: start, deploy: {charm: app.charm}]",
    );
    let mut child = charm
        .command()
        .args(["try", "--keep"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let kubeconfig = lines
        .find_map(|line| Some(line.split_once("KUBECONFIG=")?.1.to_owned()))
        .unwrap();
    let folder = Path::new(&kubeconfig).ancestors().nth(2).unwrap();
    let servers = || {
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let folders =
            processes.filter_map(|process| fs::read_link(process.path().join("cwd")).ok());
        folders
            .filter(|cwd| {
                cwd.to_string_lossy()
                    .contains(folder.file_name().unwrap().to_str().unwrap())
            })
            .count()
    };
    assert_eq!(servers(), 3);

    child.kill().unwrap();
    child.wait().unwrap();
    let killed = Instant::now();
    while servers() > 0 || folder.exists() {
        assert!(
            killed.elapsed() < Duration::from_secs(20),
            "something was left behind"
        );
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn an_expectation_that_cannot_fail_is_refused() {
    for empty in ["expect", "expect: {}", "expect: {within: 1s, present: []}"] {
        let refusal = Scenario::parse(&format!("[{empty}]")).err().unwrap();
        assert!(format!("{refusal:#}").contains("asks for nothing"));
    }
}

#[test]
fn a_fault_that_never_struck_is_reported() {
    let charm = crate::fixtures::charm(&[&crate::fixtures::config_map("a")]);
    let scenario = "
        - fault: {effect: 429, path: configmaps, times: 1}
        - expect: {struck: false}
        - deploy: {trust: true}
        - expect: {struck: true}
        - fault: {effect: reset, method: PATCH, path: nowhere}
        - clear-faults
        - fault: {effect: 500, path: nowhere}
        - update-status
        ";
    charm.write("scenarios/default.yaml", scenario);
    let output = charm.command().arg("try").succeeds();
    let warnings: Vec<_> = output
        .lines()
        .filter(|line| line.contains("never"))
        .collect();
    assert_eq!(
        warnings,
        [
            "  warning: the fault reset on PATCH nowhere never struck",
            "  warning: the fault 500 on nowhere never struck",
        ]
    );
    let failure = charm
        .model()
        .try_play("[fault: {effect: hang}, expect: {struck: true}]");
    assert!(format!("{:#}", failure.err().unwrap()).contains("the fault hang never struck"));
}
