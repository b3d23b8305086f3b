//! What a run asks of the server does not grow with others' objects, and rendering has its bounds.

use serde_json::json;

use crate::{fixtures::*, harness::Charm, output::Run, shell::assert_shows};

#[test]
fn an_idle_hook_lists_only_what_bears_our_label() {
    let maps: Vec<_> = (0..17)
        .map(|number| config_map(&format!("map{number}")))
        .collect();
    let mut model = deployed(&charm(&Vec::from_iter(maps.iter().map(String::as_str))));
    let hooks = model.play("[update-status, expect: {wrote: []}]");
    let mut reads = hooks[0]
        .requests
        .iter()
        .filter(|request| request.path.contains("/configmaps"));
    let selector = reads.next().unwrap().parameter("labelSelector").unwrap();
    assert!(selector.starts_with("kubecharm/owner.app.") && reads.next().is_none());
}

#[test]
fn a_dropped_namespace_is_not_searched_again_while_what_keeps_it_is_there() {
    let mut model = deployed(&charm_of_steps(&[(OPTIONAL, &[NAMESPACE])]));
    create(
        &mut model,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: $MODEL-extra}}",
    );
    model.play("[config: {enabled: false}, expect: {present: [Namespace/$MODEL-extra]}]");
    let hooks = model.play("[update-status, expect: {wrote: []}]");
    let paths: Vec<_> = hooks[0]
        .requests
        .iter()
        .map(|request| &request.path)
        .collect();
    assert!(paths.len() <= 6, "{paths:?}");
    model.play("[delete: ConfigMap/$MODEL-extra/theirs, hook: config-changed, expect: {absent: [Namespace/$MODEL-extra]}]");
}

#[test]
fn a_template_that_would_never_end_is_refused_by_name() {
    let doubling = "{% set n = namespace(s='ab') %}{% for _ in range(60) %}{% set n.s = n.s ~ n.s %}{% endfor %}";
    for (template, words) in [
        (
            "{% set n = namespace() %}{% set n.s = n %}{{ n | string }}",
            "cannot hold itself",
        ),
        (
            "{% set a, b = namespace(), namespace() %}{% set a.s = [b] %}{% set b.s = a %}",
            "cannot hold itself",
        ),
        (doubling, "limit"),
        ("{{ [range(99999) | list] * 99999 }}", "limit"),
        (
            "{{ [range(99999) | list] * 99999 == [range(99999) | list] * 99999 }}",
            "limit",
        ),
    ] {
        let charm = Charm::of_templates(&[("a.yaml", template)]);
        let output = charm.command().arg("render").output().unwrap();
        assert_shows(
            &String::from_utf8(output.stderr).unwrap(),
            &["templates/a.yaml", words],
        );
        assert_eq!(output.status.code(), Some(1), "{template}");
    }
}

#[test]
fn a_large_template_is_rendered_and_an_endless_file_is_refused() {
    let data: String = (0..10)
        .map(|key| format!("  key{key}: {{{{ app_name }}}}\n"))
        .collect();
    let object = |number| {
        format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c{number}}}\ndata:\n{data}"
        )
    };
    let large = Charm::of_templates(&[("a.yaml", &(0..4000).map(object).collect::<String>())]);
    assert_eq!(
        large
            .command()
            .arg("render")
            .succeeds()
            .matches("key9")
            .count(),
        4000
    );

    let words = ["render", "--set-file", "value=/dev/zero"];
    charm(&[&config_map("a")])
        .command()
        .args(words)
        .fails_with("limit of 64 MiB");
}

#[test]
fn pushed_files_and_computed_values_share_the_limit_on_rendered_text() {
    let head = "name: shop\nsummary: s\ndescription: d\ncontainers: {web: {}}\nsteps:\n";
    let files = "  - {name: a, containers: {web: {files: {/a: {template: t.j2}, /b: {template: t.j2}, /c: {content: \"'x' * 30000000\"}}}}}";
    let step = |number| {
        format!("  - {{name: s{number}, computed: {{v{number}: \"['x' * 30000000]\"}}}}\n")
    };
    for (steps, culprit) in [
        (files.to_owned(), "the file /c"),
        ((0..40).map(step).collect(), "`computed.v2` of step `s2`"),
        (
            (0..3)
                .map(step)
                .collect::<String>()
                .replace("computed", "when: 'false', computed"),
            "`computed.v2` of step `s2`",
        ),
    ] {
        let charm = Charm::new(&[
            ("charm.yaml", &format!("{head}{steps}")),
            ("templates/t.j2", "{{ 'x' * 30000000 }}"),
        ]);
        let message = format!("{culprit}: the rendered text passes the limit of 64 MiB");
        charm.command().arg("render").fails_with(&message);
    }
}

#[test]
fn names_for_what_a_lookup_found_do_not_count_against_that_limit() {
    let data = "x".repeat(25_000_000);
    let spec = json!({"name": "shop", "summary": "s", "description": "d", "steps": [{
        "name": "a",
        "lookups": {"maps": {"api-version": "v1", "kind": "ConfigMap", "stand-in": [{"data": data}]}},
        "computed": {"a": "lookups.maps", "b": "a | list", "c": "b | first"},
        "templates": ["a.yaml"],
    }]});
    let charm = Charm::new(&[
        ("charm.yaml", &spec.to_string()),
        ("templates/a.yaml", &config_map("a")),
    ]);
    assert!(
        charm
            .command()
            .arg("render")
            .succeeds()
            .contains("ConfigMap")
    );
}

#[test]
fn a_hook_asks_juju_only_for_what_its_event_may_have_changed() {
    let charm = crate::interfaces::charm(
        "requires: {db: postgresql_client, cache: any},
         relations: {db: {use: postgresql, with: {database: app_name}}, cache: {}}",
        "relations.cache | map(attribute='data.host') | join",
    );
    let mut model = deployed(&charm);
    model.play("[integrate: db, integrate: {endpoint: cache, app-data: {host: a}}, update-status]");
    let mut tools_of = |steps: &str| {
        let hooks = model.play(steps);
        let mut tools: Vec<_> = hooks[0]
            .tool_calls
            .iter()
            .map(|call| call.tool.clone())
            .collect();
        tools.sort();
        tools
    };
    assert_eq!(
        tools_of("[hook: config-changed]"),
        ["config-get", "is-leader", "status-set"]
    );
    let changed = tools_of("[remote-data: {endpoint: cache, app-data: {host: b}}]");
    assert!(
        changed.contains(&"relation-get".into()) && !changed.contains(&"relation-ids".into()),
        "{changed:?}"
    );
    assert!(!changed.contains(&"secret-get".into()), "{changed:?}");
    let moved = tools_of("[remote-data: {endpoint: db, app-data: {endpoints: 'new:5432'}}]");
    assert!(moved.contains(&"secret-get".into()), "{moved:?}");
    let created = tools_of("[integrate: {endpoint: cache, remote: other, app-data: {host: c}}]");
    let lists = created.iter().filter(|tool| *tool == "relation-ids");
    assert_eq!(lists.count(), 1, "{created:?}");
    let all = tools_of("[update-status]");
    assert!(
        all.contains(&"secret-get".into()) && all.contains(&"relation-ids".into()),
        "{all:?}"
    );
}
