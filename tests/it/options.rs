//! Validation, secrets and the overrides that operators set.

use crate::{
    fixtures::{self, deployed},
    harness::Charm,
    output::Run,
};

const OPTIONS: &str = "options:
  value: {type: string, default: first}
  size: {type: int, default: 1}
  colour: {type: string, default: red}
  key: {type: secret}
  image-registry: {type: string}
  patches: {type: string}";

/// `settings` add to its `charm.yaml`.
fn charm(settings: &str, object: &str) -> Charm {
    let charm = fixtures::charm(&[object]);
    let spec = format!(
        "{{name: app, summary: s, description: d, autoescape: false, steps: [{{name: all, templates: ['*']}}], {settings}}}"
    );
    charm.write("charm.yaml", &spec);
    charm.write("config.yaml", OPTIONS);
    charm.write("actions.yaml", "diff: {params: {config: {type: string}}}");
    charm
}

/// Puts the secret where only its being a Juju secret can hide it.
fn secret_charm() -> Charm {
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {colour: {{ config.colour | tojson }} }},
      data: {url: {{ ('db://' ~ (config.key.password if config.key else 'anonymous')) | tojson }} }}";
    charm("", map)
}

#[test]
fn a_bad_value_blocks_naming_option_and_rule_and_changes_nothing() {
    let rules =
        "validate: {value: {required: true, pattern: '[a-z]+'}, size: {range: {min: 1, max: 3}},
      colour: {choices: [red, green]}}";
    let mut model = deployed(&charm(rules, &fixtures::config_map("a")));
    let cases = [
        ("value: ''", "option `value` is required"),
        ("value: a1", "option `value` must match the pattern [a-z]+"),
        ("value: b, size: 4", "option `size` must be at most 3"),
        (
            "size: 3, colour: blue",
            "option `colour` must be one of red, green",
        ),
    ];
    for (config, message) in cases {
        model.play(&format!(
            "[config: {{{config}}}, expect: {{status: blocked, message: '{message}', wrote: []}}]"
        ));
    }
    model.play("[config: {colour: green}, expect: {status: active, objects: {ConfigMap/a: {data: {key: b}}}}]");
}

#[test]
fn a_secret_blocks_until_it_is_granted_and_is_then_followed() {
    deployed(&secret_charm()).play(
        "
        - secret: {name: db, content: {password: hunter-one}, grant: false}
        - config: {key: 'secret:db'}
        - expect: {status: blocked, message: [option `key`, juju grant-secret], wrote: []}
        - secret: {name: db}
        - update-status
        - expect: {status: active, never-shown: hunter, objects: {ConfigMap/a: {data: {url: 'db://hunter-one'}}}}
        - secret: {name: db, content: {password: hunter-two}}
        - expect:
            hooks: [secret-changed]
            never-shown: hunter
            objects: {ConfigMap/a: {data: {url: 'db://hunter-two'}}}
        ",
    );
}

#[test]
fn a_secret_that_cannot_be_read_withdraws_no_published_data() {
    let relation = "provides: {api: {interface: any}}, relations: {api: {publish: {token: config.key.token if config.key else none}}}";
    deployed(&charm(relation, &fixtures::config_map("a"))).play(
        "
        - secret: {name: one, content: {token: first-token}}
        - config: {key: 'secret:one'}
        - integrate: api
        - secret: {name: two, content: {token: second-token}, grant: false}
        - config: {key: 'secret:two'}
        - expect: {status: blocked, relation: {endpoint: api, app-data: {token: first-token}}}
        ",
    );
}

#[test]
fn a_secret_shows_in_no_diff_and_in_no_refusal() {
    deployed(&secret_charm()).play(
        "
        - secret: {name: db, content: {password: hunter one}}
        - config: {key: 'secret:db'}
        - action: {name: diff, params: {config: 'colour: green'}}
        - expect: {results: {changed: '1'}, never-shown: hunter}
        - action: {name: diff, params: {config: 'key: {password: hunter three}'}}
        - expect: {results: {changed: '1'}, never-shown: [hunter, anonymous]}
        - action: {name: diff, params: {config: 'key: null'}}
        - expect: {results: {changed: '1'}, never-shown: hunter}
        # The API server quotes a label's value when it refuses it.
        - config: {colour: hunter one}
        - expect: {status: blocked, message: '***', never-shown: hunter}
        ",
    );
}

#[test]
fn outside_juju_a_secret_is_a_map() {
    secret_charm()
        .command()
        .args(["render", "--set", "key=secret:db"])
        .fails_with("option `key` is a secret");
}

#[test]
fn a_bad_override_blocks_and_changes_nothing() {
    let mut model = deployed(&charm(
        "overrides: [image-registry, patches]",
        &fixtures::deployment(),
    ));
    let stray = "{kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: mian}]}}}}";
    let cases = [
        (
            "patches",
            "{kind: Deployment, metadata: {name: wbe}}",
            "no Deployment/wbe to patch",
        ),
        (
            "patches",
            "{kind: Deployment, metadata: {name: web, namespace: elsewhere}}",
            "Deployment/web is not in the namespace elsewhere",
        ),
        (
            "patches",
            r#"{kind: Deployment, metadata: {name: "a\0"}}"#,
            "to patch",
        ),
        ("patches", stray, "no container `mian`"),
        ("patches", "[{spec: {}}]", "patch 1 needs a kind"),
        ("patches", "{kind: [", ""),
        ("image-registry", "https://mirror.example", "no scheme"),
    ];
    for (option, value, message) in cases {
        model.play(&format!(
            "
            - config: {{{option}: '{value}'}}
            - expect: {{status: blocked, message: ['option `{option}`', '{message}'], wrote: []}}
            - config: {{{option}: null}}
            - expect: {{status: active, wrote: []}}
            "
        ));
    }
}

#[test]
fn a_patched_in_container_is_re_homed_too_and_goes_with_its_patch() {
    deployed(&charm("overrides: [image-registry, patches]", &fixtures::deployment())).play(
        "
        - config:
            image-registry: mirror.example:5000/site
            patches: |
              kind: Deployment
              metadata: {name: web}
              spec: {replicas: 2, template: {spec: {containers: [{name: side, image: 'quay.io/team/side:1'}]}}}
        - expect:
            objects:
              Deployment/web:
                spec:
                  replicas: 2
                  template: {spec: {containers: [
                    image: 'mirror.example:5000/site/library/first', image: 'mirror.example:5000/site/team/side:1']}}
        - config: {image-registry: null, patches: null}
        - expect: {objects: {Deployment/web: {spec: {replicas: 1, template: {spec: {containers: [image: first]}}}}}}
        ",
    );
}

#[test]
fn a_charm_that_does_not_opt_in_gives_those_options_no_meaning() {
    deployed(&charm("", &fixtures::deployment()))
        .play("[config: {image-registry: mirror.example, patches: '['}, expect: {status: active, wrote: []}]");
}
