//! Actions of a charm's own, and `kubecharm run`. What needs a container is in `checks/real`.

use serde_json::json;

use crate::{
    fixtures::{deployed, deployment},
    harness::Charm,
    output::Run,
    shell::Shell,
};

fn charm() -> Charm {
    let spec = r#"
name: app
summary: s
description: d
generated: {admin: {password: {initial: "'open-sesame'"}}}
steps: [{name: web, templates: [web.yaml]}]
actions:
  get-password: {results: {password: generated.admin, nothing: none}}
  back-up:
    steps:
      - name: find
        lookups: {web: {api-version: apps/v1, kind: Deployment, name: params.of}}
        wait-for: lookups.web
        wait-message: "params.of ~ ' is not there, ' ~ generated.admin"
        timeout: 1s
        checks: [{that: lookups.web.spec.replicas < params.most, message: "'too many'"}]
      - {name: copy, job: job.j2}
      - {name: never, when: false, job: job.j2}
    results: {job: ran.copy.name, steps: ran | list}
  shell:
    steps: [{name: run, exec: {container: "'main'", command: ["'true'"]}}]
"#;
    let actions = "{get-password: {}, shell: {}, pause: {}, resume: {}, restart: {}, list-resources: {}, list-images: {},
      diff: {}, rotate: {params: {name: {type: string}}},
      back-up: {required: [of], params: {of: {type: string}, most: {type: integer, default: 5}, image: {type: string, default: copy}}}}";
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: copy},
      spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: {{ params.image }} }]} } } }";
    Charm::new(&[
        ("charm.yaml", spec),
        ("actions.yaml", actions),
        ("templates/web.yaml", &deployment().replace("$VALUE", "web")),
        ("templates/job.j2", job),
    ])
}

#[test]
fn an_action_waits_checks_runs_a_job_once_and_gives_results() {
    let mut model = deployed(&charm());
    let hooks = model.play(
        r#"
        - action: get-password
        - expect: {results: {password: open-sesame, nothing: null}, wrote: []}
        - action: {name: back-up, params: {of: other}}
        - expect: {failed: 'time is up: other is not there, ***', wrote: []}
        - action: {name: back-up, params: {of: web, most: 1}}
        - expect: {failed: too many, wrote: []}
        - action: {name: back-up, params: {of: web}}
        - expect: {results: {steps: '["copy"]'}, status: active}
        "#,
    );
    let requests = &hooks.last().unwrap().requests;
    let creates = requests.iter().filter(|request| request.method == "POST");
    assert_eq!(creates.count(), 1);
    model.play(
        "
        - node: {image: broken, crash: {code: 3}}
        - action: {name: back-up, params: {of: web, image: broken}}
        - expect: {failed: it failed (BackoffLimitExceeded)}
        - node: {image: typo, pods: ImagePullBackOff}
        - action: {name: back-up, params: {of: web, image: typo}}
        - expect: {failed: it cannot start}
        ",
    );
    assert_eq!(model.list("Job", "").len(), 0);
}

#[test]
fn run_does_any_action_without_juju() {
    let charm = charm();
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let too_early = shell.run("run get-password").output().unwrap();
    assert_eq!(too_early.status.code(), Some(3));
    shell.report("up", 0);
    assert_eq!(
        shell.run("run get-password").succeeds(),
        "password: open-sesame\n"
    );
    let results = shell.report("run back-up of=web most=2", 0);
    assert!(results["job"].as_str().unwrap().starts_with("copy-"));
    for (words, message) in [
        ("run back-up", "\"of\" is a required property"),
        ("run back-up of=web most=many", "is not of type \"integer\""),
        ("run back-up web", "KEY=VALUE"),
        ("run backup", "did you mean `back-up`"),
        ("run shell", "needs a `pod`"),
    ] {
        shell.run(words).fails_with(message);
    }

    assert_eq!(shell.report("run list-resources", 0)["total"], "1");
    assert_eq!(
        shell.report("run list-images", 0),
        json!({"images": "copy\nweb\n", "total": "2"})
    );
    assert_eq!(shell.report("run diff", 0)["changed"], "0");
    shell.report("run pause", 0);
    shell.run("run rotate name=admin").fails_with("paused");
    shell.report("run resume", 0);
    assert_eq!(
        shell.report("run restart", 0)["restarted"]
            .as_str()
            .map(str::lines)
            .map(Iterator::count),
        Some(1)
    );
    shell.report("run rotate name=admin", 0);
    assert_ne!(
        shell.report("run get-password", 0)["password"],
        "open-sesame"
    );
}

#[test]
fn a_timeout_beyond_the_clock_is_no_crash() {
    let charm = charm();
    let spec = std::fs::read_to_string(charm.path().join("charm.yaml")).unwrap();
    charm.write(
        "charm.yaml",
        &spec.replace("timeout: 1s", "timeout: 300000000000y"),
    );
    deployed(&charm).play(
        r#"[action: {name: back-up, params: {of: web}}, expect: {results: {steps: '["copy"]'}}]"#,
    );
}
