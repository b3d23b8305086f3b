//! A generated value is for ever, until someone rotates it. A rotation reaches servers, then clients.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use crate::{
    fixtures::{create, deployed},
    harness::{Charm, Model},
    output::Run,
    shell::{Shell, assert_shows},
};

const VAULT: &str = "Secret/kubecharm.app.generated";
const INVENTORY: &str = "Secret/kubecharm.app";
const SECRET: &str = "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {hash: {{ generated.admin | sha256 }} } }";
const FROM_SECRET: &str =
    "env: [{name: HASH, valueFrom: {secretKeyRef: {name: login, key: hash} } }]";

fn workload(name: &str, image: &str, more: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{run: {name}}} }},
          template: {{metadata: {{labels: {{run: {name}}} }}, spec: {{containers: [{{name: main, image: {image}, {more} }}]}} }} }} }}"
    )
}

/// It publishes the password. Its second step is `server`, behind a Deployment whose image is an option.
fn charm(generated: &str, server: &str) -> Charm {
    let spec = format!(
        "{{name: app, summary: s, description: d, generated: {{{generated}}}, provides: {{db: any}},
          containers: {{server: {{resource: image}}}}, resources: {{image: {{type: oci-image, upstream-source: 'db:1'}}}},
          relations: {{db: {{publish: {{password: generated.admin}}}}}},
          steps: [{{name: first, templates: [first.yaml]}}, {{name: server, {server}}}]}}"
    );
    Charm::new(&[
        ("charm.yaml", &spec),
        (
            "config.yaml",
            "options: {image: {default: good}, removal-policy: {default: keep-data}}",
        ),
        ("actions.yaml", "rotate: {params: {name: {type: string}}}"),
        (
            "templates/first.yaml",
            &workload("first", "{{ config.image }}", ""),
        ),
        (
            "templates/server.yaml",
            &format!("{SECRET}\n---\n{}", workload("server", "db", FROM_SECRET)),
        ),
    ])
}

fn with_secret() -> Charm {
    charm("admin: {password: {}}", "templates: [server.yaml]")
}

fn stored(model: &Model) -> String {
    let encoded = model.get(VAULT)["data"]["admin"].take();
    String::from_utf8(BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap()
}

fn published(model: &Model) -> String {
    model.relation_data("app", "db", None).unwrap()["app"]["password"].clone()
}

fn generation(model: &Model, name: &str) -> Value {
    model.get(&format!("Deployment/{name}"))["metadata"]["generation"].take()
}

#[test]
fn a_published_password_outlasts_scaling_to_zero_and_removal() {
    let mut model = deployed(&with_secret());
    model.play("[integrate: db]");
    let first = published(&model);
    model.play("[scale: 0, expect: {absent: [Secret/login]}, scale: 1]");
    assert_eq!(published(&model), first);
    model.play("[remove, deploy: {trust: true}, integrate: db]");
    assert_eq!(published(&model), first);
    model.play(&format!(
        "[config: {{removal-policy: delete-all}}, remove, expect: {{absent: [{VAULT}]}}]"
    ));
}

#[test]
fn a_lost_value_blocks_until_it_is_restored_or_rotated() {
    let drop_key = format!("patch: {{object: {VAULT}, merge: {{data: {{admin: null}}}}}}");
    for loss in [
        format!("delete: {VAULT}"),
        format!("delete: {VAULT}, delete: {INVENTORY}"),
        drop_key,
    ] {
        let mut model = deployed(&with_secret());
        model.play("[integrate: db]");
        let (first, secret) = (published(&model), model.get("Secret/login"));
        // A backup that goes by the application's label has the values too.
        let mut labels = secret["metadata"]["labels"].as_object().unwrap().keys();
        let label = labels
            .find(|key| key.starts_with("kubecharm/owner"))
            .unwrap();
        assert_eq!(model.get(VAULT)["metadata"]["labels"][label], model.name());

        model.play(&format!("[{loss}, update-status, expect: {{status: blocked, message: 'rotate name=admin', wrote: []}}]"));
        assert_eq!(
            (published(&model), model.get("Secret/login")),
            (first.clone(), secret)
        );
        model.play("[action: {name: rotate, params: {name: admin}}, expect: {status: active}]");
        assert!(published(&model) != first && published(&model) == stored(&model));
    }
}

#[test]
fn an_initial_key_that_the_secret_lacks_blocks() {
    let generated = "admin: {password: {initial: {secret: \"'old'\", key: pasword}}}";
    let mut model = charm(generated, "templates: [server.yaml]").model();
    create(
        &mut model,
        "{apiVersion: v1, kind: Secret, metadata: {name: old}, stringData: {password: live}}",
    );
    model.play(&format!(
        "[deploy: {{trust: true}}, expect: {{status: blocked, message: 'did you mean `password`', absent: [{VAULT}]}}]"
    ));
}

#[test]
fn clients_get_a_rotated_password_only_once_the_server_has_it() {
    let container = "containers: {server: {files: {/password: {content: generated.admin}}}}";
    let mut model = charm("admin: {password: {}}", container).model_with("timeout-scale: 0.05");
    model.play("[node: {image: typo, pods: ImagePullBackOff}, deploy: {trust: true, units: 2}, integrate: db]");
    let agree_on = |model: &mut Model, password: &str| {
        assert_eq!(published(model), password);
        for unit in [0, 1] {
            let file = format!("{{files: {{/password: {{content: '{password}'}}}}}}");
            model.play(&format!("[expect: {{unit: {unit}, container: {file}}}]"));
        }
    };
    let first = stored(&model);
    model.play("[config: {image: typo}]");
    for _ in 0..2 {
        model.play("[action: {name: rotate, params: {name: admin}}, expect: {failed: ImagePullBackOff}, update-status]");
        agree_on(&mut model, &first);
    }
    model.play("[config: {image: good}, expect: {status: active}]");
    let second = stored(&model);
    assert_ne!(second, first);
    agree_on(&mut model, &second);

    model.play("[action: {name: rotate, params: {name: admin}}]");
    let third = stored(&model);
    agree_on(&mut model, &third);
    model.play("[update-status, expect: {wrote: []}]");
}

#[test]
fn a_rotation_rolls_the_pods_that_read_the_secret_once_however_it_is_cut_short() {
    let mut model = deployed(&with_secret());
    model.play("[integrate: db]");
    for skip in 0..7 {
        let before = (published(&model), generation(&model, "server"));
        let rotate = "action: {name: rotate, params: {name: admin}}";
        let _ = model.try_play(&format!(
            "[fault: {{effect: kill-after, skip: {skip}}}, {rotate}]"
        ));
        model.play("[clear-faults, hook: config-changed, expect: {status: active}, update-status, expect: {wrote: []}]");
        assert!(
            published(&model) != before.0 && published(&model) == stored(&model),
            "{skip}"
        );
        assert_eq!(
            generation(&model, "server"),
            before.1.as_u64().unwrap() + 1,
            "{skip}"
        );
    }
    assert_eq!(generation(&model, "first"), 1);
}

#[test]
fn status_tells_of_an_expired_certificate_and_a_raised_lifetime_holds() {
    let spec = |lifetime| {
        format!(
        "{{name: app, summary: s, description: d, generated: {{tls: {{certificate: {{service: app_name, lifetime: {lifetime}}}}}}},
          steps: [{{name: all, templates: [tls.yaml]}}]}}"
    )
    };
    let secret = "{apiVersion: v1, kind: ConfigMap, metadata: {name: tls}, data: {crt: {{ generated.tls.crt }} } }";
    let charm = Charm::new(&[("charm.yaml", &spec("3s")), ("templates/tls.yaml", secret)]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report("up", 0);
    model.play("[sleep: 3s]");
    assert_shows(
        &shell.run("status").exits_with(1),
        &["unhealthy", "generated.tls has expired"],
    );
    charm.write("charm.yaml", &spec("365d"));
    shell.report("up", 0);
    shell.report("status", 0);
    let crt = model.get("ConfigMap/tls")["data"]["crt"].take();
    let (_, pem) = x509_parser::pem::parse_x509_pem(crt.as_str().unwrap().as_bytes()).unwrap();
    assert_eq!(
        pem.parse_x509()
            .unwrap()
            .validity()
            .time_to_expiration()
            .unwrap()
            .whole_days(),
        364
    );
}

#[test]
fn no_other_command_makes_a_lost_value_look_new() {
    let charm = charm(
        "admin: {password: {}}, other: {password: {}}",
        "templates: [server.yaml]",
    );
    charm.write("actions.yaml", "{pause: {}, resume: {}}");
    for detour in [&["run rotate name=other"][..], &["run pause", "run resume"]] {
        let mut model = charm.model();
        let shell = Shell::new(charm.path(), &model);
        shell.report("up", 0);
        let secret = model.get("Secret/login")["data"].take();
        model.play(&format!("[delete: {VAULT}, delete: {INVENTORY}]"));
        for command in detour {
            shell.run(command).output().unwrap();
        }
        shell.run("up").fails_with("rotate name=admin");
        assert_eq!(model.get("Secret/login")["data"], secret);
    }
}

#[test]
fn a_failure_that_has_nothing_to_do_with_a_password_does_not_keep_it_from_clients() {
    let charm = charm(
        "admin: {password: {}}",
        "templates: [server.yaml]}, {name: last, templates: [last.yaml]",
    );
    let port = "{{ 99999 if config['removal-policy'] == 'keep-all' else 80 }}";
    charm.write("templates/last.yaml", &format!("{{apiVersion: v1, kind: Service, metadata: {{name: s}}, spec: {{ports: [port: {port} ]}} }}"));
    charm.write("actions.yaml", "{}");
    let mut model = deployed(&charm);
    model.play("[integrate: db, config: {removal-policy: keep-all}]");
    let first = published(&model);
    model.play("[action: {name: rotate, params: {name: admin}}, expect: {failed: Service/s}]");
    assert!(published(&model) != first && published(&model) == stored(&model));
}

#[test]
fn clients_wait_for_pods_that_only_the_user_replaces() {
    let charm = with_secret();
    let server = workload("server", "db", FROM_SECRET)
        .replace("Deployment", "StatefulSet")
        .replace(
            "spec: {selector",
            "spec: {updateStrategy: {type: OnDelete}, selector",
        );
    charm.write("templates/server.yaml", &format!("{SECRET}\n---\n{server}"));
    let mut model = deployed(&charm);
    model.play("[integrate: db]");
    let first = published(&model);
    model.play("[action: {name: rotate, params: {name: admin}}, expect: {failed: outdated pods of StatefulSet/server}, update-status, expect: {status: waiting}]");
    assert_eq!(published(&model), first);
    model.play("[delete: Pod/server-0, expect: {objects: {StatefulSet/server: {status: {updatedReplicas: 1, readyReplicas: 1}}}}, update-status, expect: {status: active}]");
    assert!(published(&model) != first && published(&model) == stored(&model));
}

#[test]
fn pods_roll_after_their_secret_even_if_that_is_in_a_later_step() {
    let charm = with_secret();
    charm.write(
        "templates/first.yaml",
        &workload("server", "db", FROM_SECRET),
    );
    charm.write("templates/server.yaml", SECRET);
    let mut model = deployed(&charm);
    model.play("[integrate: db]");
    let hooks = model.play("[action: {name: rotate, params: {name: admin}}]");
    let writes: Vec<_> = hooks.iter().flat_map(|hook| hook.writes()).collect();
    let last = |end: &str| {
        writes
            .iter()
            .rposition(|write| write.path.ends_with(end))
            .unwrap()
    };
    assert!(last("/secrets/login") < last("/deployments/server"));
    assert_eq!(published(&model), stored(&model));
    model.play("[update-status, expect: {status: active, wrote: []}]");
}
