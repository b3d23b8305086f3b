//! A text arrives as itself in every kind of file, or is refused.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    fixtures::deployed,
    harness::Charm,
    output::Run,
    shell::{Shell, assert_shows},
};

/// Texts that some syntax would take for more than text.
pub const AWKWARD: [&str; 16] = [
    "0123456",
    "#Xy7",
    "on",
    "1.10",
    "Smith, --admin",
    "a\", admin = true, b = \"",
    "it's",
    "a\\nb\\",
    "$(echo no) `echo no` $HOME",
    "a: b #c",
    "two\nlines",
    "<a href='x'>&amp;",
    "{{ 7 * 7 }}",
    "*é\u{2028}",
    " padded ",
    "plain-text",
];

/// A charm with the `template` in a step that has these `keys`.
fn charm(settings: &str, keys: &str, template: &str) -> Charm {
    let spec = format!(
        "{{name: app, summary: s, description: d, {settings} steps: [{{name: all, {keys}}}],
          containers: {{server: {{resource: image}}}}, resources: {{image: {{type: oci-image, upstream-source: 'db:1'}}}}}}"
    );
    Charm::new(&[
        ("charm.yaml", &spec),
        (
            "config.yaml",
            "options: {v: {default: a}, token: {type: secret}}",
        ),
        ("templates/t.j2", template),
    ])
}

/// The first thing that the charm renders when both options hold `text`, or the error.
fn render(charm: &Charm, text: &str) -> Result<Value, String> {
    charm.write(
        "given.json",
        &json!({"v": text, "token": {"pw": text}})
            .to_string()
            .replace('\u{2028}', "\\u2028"),
    );
    let mut command = charm.command();
    let output = command
        .args(["render", "-o", "json", "--config"])
        .arg(charm.path().join("given.json"))
        .output()
        .unwrap();
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    Ok(serde_json::from_slice::<Value>(&output.stdout).unwrap()[0].take())
}

fn manifest(settings: &str, kind: &str, data: &str) -> Charm {
    let field = if kind == "Secret" {
        "stringData"
    } else {
        "data"
    };
    let template =
        format!("apiVersion: v1\nkind: {kind}\nmetadata: {{name: a}}\n{field}:\n  {data}\n");
    charm(settings, "templates: [t.j2]", &template)
}

fn pushed(
    settings: &str,
    path: &str,
    template: &str,
) -> impl Fn(&str) -> Result<String, String> + use<> {
    let charm = charm(
        settings,
        &format!("containers: {{server: {{files: {{{path}: {{template: t.j2}}}}}}}}"),
        template,
    );
    let path = path.to_owned();
    move |text| {
        Ok(render(&charm, text)?["files"][&path]["content"]
            .as_str()
            .unwrap()
            .to_owned())
    }
}

#[test]
fn by_default_a_whole_value_is_its_text_and_any_other_is_refused() {
    let whole = manifest(
        "",
        "ConfigMap",
        "a: {{ config.v }}\n  rule: up{job=\"a\"} == \"on\"\n  inner.yaml: |\n    key: {{ config.v }}",
    );
    for text in AWKWARD {
        let data = render(&whole, text).unwrap()["data"].take();
        let inner: Value = serde_yaml::from_str(data["inner.yaml"].as_str().unwrap()).unwrap();
        assert_eq!((&data["a"], &inner["key"]), (&json!(text), &json!(text)));
    }
    for (data, line) in [
        ("a: x-{{ config.v }}", 5),
        ("a: '{{ config.v }}'", 5),
        ("a: \"{{ config.v }}\"", 5),
        ("a: {{ config.v }}-x", 5),
        ("a: |\n    [db]\n    password={{ config.v }}", 7),
        ("a.yaml: |\n    url: http://{{ config.v }}", 6),
        ("x-{{ config.v }}: a", 5),
        ("a: x {{ [config.v] }}", 5),
    ] {
        let charm = manifest("", "ConfigMap", data);
        assert_shows(
            &render(&charm, "a").unwrap_err(),
            &[&format!("t.j2:{line}:"), "must be a whole value"],
        );
        for text in AWKWARD {
            assert!(render(&charm, text).is_err(), "{data} takes {text}");
        }
    }
}

#[test]
fn without_autoescape_a_secret_is_its_own_text_or_is_refused() {
    let mut refusals = 0;
    for (kind, value) in [("ConfigMap", "config.token.pw"), ("Secret", "config.v")] {
        for form in ["a: VALUE", "a: 'VALUE'", "a: \"VALUE\"", "a: |-\n    VALUE"] {
            let charm = manifest(
                "autoescape: false,",
                kind,
                &form.replace("VALUE", &format!("{{{{ {value} }}}}")),
            );
            for text in AWKWARD {
                match render(&charm, text) {
                    Ok(object) => assert_eq!(
                        object.as_object().unwrap().values().next_back().unwrap()["a"],
                        text,
                        "{form}"
                    ),
                    Err(_) => refusals += 1,
                }
            }
            assert!(render(&charm, "plain-text").is_ok());
            assert_eq!(render(&charm, "0123456").is_ok(), form != "a: VALUE");
        }
    }
    assert!(refusals > 0);
    let taken_charge_of = "a: {% filter b64encode %}{{ config.token.pw }}{% endfilter %}\n  b: {{ config.token.pw | tojson }}";
    assert_eq!(
        render(
            &manifest("autoescape: false,", "ConfigMap", taken_charge_of),
            "#Xy7"
        )
        .unwrap()["data"],
        json!({"a": "I1h5Nw==", "b": "#Xy7"})
    );
    assert_shows(
        &pushed(
            "autoescape: false,",
            "/a.conf",
            "pw='{{ config.token.pw }}'",
        )("it's")
        .unwrap_err(),
        &["a printed secret"],
    );
}

#[test]
fn each_kind_of_pushed_file_gets_its_own_quoting() {
    let json = pushed(
        "",
        "/a.json",
        r#"{"whole": {{ config.v }}, "in\"side": "<{{ config.v }}>"}"#,
    );
    let toml = pushed(
        "",
        "/a.toml",
        "# it's \"\nwhole = {{ config.v }}\ninside = \"<{{ config.v }}>\"\n",
    );
    let script = "# it's\nprintf '[%s]' {{ config.v }} \"{{ config.v }}\" {% if config.v %}'{% else %}'x{% endif %}{{ config.v }}'\n";
    let shell = pushed("", "/a.sh", script);
    let xml = pushed("", "/a.xml", "<a b=\"{{ config.v }}\"/>");
    for text in AWKWARD {
        let inside = format!("<{text}>");
        assert_eq!(
            serde_json::from_str::<Value>(&json(text).unwrap()).unwrap(),
            json!({"whole": text, "in\"side": inside})
        );
        // TOML's basic strings are JSON's.
        let toml = toml(text).unwrap();
        let values = toml
            .lines()
            .skip(1)
            .map(|line| serde_json::from_str(line.split_once(" = ").unwrap().1).unwrap());
        assert_eq!(values.collect::<Vec<String>>(), [text, &inside]);
        let printed = Command::new("sh")
            .arg("-c")
            .arg(shell(text).unwrap())
            .succeeds();
        assert_eq!(printed, format!("[{text}]").repeat(3));
        assert_eq!(
            xml(text).unwrap().matches(['"', '<', '\n']).count(),
            3,
            "{text}"
        );
    }
}

#[test]
fn where_the_quoting_is_unknown_only_a_harmless_text_is_printed() {
    for (path, template) in [
        ("/a.conf", "name {{ config.v }};"),
        ("/a.toml", "name = '{{ config.v }}'"),
        ("/a.sh", "cat <<END\n{{ config.v }}\nEND"),
    ] {
        let file = pushed("", path, template);
        assert_eq!(
            file("0123456").unwrap(),
            template.replace("{{ config.v }}", "0123456")
        );
        for text in ["it's", "a\"b", "$HOME", "a;b", "two\nlines"] {
            let cause = if path == "/a.sh" {
                "only one plain word"
            } else {
                "a quote or a shell's sign"
            };
            assert_shows(&file(text).unwrap_err(), &["templates/t.j2:", cause]);
        }
    }
    assert_eq!(
        pushed("", "/a.conf", "{{ config.v | safe }}")("a;b").unwrap(),
        "a;b"
    );
    assert!(
        pushed("", "/users", "a:{{ config.v | bcrypt }}")("x")
            .unwrap()
            .starts_with("a:$2b$")
    );
    assert_shows(
        &pushed("", "/a.conf", "{{ confg }}")("a").unwrap_err(),
        &["t.j2:1:", "confg"],
    );
    assert_shows(
        &pushed("", "/a.yaml", "url: http://{{ config.v }}:80")("a").unwrap_err(),
        &["t.j2:1:", "must be a whole value"],
    );
    assert_eq!(
        pushed("", "/a.yaml", "a: !env {{ config.v }}")("on").unwrap(),
        "a: !env \"on\""
    );
}

#[test]
fn a_layer_is_typed_as_pebble_types_it() {
    let layer = r#"
        services:
          web:
            override: replace
            command: nginx -g "daemon off;"
            user-id: 170
            environment: &shared {UMASK: 027, SSL: off, VERSION: 1.10, NO: 0x10, LIMITS: {{ {"a": 1} }}, NONE: ~}
          other: {override: replace, command: [chmod, 0644, 1e3], environment: {<<: *shared, SSL: True}}
        "#;
    let services = render(
        &charm("", "containers: {server: {layer: t.j2}}", layer),
        "a",
    )
    .unwrap()["layer"]["services"]
        .take();
    let mut environment = json!({"UMASK": "027", "SSL": "off", "VERSION": "1.10", "NO": "0x10", "LIMITS": "{\"a\":1}", "NONE": ""});
    let web = json!({"override": "replace", "command": "nginx -g \"daemon off;\"", "user-id": 170, "environment": environment});
    assert_eq!(services["web"], web);
    environment["SSL"] = "True".into();
    assert_eq!(
        services["other"],
        json!({"override": "replace", "command": "chmod 0644 1e3", "environment": environment})
    );
}

fn with_action(container: &str) -> Charm {
    let spec = "{name: app, summary: s, description: d, steps: [], actions: {
      lines: {results: {text: params.name}}, add: {steps: [{name: add, job: job.j2, timeout: 1s}]}}}";
    let job = format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: add}}, spec: {{template: {{spec: {{restartPolicy: Never,
          containers: [{{name: main, image: 'example.com/admin:1', {container} }}]}} }} }} }}"
    );
    let entry = "{description: d, params: {name: {type: string, minLength: 2}}}";
    Charm::new(&[
        ("charm.yaml", spec),
        ("actions.yaml", &format!("{{lines: {entry}, add: {entry}}}")),
        ("templates/job.j2", &job),
    ])
}

#[test]
fn an_actions_parameter_and_result_stay_whole() {
    let charm = with_action("");
    deployed(&charm).play(r#"[action: {name: lines, params: {name: "a\nb"}}, expect: {results: {text: "a\nb", text-2: null}}]"#);
    charm
        .command()
        .args(["run", "lines", "name=a"])
        .fails_with("shorter than 2");
}

#[test]
fn an_actions_job_is_listed_linted_and_removed_like_any_object() {
    let charm = with_action("args: [{{ params.name }}]");
    assert_eq!(
        charm.command().arg("images").succeeds(),
        "example.com/admin:1\n"
    );
    with_action("argz: [a]")
        .command()
        .arg("lint")
        .fails_with("argz");
    with_action("args: [--name={{ params.name }}]")
        .command()
        .arg("lint")
        .fails_with("must be a whole value");

    let mut model = charm.model();
    model.play("[node: {image: admin, pods: NeverReady}]");
    let shell = Shell::new(charm.path(), &model);
    shell
        .run("run add")
        .arg("name=Smith, --admin")
        .exits_with(3);
    let job = model.list("Job", "").remove(0);
    assert_eq!(
        job["spec"]["template"]["spec"]["containers"][0]["args"],
        json!(["Smith, --admin"])
    );
    shell.report("up", 0);
    assert_shows(&shell.run("down --yes").succeeds(), &["deleted Job/add-"]);
    assert_eq!(model.list("Job", ""), [Value::Null; 0]);
}

#[test]
fn a_filter_or_a_macro_is_no_way_around_the_quoting_of_a_place() {
    let text = "$(echo no)\" <b>; it's";
    let json = "\"$(echo no)\\\" \\u003cb\\u003e; it\\u0027s\"";
    for (script, printed) in [
        ("{% set x = config.v | tojson %}printf %s {{ x }}", json),
        ("printf %s \"{{ config.v | tojson }}\"", json),
        ("printf %s {{ config.v | indent }}", text),
        (
            "# `a` <<\ncd \"$(dirname \"/\")\"\nsh -c true\nprintf %s {{ config.v }}",
            text,
        ),
    ] {
        let script = pushed("", "/a.sh", script)(text).unwrap();
        let output = Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(
            String::from_utf8(output.stdout).unwrap(),
            printed,
            "{script}"
        );
    }
    for (path, template) in [
        ("/a.sh", "echo \"$(\n echo {{ config.v }})\""),
        ("/a.sh", "sh -c '\n echo {{ config.v }}'"),
        (
            "/a.sh",
            "{% macro m() %}{{ config.v }}{% endmacro %}echo '{{ m() }}'",
        ),
        (
            "/a.toml",
            "a = {% if config.v %}\"{% endif %}{{ config.v }}{% if config.v %}\"{% endif %}",
        ),
        ("/a.toml", "a = \"{% include 't.j2' %}\""),
    ] {
        assert!(pushed("", path, template)(text).is_err(), "{template}");
    }
    let escaped = pushed(
        "",
        "/a.html",
        "{{ config.v | e }} {{ config.v }} {{ config.v | safe }}",
    );
    assert_eq!(escaped("<").unwrap(), "&lt; &lt; <");
}

#[test]
fn a_block_does_not_carry_its_quotes_through_a_filter_unnoticed() {
    for filter in ["b64encode", "text"] {
        let through = |block: &str| {
            let data = format!("a: {{% set x %}}{block}{{% endset %}}{{{{ x | {filter} }}}}");
            render(&manifest("", "ConfigMap", &data), "a")
        };
        assert_shows(
            &through("user={{ config.v }}").unwrap_err(),
            &["must be a whole value"],
        );
        through("user: {{ config.v }}").unwrap();
    }
}

#[test]
fn a_secret_options_value_is_the_text_that_was_written() {
    let charm = manifest("", "Secret", "a: {{ config.token.pw }}");
    for text in ["0123456", "1.10", "off", "1e3"] {
        charm.write("given.yaml", &format!("token: {{pw: {text}}}"));
        for flag in [
            format!("--set=token={{pw: {text}}}"),
            format!("--config={}", charm.path().join("given.yaml").display()),
        ] {
            let output = charm
                .command()
                .args(["render", "-o", "json", &flag])
                .output()
                .unwrap();
            let objects: Value = serde_json::from_slice(&output.stdout).unwrap();
            assert_eq!(objects[0]["stringData"]["a"], text, "{flag}");
        }
    }
}

#[test]
fn without_autoescape_a_text_may_be_all_of_a_secrets_data() {
    let charm = manifest("autoescape: false,", "Secret", "{{ '{}' }}");
    assert_eq!(render(&charm, "a").unwrap()["stringData"], json!({}));
}
