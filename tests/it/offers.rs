//! Relations that `goal-state` omits or mixes up, and relations that end before their unit does.

use kubecharm::sandbox::HookRun;

use crate::{
    fixtures::{JUJUS, deployed, deployed_with},
    harness::Charm,
};

const WITH_DATA: &str = "app-data: {host: db.example}, units: [{port: '5432'}]";

/// A ConfigMap `of-app` while `db` has a host, and `of-unit` while one of its units has a port.
fn charm() -> Charm {
    let spec = "
        name: app
        summary: s
        description: d
        requires: {db: any, other: any}
        peers: {cluster: any}
        relations:
          db: {publish: {value: config.value}}
          other: {}
          cluster: {publish: {value: config.value}, publish-unit: {me: juju.unit}}
        steps:
          - {name: app, when: 'relations.db and relations.db[0].data.host', templates: [app.yaml]}
          - name: unit
            when: relations.db and relations.db[0].units.values() | selectattr('port') | list
            templates: [unit.yaml]
        ";
    let options = "options: {value: {type: string, default: first}, removal-policy: {type: string, default: keep-all}}";
    let map = |name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    Charm::new(&[
        ("charm.yaml", spec),
        ("config.yaml", options),
        ("templates/app.yaml", &map("of-app")),
        ("templates/unit.yaml", &map("of-unit")),
    ])
}

const BOTH_STAY: &str = "expect: {same-uid: [ConfigMap/of-app, ConfigMap/of-unit]}";

fn asking_the_controller(hooks: &[HookRun]) -> Vec<&str> {
    let asks = |hook: &&HookRun| hook.tool_calls.iter().any(|call| call.tool == "goal-state");
    hooks.iter().filter(asks).map(|hook| &*hook.hook).collect()
}

#[test]
fn a_relation_through_an_offer_is_like_any_other() {
    for (version, offer) in [
        (JUJUS[0], "ours"),
        (JUJUS[0], "theirs"),
        (JUJUS[1], "ours"),
        (JUJUS[1], "theirs"),
    ] {
        let mut model = deployed_with(&charm(), &format!("juju-version: {version}"));
        model.play(&format!(
            "
            - integrate: {{endpoint: db, offer: {offer}, {WITH_DATA}}}
            - expect: {{present: [ConfigMap/of-app, ConfigMap/of-unit]}}
            - config: {{value: second}}
            - expect: {{status: active, relation: {{endpoint: db, app-data: {{value: second}}}}}}
            - update-status
            - {BOTH_STAY}
            # A new leader hears of the relation only after `install`, and of its units after `start`.
            - scale: 0
            - scale: 1
            - {BOTH_STAY}
            - remove-relation: db
            - expect: {{status: active, absent: [ConfigMap/of-app, ConfigMap/of-unit]}}
            "
        ));
    }
}

#[test]
fn members_shown_under_the_wrong_endpoint_hold_nothing_up() {
    deployed(&charm()).play(&format!(
        "
        - integrate: {{endpoint: db, {WITH_DATA}}}
        - integrate: {{endpoint: other, remote: second, remote-endpoint: db, units: [{{}}, {{}}]}}
        - scale: 0
        - scale: 1
        - remote-data: {{endpoint: db, app-data: {{host: ''}}}}
        - expect: {{status: active, absent: [ConfigMap/of-app], present: [ConfigMap/of-unit]}}
        "
    ));
}

#[test]
fn a_new_leader_prunes_nothing_before_its_peers_have_joined() {
    let charm = charm();
    let spec = "{name: app, summary: s, description: d, peers: {cluster: any}, relations: {cluster: {}},
      steps: [{name: a, when: 'relations.cluster and relations.cluster[0].units', templates: [app.yaml]}]}";
    charm.write("charm.yaml", spec);
    charm.model().play(
        "
        - deploy: {trust: true, units: 2}
        - expect: {present: [ConfigMap/of-app]}
        - scale: 0
        - scale: 2
        - expect: {status: active, same-uid: [ConfigMap/of-app]}
        ",
    );
}

#[test]
fn goal_state_is_called_only_where_it_decides_something() {
    let mut model = charm().model();
    let hooks = model.play(&format!(
        "[deploy: {{trust: true}}, integrate: {{endpoint: db, {WITH_DATA}}}, update-status, config: {{value: b}}, refresh]"
    ));
    assert_eq!(asking_the_controller(&hooks), ["install"]);
}

#[test]
fn relations_that_end_before_their_units_prune_nothing() {
    let mut model = charm().model();
    model.play(&format!(
        "
        - deploy: {{trust: true, units: 2}}
        - integrate: {{endpoint: db, {WITH_DATA}}}
        - expect: {{present: [ConfigMap/of-app, ConfigMap/of-unit]}}
        - remove
        - expect:
            unit: 0
            hooks: [db-relation-departed, db-relation-broken, cluster-relation-departed, stop, remove]
        - {BOTH_STAY}
        "
    ));
}

#[test]
fn peers_read_each_other_and_the_leader_hears_of_its_own_write() {
    let mut model = charm().model();
    model.play(
        "
        - deploy: {trust: true, units: 2}
        - expect: {unit: 1, relation: {endpoint: cluster, app-data: {value: first}, unit-data: {me: app/1}}}
        - config: {value: second}
        - expect: {unit: 0, hooks: [config-changed, cluster-relation-changed]}
        - replace-pod: {unit: 1}
        - scale: 1
        - expect: {unit: 1, hooks: [cluster-relation-departed, cluster-relation-broken, stop, remove]}
        - expect: {status: active}
        ",
    );
}
