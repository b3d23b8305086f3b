//! Passwords, certificates and tokens that are made once.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde_json::Value;

use crate::{
    fixtures::deployed,
    harness::{Charm, Model},
    output::Run,
    shell::Shell,
};

const VAULT: &str = "Secret/kubecharm.app.generated";
const PASSWORD: &str = "admin: {password: {length: 20}}";

/// It shows `value`, an expression, in the ConfigMap `shown`.
fn charm(generated: &str, value: &str, more: &str) -> Charm {
    let spec = format!(
        "{{name: app, summary: s, description: d, generated: {{{generated}}},
           steps: [{{name: all, templates: [a.yaml]}}], {more}}}"
    );
    let template = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: shown}}, data: {{value: {{{{ {value} }}}} }} }}"
    );
    Charm::new(&[
        ("charm.yaml", &spec),
        (
            "config.yaml",
            "options: {host: {default: a.example}, removal-policy: {default: keep-data}}",
        ),
        (
            "actions.yaml",
            "{rotate: {params: {name: {type: string}}}, diff: {}}",
        ),
        ("templates/a.yaml", &template),
    ])
}

fn shown(model: &Model) -> String {
    model.get("ConfigMap/shown")["data"]["value"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_password_is_stored_before_it_is_used_and_changes_only_when_it_is_rotated() {
    let mut model = charm(
        PASSWORD,
        "generated.admin ~ ' ' ~ generated.admin | bcrypt",
        "",
    )
    .model();
    model.play(&format!(
        "
        - fault: {{effect: kill-after}}
        - deploy: {{trust: true, units: 2}}
        - expect: {{present: [{VAULT}], absent: [ConfigMap/shown]}}
        - resolve
        "
    ));
    let first = shown(&model);
    let (password, hash) = first.split_once(' ').unwrap();
    assert!(password.len() == 20 && bcrypt::verify(password, hash).unwrap());
    assert_eq!(
        model.get(VAULT)["data"]["admin"],
        BASE64_STANDARD.encode(password)
    );
    model.play(&format!(
        "
        - fault: {{effect: 503, path: generated, times: 1}}
        - refresh
        - elect: 1
        - expect: {{status: active, wrote: []}}
        - action: {{name: rotate, params: {{name: other}}}}
        - expect: {{failed: admin}}
        - delete: ConfigMap/shown
        - action: diff
        - expect: {{results: {{changed: '1'}}, never-shown: {password}}}
        - update-status
        "
    ));
    assert_eq!(shown(&model), first);
    model.play("[action: {name: rotate, params: {name: admin}}]");
    assert!(!shown(&model).contains(password));
}

#[test]
fn two_runs_that_race_end_with_one_value_and_diff_stores_none() {
    let charm = charm(PASSWORD, "generated.admin", "");
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    assert_eq!(
        shell.writes_during(|| shell.run("diff").exits_with(1)),
        [""; 0]
    );
    assert!(
        charm
            .command()
            .arg("render")
            .succeeds()
            .contains("generated-admin")
    );
    for _ in 0..3 {
        let runs = [(); 2].map(|()| {
            shell
                .run("up -o json")
                .stdout(std::process::Stdio::null())
                .spawn()
                .unwrap()
        });
        for mut run in runs {
            run.wait().unwrap();
        }
        assert_eq!(
            model.get(VAULT)["data"]["admin"],
            BASE64_STANDARD.encode(shown(&model))
        );
        shell.run("diff").exits_with(0);
        shell.report("down --yes --removal-policy delete-all", 0);
        assert!(model.find(VAULT).is_none());
    }
}

#[test]
fn a_damaged_value_blocks_and_is_not_replaced() {
    let mut model = deployed(&charm(
        "tls: {certificate: {service: app_name}}",
        "generated.tls.crt",
        "",
    ));
    model.play(&format!(
        "
        - patch: {{object: {VAULT}, merge: {{data: {{tls.certificate: e30=}}}}}}
        - update-status
        - expect: {{status: blocked, message: [tls.certificate, damaged], wrote: []}}
        "
    ));
}

#[test]
fn a_refresh_keeps_the_password_that_the_replaced_charm_published() {
    let generated = "admin: {password: {initial: juju.published.db.password}},
      key: {password: {initial: {secret: app_name ~ '-old', key: key}}}, fresh: {password: {initial: juju.published.db.none}}";
    let more = "provides: {db: any}, relations: {db: {publish: {password: generated.admin}}}";
    let charm = charm(
        generated,
        "[generated.admin, generated.key, generated.fresh | length] | join(' ')",
        more,
    );
    let dispatch =
        "#!/bin/sh\n[ -z \"$JUJU_RELATION_ID\" ] || relation-set --app password=from-python";
    charm.write_archive(
        "python.charm",
        &[
            ("dispatch", dispatch),
            ("metadata.yaml", "{name: app, provides: {db: any}}"),
        ],
    );
    let mut model = charm.model();
    model.play(
        "
        - deploy: {charm: python.charm}
        - integrate: db
        - apply: {apiVersion: v1, kind: Secret, metadata: {name: app-old}, stringData: {key: from-secret}}
        # While nothing can be stored, what is published stays.
        - fault: {effect: 403, path: generated, times: 1000}
        - scale: 0
        - refresh: {charm: .}
        - clear-faults
        - trust: true
        - scale: 1
        - expect: {status: active, relation: {endpoint: db, app-data: {password: from-python}}}
        ",
    );
    assert_eq!(shown(&model), "from-python from-secret 32");
}

#[test]
fn a_certificate_follows_its_names_under_the_same_authority() {
    let generated = "tls: {certificate: {service: app_name, names: [config.host]}}";
    let mut model = deployed(&charm(
        generated,
        "generated.tls.ca ~ generated.tls.crt",
        "",
    ));
    let pair = |model: &Model| {
        let text = shown(model);
        let mut blocks =
            x509_parser::pem::Pem::iter_from_buffer(text.as_bytes()).map(Result::unwrap);
        let (ca, crt) = (blocks.next().unwrap(), blocks.next().unwrap());
        let certificate = crt.parse_x509().unwrap();
        let names = certificate
            .subject_alternative_name()
            .unwrap()
            .unwrap()
            .value;
        (ca.contents, format!("{:?}", names.general_names))
    };
    let (ca, names) = pair(&model);
    assert!(
        names.contains(&format!("\"app.{}.svc\"", model.name())) && names.contains("a.example"),
        "{names}"
    );
    model.play("[update-status, expect: {wrote: []}, config: {host: 'a b'}, expect: {status: blocked, message: a b}]");
    model.play("[config: {host: b.example}]");
    let (same, names) = pair(&model);
    assert!(
        same == ca && names.contains("b.example") && !names.contains("a.example"),
        "{names}"
    );
}

#[test]
fn a_token_is_the_applications_own_and_is_renewed_with_its_account() {
    let charm = charm(
        "token: {token: {audience: \"'pipelines'\"}}",
        "generated.token",
        "",
    );
    let mut model = deployed(&charm);
    let first = shown(&model);
    let claims = BASE64_URL_SAFE_NO_PAD
        .decode(first.split('.').nth(1).unwrap())
        .unwrap();
    let claims: Value = serde_json::from_slice(&claims).unwrap();
    assert_eq!(claims["aud"][0], "pipelines");
    assert_eq!(
        claims["sub"],
        format!("system:serviceaccount:{}:app", model.name())
    );
    model.play(&format!(
        "[update-status, expect: {{wrote: []}}, remove, expect: {{present: [{VAULT}]}}, deploy: {{trust: true}}]"
    ));
    assert_ne!(shown(&model), first);
}

#[test]
fn a_token_can_be_made_in_a_new_namespace_and_a_failed_input_seeds_nothing() {
    let token = charm("api: {token: {audience: app_name}}", "generated.api", "");
    let model = token.model();
    let fresh = format!("up -n {}-fresh", model.name());
    Shell::new(token.path(), &model).report(&fresh, 0);

    let seeded = charm(
        "admin: {password: {initial: old}}",
        "generated.admin",
        "computed: {old: config.host | int}",
    );
    let mut model = seeded.model();
    model.play(&format!(
        "[deploy: {{trust: true}}, expect: {{absent: [{VAULT}]}}, config: {{host: '12345678'}}, expect: {{status: active}}]"
    ));
    assert_eq!(shown(&model), "12345678");
}
