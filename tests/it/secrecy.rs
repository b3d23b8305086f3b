//! A secret is known by where it came from or went to, in every output.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::{
    fixtures::deployed,
    harness::Charm,
    output::Run,
    shell::{Shell, assert_shows},
};

const PASSWORD: &str = "Zq7marker p@ss/w<rd";
/// Each gives a text that no search for the password itself would find.
const ENCODINGS: [&str; 9] = [
    "pw | urlencode",
    "('u:' ~ pw) | b64encode",
    "pw | upper | urlencode",
    "pw | reverse | b64encode",
    "pw | escape | replace('7', 'seven')",
    "{'a': pw} | tojson | b64encode",
    "[pw] | map('title') | join",
    "pw.replace('q', 'Q').split(' ') | first",
    "pw | sha256",
];

fn charm(more: &str, objects: &str) -> Charm {
    let spec = format!(
        "{{name: app, summary: s, description: d, steps: [{{name: all, templates: [a.yaml]}}], {more}}}"
    );
    let options = "options: {token: {type: secret}, dsn: {default: ''}, author: {default: ''}, image: {default: web}}";
    Charm::new(&[
        ("charm.yaml", &spec),
        ("config.yaml", options),
        ("actions.yaml", "{diff: {}, show: {}}"),
        ("templates/a.yaml", objects),
        ("token.yaml", &format!("token: {{pw: '{PASSWORD}'}}")),
    ])
}

fn deployment(env: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{selector: {{matchLabels: {{run: web}} }},
          template: {{metadata: {{labels: {{run: web}} }}, spec: {{containers: [{{name: main, image: {{{{ config.image }}}}, env: [{env}]}}]}} }} }} }}"
    )
}

#[track_caller]
fn assert_hides(output: &str, secrets: &[String]) {
    for secret in secrets {
        assert!(!output.contains(secret), "{secret} shows in:\n{output}");
    }
}

#[test]
fn diff_shows_no_encoding_of_a_secret_even_once_it_is_forgotten() {
    let keys: String = ENCODINGS
        .iter()
        .enumerate()
        .map(|(at, code)| format!("k{at}: {{{{ {code} }}}}, "))
        .collect();
    let map = |keys: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{ {keys} plain: {{{{ config.image }}}} }} }}"
        )
    };
    for (more, source) in [
        ("", "config.token.pw"),
        (
            "generated: {admin: {password: {initial: config.token.pw}}}",
            "generated.admin",
        ),
    ] {
        let charm = charm(more, &format!("{{% set pw = {source} %}}{}", map(&keys)));
        let model = charm.model();
        let shell = Shell::new(charm.path(), &model);
        let first = shell.run("diff --config token.yaml").exits_with(1);
        shell.report("up --config token.yaml", 0);
        let data = model.get("ConfigMap/a")["data"].take();
        let secrets: Vec<_> = (0..ENCODINGS.len())
            .map(|at| data[format!("k{at}")].as_str().unwrap().to_owned())
            .collect();
        assert_hides(&first, &secrets);

        // The next revision knows nothing of the value, and changes or drops what held it.
        for objects in [map("k0: x,"), map("").replace("name: a", "name: b")] {
            let later = self::charm("", &objects);
            let shell = Shell::new(later.path(), &model);
            let diff = shell
                .run("diff --reset token --set image=other")
                .exits_with(1);
            assert_hides(&diff, &secrets);
            assert!(
                diff.contains("plain: web") && diff.contains("plain: other"),
                "{diff}"
            );
        }
    }
}

#[test]
fn status_shows_no_secret_in_an_option_or_in_a_pods_last_words() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {url: {{ 'mysql://' ~ config.dsn | reverse }} } }";
    let env = "{name: A, value: {{ config.token.pw | urlencode | upper }} }, {name: B, value: {{ config.author }} }";
    let charm = charm(
        "generated: {admin: {password: {}}}",
        &format!("{secret}\n---\n{}", deployment(env)),
    );
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell.report(
        "up --config token.yaml --set dsn=root/PWmarker/db --set author=keyes",
        0,
    );
    let generated = model.get("Secret/kubecharm.app.generated")["data"]["admin"].take();
    let generated =
        String::from_utf8(BASE64_STANDARD.decode(generated.as_str().unwrap()).unwrap()).unwrap();
    let encoded = model.get("Deployment/web")["spec"]["template"]["spec"]["containers"][0]["env"]
        [0]["value"]
        .take();
    let secrets = [
        generated,
        encoded.as_str().unwrap().into(),
        PASSWORD.into(),
        "root/PWmarker/db".into(),
    ];
    let (start, end) = secrets[0].split_at(9);
    let words = format!(
        "\\e[31mno\\a login {start}\\e[0m{end} {}",
        secrets[1..].join(" ")
    );
    model.play(&format!(
        "[node: {{image: crash, crash: {{code: 1, message: \"{words}\"}}}}]"
    ));
    let mut output = shell
        .run("up --set image=crash --timeout 4s")
        .output()
        .map(|up| String::from_utf8(up.stdout).unwrap())
        .unwrap();
    for command in ["status", "status -o json", "list -o json"] {
        output += &String::from_utf8(shell.run(command).output().unwrap().stdout).unwrap();
    }
    assert_shows(
        &output,
        &["author=keyes dsn=***", "no login *** *** *** ***"],
    );
    assert_hides(
        &output,
        &[end.into(), "\x1b".into(), "u001b".into(), "u0007".into()],
    );
    assert_hides(output.split_once("Application:").unwrap().1, &secrets);
}

#[test]
fn a_controllers_secret_settings_go_into_a_secret() {
    let operator = r#"{% with image = config.image, settings = config %}{% include "kubecharm/operator.yaml.j2" %}{% endwith %}"#;
    let charm = charm("", operator);
    let model = charm.model();
    let objects = model.render(charm.path(), &["token={pw: hunter22}"]);
    let holders: Vec<_> = objects
        .iter()
        .filter(|(_, object)| object.to_string().contains("hunter22"))
        .map(|(name, _)| name)
        .collect();
    assert_eq!(holders, ["Secret/app-workload"]);
    let volume = &objects["Deployment.apps/app-workload"]["spec"]["template"]["spec"]["volumes"][0];
    assert_eq!(volume["secret"]["secretName"], "app-workload");
    assert!(
        model
            .render(charm.path(), &[])
            .contains_key("ConfigMap/app-workload")
    );
}

#[test]
fn what_a_revision_no_longer_publishes_is_withdrawn() {
    let revision = |relations: &str| {
        format!(
            "{{name: app, summary: s, description: d, steps: [], provides: {{db: any, other: any}}, relations: {{{relations}}}}}"
        )
    };
    let publishing =
        "db: {publish: {password: \"'hunter22'\"}, publish-unit: {token: \"'hunter23'\"}}";
    for later in ["db: {}", ""] {
        let charm = Charm::new(&[("charm.yaml", &revision(publishing))]);
        let mut model = deployed(&charm);
        model.play("[integrate: db, scale: 2, expect: {relation: {endpoint: db, app-data: {password: hunter22}}}]");
        charm.write("charm.yaml", &revision(later));
        model.play("[refresh, expect: {status: active}]");
        let bags = model.relation_data("app", "db", None).unwrap();
        assert!(!format!("{bags:?}").contains("hunter2"), "{bags:?}");
    }
}

#[test]
fn a_relations_password_shows_in_no_diff_and_no_transcript() {
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {{ relations.db[0].data if relations.db else {} }} }";
    let charm = charm("requires: {db: any}, relations: {db: {}}", map);
    let scenario = "
        - deploy: {trust: true}
        - integrate: {endpoint: db, app-data: {host: pg-0, password: Zq7marker}}
        - delete: ConfigMap/a
        - action: diff
        ";
    charm.write("scenarios/default.yaml", scenario);
    let transcript = charm.command().arg("try").succeeds();
    assert_shows(&transcript, &["integrate", "pg-0", "+ host: pg-0"]);
    assert_hides(&transcript, &["Zq7marker".into()]);
}

#[test]
fn a_containers_diff_hides_the_secret_that_a_file_held_before() {
    let spec = "{name: app, summary: s, description: d, containers: {server: {resource: image}},
      resources: {image: {type: oci-image, upstream-source: 'db:1'}},
      steps: [{name: run, containers: {server: {files: {/app.conf: {content: \"(config.token.pw | upper) if config.token else 'none'\"}}}}}]}";
    let charm = Charm::new(&[
        ("charm.yaml", spec),
        ("config.yaml", "options: {token: {type: secret}}"),
        ("actions.yaml", "diff: {params: {config: {type: string}}}"),
    ]);
    deployed(&charm).play(
        "
        - secret: {name: api, content: {pw: Zq7marker}}
        - config: {token: 'secret:api'}
        - action: {name: diff, params: {config: 'token: null'}}
        - expect: {results: {changed: '1'}, never-shown: ZQ7MARKER}
        ",
    );
}
