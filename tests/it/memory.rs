//! Without Juju, an application remembers what it was given.

use std::{fs, process::Stdio};

use serde_json::json;

use crate::{
    harness::{Charm, Model, ROOT},
    output::Run,
    shell::{Shell, assert_shows},
};

const GIVEN: &str = "Secret/kubecharm.app.given";

fn charm() -> Charm {
    let spec = "
        name: app
        summary: s
        description: d
        resources: {db: {type: oci-image, upstream-source: 'db:14'}, seed: {filename: seed.sql}}
        requires: {cache: any}
        relations: {cache: {}}
        validate: {size: {range: {max: 9}}}
        steps:
          - {name: main, templates: [main.yaml]}
          - {name: extra, when: config.extra, templates: [extra.yaml]}
        ";
    let options = "options: {extra: {type: boolean, default: false}, size: {type: int, default: 1},
      token: {type: secret}, colour: {default: red}, removal-policy: {default: keep-data}}";
    let main = "
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: main}
        data:
          shown: {{ [juju.resources.db.image, config.size, config.colour] | join(' ') }}
          cache: {{ relations.cache[0].data.host if relations.cache else 'none' }}
          seed: {{ juju.resources.seed.content if config.size == 2 else 'none' }}
        ";
    let extra = "{apiVersion: v1, kind: Secret, metadata: {name: extra}, stringData: {{ config.token or {} }} }";
    Charm::new(&[
        ("charm.yaml", spec),
        ("config.yaml", options),
        ("actions.yaml", "{pause: {}, resume: {}, reconcile: {}}"),
        ("templates/main.yaml", main),
        ("templates/extra.yaml", extra),
        (
            "stand-ins.yaml",
            "relations: {cache: [{data: {host: redis}}]}",
        ),
        ("seed.sql", "select 1"),
        ("token.yaml", "token: {key: hunter22}"),
    ])
}

fn data(model: &Model) -> serde_json::Value {
    model.get("ConfigMap/main")["data"].take()
}

#[test]
fn every_command_starts_from_what_was_given_until_it_is_reset() {
    let charm = charm();
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let flags = "--set extra=true --set size=2 --config token.yaml --resource db=db:17 --resource seed=seed.sql --stand-ins stand-ins.yaml";
    shell.report(&format!("up {flags}"), 0);
    for file in ["seed.sql", "stand-ins.yaml", "token.yaml"] {
        charm.remove(file);
    }
    let writes = shell.writes_during(|| {
        shell.report("up", 0);
        shell.run("diff").exits_with(0);
    });
    assert_eq!(writes, [""; 0]);
    shell.report("run reconcile", 0);
    assert_eq!(
        data(&model),
        json!({"shown": "db:17 2 red", "cache": "redis", "seed": "select 1"})
    );
    let status = shell.run("status").succeeds();
    let parts = [
        "Options: extra=true size=2 token=***",
        "Resources: db=db:17 seed=(a file)",
        "Stand-ins: cache",
    ];
    assert_shows(&status, &parts);

    // Neither a refused value nor a preview is remembered.
    shell.run("up --set size=10").fails_with("option `size`");
    shell.run("diff --set colour=blue --reset db").exits_with(1);
    shell
        .run("up --reset sise")
        .fails_with("did you mean `size`?");
    shell.run("diff").exits_with(0);

    charm.write("null.yaml", "size: null");
    shell.report(
        "up --reset db --reset cache --reset extra --config null.yaml --set colour=blue",
        0,
    );
    assert_eq!(
        data(&model),
        json!({"shown": "db:14 1 blue", "cache": "none", "seed": "none"})
    );
    assert!(model.find("Secret/extra").is_none());

    shell.report("down --yes", 0);
    assert!(model.find(GIVEN).is_none());
    shell.report("up", 0);
    assert_eq!(data(&model)["shown"], "db:14 1 red");
}

#[test]
fn the_removal_policy_outlasts_an_action_and_holds_although_the_rest_is_refused() {
    for (first, second) in [
        ("up --set removal-policy=keep-all", "up"),
        ("up", "up --set removal-policy=keep-all --set colour=blue"),
    ] {
        let charm = charm();
        let model = charm.model();
        let shell = Shell::new(charm.path(), &model);
        shell.report(first, 0);
        shell.report("run pause", 0);
        shell.report(second, 1);
        shell.report("run resume", 0);
        shell.report("down --yes", 0);
        assert_eq!(data(&model)["shown"], "db:14 1 red");
    }
}

#[test]
fn a_lost_record_is_recovered_or_blocks_and_a_lost_inventory_forgets_nothing() {
    let charm = charm();
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report(
        "up --set extra=true --set size=3 --config token.yaml --resource db=db:17",
        0,
    );
    model.play("[delete: Secret/kubecharm.app]");
    shell.report("up", 0);
    // An application from before there was such a record is in the same state.
    model.play(&format!("[delete: {GIVEN}]"));
    shell.run("up").fails_with("--reset token");
    shell.report("up --config token.yaml", 0);
    assert_eq!(data(&model)["shown"], "db:17 3 red");
    assert_eq!(model.get("Secret/extra")["data"]["key"], "aHVudGVyMjI=");
}

#[test]
fn two_runs_at_once_lose_neither_option() {
    let charm = charm();
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    for round in 3..8 {
        let runs = [format!("size={round}"), format!("colour=c{round}")].map(|setting| {
            let mut up = shell.run(&format!("up --set {setting}"));
            up.stdout(Stdio::null()).spawn().unwrap()
        });
        for mut run in runs {
            assert!(run.wait().unwrap().success());
        }
        assert_eq!(data(&model)["shown"], format!("db:14 {round} c{round}"));
    }
}

#[test]
fn an_option_that_a_revision_drops_or_retypes_stops_nothing_silently() {
    let charm = charm();
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report("up --set colour=blue --config token.yaml", 0);
    let options = fs::read_to_string(charm.path().join("config.yaml")).unwrap();
    let changed = options.replace("token: {type: secret}, ", "");
    charm.write(
        "config.yaml",
        &changed.replace("{default: red}", "{type: int, default: 0}"),
    );
    shell
        .run("up")
        .fails_with("must be a whole number; give it again, or pass --reset colour");
    shell.report("up --reset colour", 0);
    charm.write("config.yaml", &options);
    shell.report("up --set extra=true", 0);
    assert_eq!(model.get("Secret/extra")["data"]["key"], "aHVudGVyMjI=");
}

#[test]
fn what_was_given_in_format_1_opens_whole() {
    let charm = charm();
    let mut model = charm.model();
    model.play(&format!(
        "[apply: {{file: {ROOT}/tests/fixtures/given-v1.yaml}}]"
    ));
    Shell::new(charm.path(), &model).report("up", 0);
    assert_eq!(
        data(&model),
        json!({"shown": "db:17 2 red", "cache": "redis", "seed": "select 1"})
    );
    assert_eq!(model.get("Secret/extra")["data"]["key"], "aHVudGVyMjI=");
}

#[test]
fn what_was_given_outlasts_a_removal_while_any_claim_does() {
    let charm = charm();
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report("up --resource db=db:17", 0);
    crate::fixtures::create(&mut model, crate::fixtures::CLAIM);
    shell.report("down --yes", 0);
    shell.report("up", 0);
    assert_eq!(data(&model)["shown"], "db:17 1 red");
}

#[test]
fn a_file_that_is_too_large_to_remember_works_and_is_asked_for_again() {
    let charm = charm();
    charm.write("seed.sql", &"select 1; ".repeat(80_000));
    let model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report("up --set size=2 --resource seed=seed.sql", 0);
    shell
        .run("up")
        .fails_with("the file `seed` was too large to remember");
    assert_eq!(data(&model)["seed"].as_str().unwrap().len(), 800_000);
    shell.report("up --reset seed --reset size", 0);
}

#[test]
fn a_padded_option_is_not_recovered_without_its_padding() {
    let charm = crate::fixtures::charm(&[&crate::fixtures::config_map("a")]);
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.run("up --set").arg("value= padded ").succeeds();
    model.play("[delete: Secret/kubecharm.app.given]");
    shell.run("up").fails_with("was given `value`");
}
