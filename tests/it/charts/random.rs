//! What a chart makes at random is made once.

use serde_json::Value;

use super::{LOGIN, SETTINGS, charm_of, chart_workload, helm, hook, secret_value};
use crate::{
    fixtures::deployed,
    harness::{Charm, Model, ROOT},
    output::Run,
    shell::{Shell, outcomes},
};

const LOOKED_UP: &str = r#"
{{- $live := lookup "v1" "Secret" .Release.Namespace "found" }}
apiVersion: v1
kind: Secret
metadata: {name: found}
data: {password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $live }} }
"#;

const CERTIFICATE: &str = r#"
{{- $ca := genCA "ca" 365 }}
{{- $own := genSignedCert "web" nil (list (.Values.host | default "web")) 365 $ca }}
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {ca: {{ $ca.Cert | b64enc }}, crt: {{ $own.Cert | b64enc }}, key: {{ $own.Key | b64enc }},
  signing: {{ genPrivateKey "ecdsa" | b64enc }} }
"#;

const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";

fn passwords(model: &Model) -> [String; 3] {
    let config = secret_value(model, "login", "config");
    let (_, rest) = config.split_once('\n').unwrap();
    [
        secret_value(model, "login", "password"),
        secret_value(model, "found", "password"),
        rest.into(),
    ]
}

#[test]
fn each_install_has_its_own_password_and_keeps_it_and_a_checksum_follows_its_secret() {
    let checksum = r#"annotations: {checksum/login: '{{ include (print $.Template.BasePath "/login.yaml") . | sha256sum }}'}, labels"#;
    let web = chart_workload("Deployment", "web", "")
        .replace("metadata: {labels", &format!("metadata: {{{checksum}"));
    let charm = charm_of(&[
        ("login.yaml", LOGIN),
        ("found.yaml", LOOKED_UP),
        ("web.yaml", &web),
    ]);
    let mut model = deployed(&charm);
    let first = passwords(&model);
    assert!(first[2].contains(&format!("me:{}@db", first[0])));
    let other = passwords(&deployed(&charm));
    assert!(first.iter().zip(&other).all(|(one, other)| one != other));
    let generation = |model: &Model| model.get("Deployment/web")["metadata"]["generation"].clone();

    model.play("[config: {values: 'unused: 1'}, expect: {status: active}]");
    assert_eq!(
        (passwords(&model), generation(&model)),
        (first.clone(), 1.into())
    );
    model
        .play("[delete: Secret/found, config: {values: 'colour: blue'}, expect: {status: active}]");
    assert_eq!(
        (passwords(&model), generation(&model)),
        (first.clone(), 2.into())
    );
    assert!(secret_value(&model, "login", "config").starts_with("colour=blue\n"));

    model.play("[delete: Secret/kubecharm.app.release, update-status]");
    assert_eq!(passwords(&model), first);
    model.play("[remove, expect: {absent: [Secret/login]}, deploy: {trust: true}]");
    assert_eq!(passwords(&model), first);

    model.play(
        "
        - delete: Secret/kubecharm.app.release
        - delete: Secret/login
        - update-status
        - expect: {status: blocked, message: Secret/login had a random value, absent: [Secret/login]}
        - config: {values: 'password: given-by-hand'}
        - expect: {status: blocked}
        - apply: {apiVersion: v1, kind: Secret, metadata: {name: login}}
        - update-status
        ",
    );
    assert_eq!(secret_value(&model, "login", "password"), "given-by-hand");
}

#[test]
fn a_certificate_lasts_until_its_names_change() {
    let charm = charm_of(&[("tls.yaml", CERTIFICATE)]);
    let mut model = deployed(&charm);
    let data = |model: &Model| ["ca", "crt", "key"].map(|key| secret_value(model, "tls", key));
    let (first, signing) = (data(&model), secret_value(&model, "tls", "signing"));
    model.play("[config: {values: 'colour: blue'}]");
    assert_eq!(data(&model), first);
    model.play("[config: {values: 'host: other'}]");
    assert!(data(&model).iter().zip(&first).all(|(new, old)| new != old));
    assert_eq!(secret_value(&model, "tls", "signing"), signing);
}

#[test]
fn a_take_over_from_helm_keeps_values_and_passwords_and_helm_can_then_delete_nothing() {
    let jobs = hook("seed", "post-install", "") + &hook("migrate", "pre-upgrade", "");
    let charm = charm_of(&[
        ("login.yaml", LOGIN),
        (
            "found.yaml",
            &format!("{{{{ if not .Values.hidden }}}}{LOOKED_UP}{{{{ end }}}}"),
        ),
        ("settings.yaml", SETTINGS),
        ("claim.yaml", CLAIM),
        ("jobs.yaml", &jobs),
    ]);
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let run_helm = |words: &str| {
        let mut command = shell.program(helm().to_str().unwrap());
        command.args(words.split(' '));
        command
    };
    run_helm("install app chart --set colour=teal --no-hooks").succeeds();
    let (before, claim) = (passwords(&model), model.get("PersistentVolumeClaim/data"));

    let diff = shell.run("diff").exits_with(1);
    assert!(
        diff.contains("pre-upgrade hooks would run: Job/migrate") && !diff.contains(&before[0]),
        "{diff}"
    );
    let done = outcomes(&shell.report("up", 0));
    assert!(
        done.contains(&"created Job/migrate".into()) && !done.contains(&"created Job/seed".into()),
        "{done:?}"
    );
    assert_eq!(passwords(&model), before);
    assert_eq!(model.get("ConfigMap/settings")["data"]["colour"], "teal");

    run_helm("uninstall app").fails_with("not found");
    assert_eq!(
        model.get("PersistentVolumeClaim/data")["metadata"]["uid"],
        claim["metadata"]["uid"]
    );
    assert_eq!(shell.writes_during(|| shell.run("up").succeeds()), [""; 0]);

    shell.run("up --set").arg("values=hidden: true").succeeds();
    assert_eq!(model.find("Secret/found"), None);
    shell.run("up --reset values").succeeds();
    assert_eq!(passwords(&model), before);
}

#[test]
fn a_charm_of_plain_templates_moves_to_the_chart_with_its_password() {
    let old = Charm::of_templates(&[(
        "login.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: frozen-at-import}}",
    )]);
    let model = old.model();
    Shell::new(old.path(), &model)
        .run("up --app app")
        .succeeds();
    let charm = charm_of(&[
        ("login.yaml", LOGIN),
        ("jobs.yaml", &hook("seed", "post-install", "")),
    ]);
    Shell::new(charm.path(), &model).run("up").succeeds();
    assert_eq!(
        secret_value(&model, "login", "password"),
        "frozen-at-import"
    );
    assert!(secret_value(&model, "login", "config").contains("me:frozen-at-import@db"));
    assert_eq!(model.find("Job/seed"), None::<Value>);
}

#[test]
fn a_release_in_format_1_opens_whole() {
    let charm = charm_of(&[
        ("login.yaml", LOGIN),
        ("jobs.yaml", &hook("seed", "post-install", "")),
    ]);
    let mut model = charm.model();
    model.play(&format!(
        "[apply: {{file: {ROOT}/tests/fixtures/release-v1.yaml}}]"
    ));
    Shell::new(charm.path(), &model).run("up").succeeds();
    assert_eq!(
        secret_value(&model, "login", "config"),
        "colour=teal\nurl=db://me:FirstFormatPassword1@db\nsalt=FirstSalt123\n"
    );
    assert_eq!(model.find("Job/seed"), None);
}
