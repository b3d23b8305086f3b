//! `try --against`, and what `try` and `render` show of relations.

use crate::{harness::Charm, output::Run, shell::assert_shows};

const SPEC: &str = r#"
name: app
summary: s
description: d
containers: {server: {}}
provides: {api: any}
requires: {db: postgresql_client}
generated: {NAME: {password: {}}}
ports: [PORT]
relations:
  api: {publish: {dsn: "'user:' ~ generated.NAME ~ '@' ~ app_name"}}
  db: {use: postgresql, required: true, with: {database: app_name}}
steps:
  - name: all
    templates: [secret.yaml]
    containers:
      server:
        layer: layer.yaml
        files: {/etc/login: {content: "'login=' ~ generated.NAME", mode: "MODE"}}
"#;

fn charm(password: &str, port: &str, mode: &str, token: &str) -> Charm {
    let spec = SPEC
        .replace("NAME", password)
        .replace("PORT", port)
        .replace("MODE", mode);
    let secret = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{token: {token}}}}}"
    );
    let layer = "services: {web: {override: replace, startup: enabled, command: serve,
      environment: {DB: {{ relations.db[0].data.password }} } } }";
    Charm::new(&[
        ("charm.yaml", &spec),
        ("templates/secret.yaml", &secret),
        ("templates/layer.yaml", layer),
    ])
}

fn against(ours: &Charm, old: &Charm, code: i32) -> String {
    ours.command()
        .args(["try", "--against"])
        .arg(old.path())
        .exits_with(code)
}

#[test]
fn each_difference_is_named_and_can_be_accepted_and_a_random_value_is_none() {
    let old = charm("admin", "{port: 80, name: http}", "0644", "first-token");
    let ours = charm("admin", "80", "0600", "second-token");
    let output = against(&ours, &old, 1);
    assert_shows(
        &output,
        &[
            r#"Container/server files./etc/login.mode - "644" + "600""#,
            "Ports",
            "80/tcp",
            "Secret/login data.token - *** + ***",
            r#"Service/app spec.ports.80/TCP.name - "http" + "juju-80-tcp""#,
            "4 differences.",
        ],
    );
    for secret in ["first-token", "second-token", "example-password"] {
        assert!(!output.contains(secret), "{output}");
    }

    ours.write(
        "scenarios/default.yaml",
        "{accept: {'Container/* files.*.mode': private, Ports: a, Secret/login: b, Service/app spec.ports: c, Relation/x: d},
          steps: [deploy: {trust: true}, integrate: db, integrate: api, expect: {status: active}, remove]}",
    );
    assert_shows(
        &against(&ours, &old, 0),
        &[
            "files.*.mode (1): private",
            "names no difference with `Relation/x`",
            "Nothing else differs.",
        ],
    );
}

#[test]
fn a_password_that_the_refresh_loses_is_a_difference() {
    let output = against(
        &charm("root", "80", "0644", "a-token"),
        &charm("admin", "80", "0644", "a-token"),
        1,
    );
    assert_shows(
        &output,
        &[
            "Changed only by the refresh",
            r#"Relation/api app-data.dsn - "user:***@app" + "user:***@app" (another value)"#,
            "2 differences.",
        ],
    );
}

#[test]
fn try_relates_what_is_required_and_both_commands_show_what_is_published() {
    let charm = charm("admin", "80", "0644", "a-token");
    assert!(
        charm
            .command()
            .arg("try")
            .succeeds()
            .contains("published db: database=app")
    );
    charm.write(
        "scenarios/default.yaml",
        "[deploy: {trust: true}, integrate: api]",
    );
    assert!(
        charm
            .command()
            .arg("try")
            .succeeds()
            .contains("published api: dsn=user:***@app")
    );

    let rendered = charm.command().arg("render").succeeds();
    assert_shows(
        &rendered,
        &["# Published on the relation `db`: # app-data: # database: app"],
    );
}
