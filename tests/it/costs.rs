//! What a run asks of the server does not grow with others' objects, and rendering has its bounds.

use crate::{fixtures::*, harness::Charm, shell::assert_shows};

#[test]
fn an_idle_hook_lists_only_what_bears_our_label() {
    let maps: Vec<_> = (0..9)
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
