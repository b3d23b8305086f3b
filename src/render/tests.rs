use serde_json::{Value, json};

use super::*;
use crate::{
    charm::{Charm, Config},
    redact, yaml,
};

/// Renders one ConfigMap whose `data` is `body`, with `context` as literal values.
fn render(autoescape: bool, context: Value, body: &str) -> Result<Value, String> {
    let dir = tempfile::tempdir().unwrap();
    let steps = json!([{"name": "s", "templates": ["t.j2"]}]);
    let spec = json!({"name": "c", "summary": "", "description": "", "autoescape": autoescape, "context": context, "steps": steps});
    std::fs::write(dir.path().join("charm.yaml"), yaml::to_flow(&spec)).unwrap();
    std::fs::create_dir(dir.path().join("templates")).unwrap();
    let template =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: m}}\ndata: {body}\n");
    std::fs::write(dir.path().join("templates/t.j2"), template).unwrap();
    let charm = Charm::load(dir.path()).unwrap();
    let objects = Renderer::new(&charm, &Inputs::new("app", "ns", Config::new()))
        .and_then(|renderer| renderer.all());
    objects
        .map(|objects| objects[0].object["data"].clone())
        .map_err(|error| format!("{error:#}"))
}

#[test]
fn templates_for_jinja2_give_the_same_objects() {
    let context = json!({"t": true, "nil": null, "d": {"b": "x", "a": [1, "é<"]}, "braces": "{{ t }}", "lines": "a\n\nb\n"});
    let cases = [
        ("'{{ t }} {{ nil }}'", json!("True None")),
        ("\"{{ d }}\"", json!("{'b': 'x', 'a': [1, 'é<']}")),
        (
            "{% for k, v in d.items() %}{{ k }}{% endfor %}",
            json!("ba"),
        ),
        ("'{{ braces }}'", json!("{{ t }}")),
        (
            "{% if missing or missing == 'x' %}a{% else %}b{% endif %}",
            json!("b"),
        ),
        (
            "é{{ 'x' != d.nope }}{{ d['no'] not in [1] }}{% for x in missing %}!{% endfor %}",
            json!("éTrueTrue"),
        ),
        ("a{{ 'x' if false }}", json!("a")),
        (
            "|\n  {{ d | tojson }}",
            json!("{\"a\": [1, \"\\u00e9\\u003c\"], \"b\": \"x\"}\n"),
        ),
        (
            "|\n  {{ d.a | tojson(indent=1) | indent(2) }}",
            json!("[\n 1,\n \"\\u00e9\\u003c\"\n]\n"),
        ),
        ("|\n  {{ lines | indent(2) }}", json!("a\n\nb\n")),
        (
            "{% macro m() %}\n  a: 1\n  b: 2{% endmacro %}{{ m() }}",
            json!({"a": 1, "b": 2}),
        ),
        (
            "\n  {{ d | toyaml | indent(2) }}",
            json!({"b": "x", "a": [1, "é<"]}),
        ),
        ("x{{ '<' | e }}", json!("x&lt;")),
        (
            "{{ '%s-%02d' % ('a', 2 * (3 + 1) % 5) }}{{ missing | length }}",
            json!("a-030"),
        ),
        (
            "{% set n = namespace(all=[]) %}{% set _ = n.all.append({}) %}{% do n.all[0].update(a=1) %}{{ n.all }}",
            json!([{"a": 1}]),
        ),
        (
            "{{ 'r:5000/a:1'.rsplit(':', 1)[0] | truncate(6, true, '', 0) }}",
            json!("r:5000"),
        ),
    ];
    for (body, expected) in &cases {
        assert_eq!(
            render(false, context.clone(), body).as_ref(),
            Ok(expected),
            "{body}"
        );
    }
}

#[test]
fn raw_blocks_are_no_long_expression() {
    assert_eq!(
        render(false, json!({}), &"a{% raw %}b{% endraw %}".repeat(300)),
        Ok("ab".repeat(300).into())
    );
}

#[test]
fn filters_turn_an_options_text_into_structure_and_back() {
    let context = json!({"images": {"web": "nginx", "tools": {"sh": "busybox"}}});
    let cases = [
        ("'a: [0644]' | fromyaml", Ok(json!({"a": [420]}))),
        (
            "['' | fromyaml, '' | fromjson, '{\"a\": 1}' | fromjson]",
            Ok(json!([null, null, {"a": 1}])),
        ),
        (
            "[{'a': 'yes'} | toyaml | text, [1] | tojson | text]",
            Ok(json!(["a: \"yes\"", "[1]"])),
        ),
        (
            "['é' | b64encode, 'w6k=' | b64decode]",
            Ok(json!(["w6k=", "é"])),
        ),
        ("('abc' | sha256)[:8]", Ok(json!("ba7816bf"))),
        (
            "({'a': 1, 'b': 2} | sha256) == ({'b': 2, 'a': 1} | sha256)",
            Ok(json!(true)),
        ),
        (
            "images | merge({'tools': {'new': 'x'}, 'web': none})",
            Ok(json!({"web": null, "tools": {"sh": "busybox", "new": "x"}})),
        ),
        (
            "images | override({'web': '', 'tools': {'sh': 'dash'} })",
            Ok(json!({"web": "nginx", "tools": {"sh": "dash"}})),
        ),
        (
            "(images | override('' | fromyaml)) == images",
            Ok(json!(true)),
        ),
        (
            "('r.example:5000/a/b:1' | image_ref).registry",
            Ok(json!("r.example:5000")),
        ),
        ("images | override({'wbe': 'x'})", Err("unknown key `wbe`")),
        ("images | override('web=x')", Err("a map is expected")),
        (
            "images | override({'tools': {'sh': 5} })",
            Err("`tools`: `sh`: a string is expected"),
        ),
        ("'a: [' | fromyaml", Err("not YAML: line")),
        ("'%' | b64decode", Err("not base64")),
        ("fail('choose one')", Err("choose one")),
    ];
    for (expression, expected) in cases {
        match (
            render(true, context.clone(), &format!("{{{{ {expression} }}}}")),
            expected,
        ) {
            (Err(error), Err(cause)) => assert!(error.contains(cause), "{expression}: {error}"),
            (result, expected) => {
                assert_eq!(result, expected.map_err(str::to_owned), "{expression}")
            }
        }
    }
}

#[test]
fn an_operators_text_stays_text() {
    for line_break in ["\n", "\r", "\r\n", "\u{85}", "\u{2028}", "\u{2029}"] {
        let text = format!("x{line_break}injected: yes");
        let context = json!({"text": text});
        assert_eq!(render(true, context.clone(), "{{ text }}"), Ok(json!(text)));
        assert_eq!(
            render(true, context.clone(), "{{ {'k': [text ~ '!']} }}"),
            Ok(json!({"k": [format!("{text}!")]}))
        );
        assert_eq!(
            render(false, context.clone(), "{{ text | tojson }}"),
            Ok(json!(text))
        );
        assert_eq!(
            render(false, context.clone(), "|-\n  {{ text | indent(2) }}"),
            Ok(json!("x\ninjected: yes"))
        );
        for body in [
            "{{ text }}",
            "{% macro m(v) %}{{ v }}{% endmacro %}{{ m(text) }}",
        ] {
            let error = render(false, context.clone(), body).unwrap_err();
            assert!(
                error.starts_with("templates/t.j2:4: a printed value holds a line break"),
                "{error}"
            );
        }
    }
}

#[test]
fn a_value_printed_into_the_middle_of_another_adds_no_yaml() {
    let context = json!({"text": "a', evil: 1, z: 'b"});
    for body in ["{k: x-{{ text }} }", "{k: '{{ text }}'}"] {
        let error = render(true, context.clone(), body).unwrap_err();
        assert!(
            error.starts_with("templates/t.j2:4: each `{{ }}` must be a whole value"),
            "{error}"
        );
    }
}

#[test]
fn errors_name_the_templates_own_line() {
    let cases = [
        ("{{ missing }}", "templates/t.j2:4: ", "missing"),
        ("{{ missing ~ '-x' }}", "templates/t.j2:4: ", "undefined"),
        ("{{ [missing] }}", "templates/t.j2:4: ", "undefined"),
        (
            "{{ [missing, 'b'] | join('/') }}",
            "templates/t.j2:4: ",
            "undefined",
        ),
        ("{{ missing | join }}", "templates/t.j2:4: ", "undefined"),
        (
            "{{ '{}'.format(missing) }}",
            "templates/t.j2:4: ",
            "undefined",
        ),
        (
            "{{ '{a}'.format(a=missing) }}",
            "templates/t.j2:4: ",
            "undefined",
        ),
        ("\n{% for %}", "templates/t.j2:5: ", "syntax error"),
        (
            "\n{% for i in range(9) %}\n  k{{ i }}: v\n{% endfor %}\n  k0: v",
            "templates/t.j2:8: ",
            "duplicate key `k0`",
        ),
        (
            "{% include '../charm.yaml' %}",
            "templates/t.j2:4: ",
            "not found",
        ),
        (
            "{}\n---\nkind: Secret",
            "templates/t.j2:6: ",
            "no apiVersion",
        ),
        (
            "{}\n---\n{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: m, namespace: ns}}]}",
            "ConfigMap/m is in both templates/t.j2:1 and templates/t.j2:6",
            "",
        ),
    ];
    for (body, start, cause) in cases {
        let error = render(false, json!({}), body).unwrap_err();
        assert!(
            error.starts_with(start) && error.contains(cause),
            "{body}: {error}"
        );
    }
}

#[test]
fn each_limit_is_refused_by_name() {
    let doubling = "{% set v = [v, v] %}".repeat(60);
    let object = "{apiVersion: v1, kind: Pod, metadata: {name: p{{ i }} } }";
    let cases = [
        (
            "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}"
                .to_owned(),
            "fuel",
        ),
        ("{{ 'x' * 90000000 * 90 }}".into(), "fuel"),
        ("{{ 'a\\nb' | indent(9000000000) }}".into(), "fuel"),
        (
            format!(
                "{{% for i in range(99) %}}{}{{% endfor %}}",
                "x".repeat(1 << 20)
            ),
            "64 MiB",
        ),
        (format!("{{% set v = 1 %}}{doubling}{{{{ v }}}}"), "32 MiB"),
        (
            "{% set l = [1] %}{% for i in range(60) %}{% do l.extend(l) %}{% endfor %}".into(),
            "fuel",
        ),
        (
            "{% set l = [] %}{% do l.append({'k': l}) %}".into(),
            "cannot hold itself",
        ),
        ("{% include 't.j2' %}".into(), "recursion limit"),
        (
            format!("{{}}{{% for i in range(5000) %}}\n---\n{object}{{% endfor %}}"),
            "5,000 objects",
        ),
    ];
    for (body, limit) in cases {
        let error = render(false, json!({}), &body).unwrap_err();
        assert!(error.contains(limit), "{limit}: {error}");
    }
}

#[test]
fn a_secrets_values_are_hidden_in_every_form() {
    redact::learn_secret(
        &json!({"kind": "Secret", "stringData": {"a": "pa\"ss", "b": "no"}, "data": {"c": "aHVudGVyMg=="}}),
    );
    let message = r#"pa"ss, "pa\"ss", cGEic3M=, hunter2, aHVudGVyMg== and "no" are not valid"#;
    assert_eq!(
        redact::hide(message),
        r#"***, "***", ***, ***, *** and *** are not valid"#
    );
}
