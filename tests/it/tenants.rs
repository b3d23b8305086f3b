//! No parent can stop a controller, or make it delete what is not its own.

use serde_json::{Value, json};

use crate::{
    fixtures::{CLAIM, config_map, create, definition, nested, owned_by, thing, with_metadata},
    harness::{Charm, Model},
    notebook_site::{Site, plain_pod},
    operator::{Operator, eventually},
    output::Run,
    shell::Shell,
};

/// A pod spec that is deep, wide or long, and part of the condition that its Notebook gets.
fn hostile_pod(sort: usize, random: &mut fastrand::Rng) -> (Value, &'static str) {
    let mut pod = plain_pod();
    let condition = match sort {
        0 => {
            pod["extra"] = nested(random.usize(130..400));
            "it passes the limit of 90 levels"
        }
        1 => {
            pod["extra"] = vec![0; random.usize(200_000..250_000)].into();
            "it passes the limit of 200000 values"
        }
        2 => {
            let variable = |number| json!({"name": format!("V{number}"), "value": "x"});
            pod["containers"][0]["env"] = (0..random.usize(2000..3000)).map(variable).collect();
            ""
        }
        3 => {
            pod["x".repeat(1000)] = "\"{}".repeat(random.usize(50_000..100_000)).into();
            "StatefulSet/hostile3"
        }
        _ => {
            pod["extra"] = "\"{[".repeat(random.usize(50_000..100_000)).into();
            "or a text has over 5,000 unclosed brackets"
        }
    };
    (pod, condition)
}

#[test]
fn deep_wide_long_and_restless_parents_keep_nobody_from_being_served() {
    let seed = std::env::var("KUBECHARM_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut site = Site::new("{}", &[]);
    let mut conditions = Vec::new();
    for sort in 0..5 {
        let (pod, condition) = hostile_pod(sort, &mut random);
        site.create(&format!("hostile{sort}"), pod);
        conditions.push(condition);
    }
    for round in 0..2 {
        for change in 0..20 {
            let mut pod = plain_pod();
            pod["containers"][0]["image"] = format!("jupyter:{round}.{change}").into();
            site.create("restless", pod);
        }
        site.start(&format!("good{round}"));
        assert!(!site.operator.log().contains("lost the lease"));
        // The next one meets them all in its first list.
        site.restart();
    }
    for (sort, part) in conditions.into_iter().enumerate() {
        let name = format!("hostile{sort}");
        let status = match part {
            "" => site.condition(&name, "Running", None),
            _ => site.condition(&name, "Reconciled", Some("ReconcileFailed")),
        };
        let message = status["conditions"][0]["message"]
            .as_str()
            .unwrap_or_default();
        assert!(message.contains(part), "{message}");
    }
    let newest = json!({"containers": [{"image": "jupyter:1.19"}]});
    site.expect(
        "StatefulSet/restless",
        json!({"spec": {"template": {"spec": newest}}}),
    );

    site.create("hostile0", plain_pod());
    site.condition("hostile0", "Running", None);
    assert!(!site.operator.log().contains("lost the lease"));
}

const SPEC: &str = r#"
name: app
summary: s
description: d
steps: [{name: all, templates: [own.j2]}]
controllers:
  - name: $MODEL
    watch: {api-version: $MODEL.test/v1, kind: Task}
    children: [{api-version: v1, kind: ConfigMap}]
    steps:
      - name: all
        lookups:
          doomed: {api-version: v1, kind: ConfigMap, selector: parent.spec.selector | default(none)}
        computed:
          mine: "'my own'"
          # Seconds of work in single instructions, for a parent that is small.
          vast: range(parent.spec.size or 0) | list
          slow: vast | select('in', vast) | list | length
        templates: [child.j2]
    deletions: [{objects: lookups.doomed}]
    annotate: [{when: "true", set: {seen: mine}}]
"#;

struct Tasks {
    operator: Operator,
    model: Model,
    charm: Charm,
}

impl Tasks {
    /// Under the account and the rights that the charm derives.
    fn start() -> Self {
        let child = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ parent.spec.child or parent.metadata.name }} }}";
        let own = r#"{% with image = "app:1", settings = {} %}{% include "kubecharm/operator.yaml.j2" %}{% endwith %}
{% include "kubecharm/rights.yaml.j2" %}"#;
        let charm = Charm::new(&[("templates/child.j2", child), ("templates/own.j2", own)]);
        let model = charm.model();
        charm.write("charm.yaml", &SPEC.replace("$MODEL", model.name()));
        model.apply(
            &definition(&format!("{}.test", model.name()), "Task", &["v1"]),
            "site",
        );
        Shell::new(charm.path(), &model).run("up").succeeds();
        let operator = Operator::start_as(&model, charm.path(), &model.token("app-workload"), &[]);
        Self {
            operator,
            model,
            charm,
        }
    }

    fn put(&mut self, name: &str, spec: &str) {
        let task = format!(
            "{{apiVersion: $MODEL.test/v1, kind: Task, metadata: {{name: {name}}}, spec: {spec}}}"
        );
        create(&mut self.model, &task);
    }

    fn await_pass(&mut self, name: &str) {
        let seen = "{metadata: {annotations: {seen: my own}}}";
        self.model.play(&format!(
            "[expect: {{objects: {{Task.$MODEL.test/{name}: {seen}}}, within: 60s}}]"
        ));
    }
}

#[test]
fn a_blank_selector_deletes_nothing_and_each_deletion_is_logged() {
    let mut tasks = Tasks::start();
    create(&mut tasks.model, &config_map("bystander"));
    create(
        &mut tasks.model,
        &with_metadata(&config_map("target"), "labels: {old: 'yes'}"),
    );
    for (name, spec) in [
        ("a", "{}"),
        ("b", "{selector: ''}"),
        ("c", "{selector: {}}"),
    ] {
        tasks.put(name, spec);
        tasks.await_pass(name);
    }
    tasks
        .model
        .play("[expect: {present: [ConfigMap/bystander, ConfigMap/target]}]");
    tasks.put("d", "{selector: {old: 'yes'}}");
    tasks.await_pass("d");
    tasks
        .model
        .play("[expect: {present: [ConfigMap/bystander], absent: [ConfigMap/target]}]");
    let line =
        "Task/$MODEL/d: deleted ConfigMap/$MODEL/target".replace("$MODEL", tasks.model.name());
    assert!(tasks.operator.log().contains(&line));

    assert!(tasks.operator.terminate().success());
    Shell::new(tasks.charm.path(), &tasks.model)
        .run("down --yes")
        .succeeds();
    tasks
        .model
        .play("[expect: {absent: [Lease/kubecharm.app]}]");
}

#[test]
fn a_pass_that_never_ends_holds_up_neither_other_parents_nor_the_lease() {
    let mut tasks = Tasks::start();
    tasks.put("endless", "{size: 100000}");
    let lease = |tasks: &Tasks| {
        tasks
            .model
            .find("Lease/kubecharm.app")
            .map(|mut lease| lease["spec"].take())
    };
    for name in ["a", "b"] {
        let before = lease(&tasks);
        eventually("the lease is renewed", || {
            (lease(&tasks) != before).then_some(())
        });
        tasks.put(name, "{}");
        tasks.await_pass(name);
    }
    assert!(tasks.model.find("ConfigMap/endless").is_none());
    assert!(tasks.operator.terminate().success());
}

#[test]
fn a_child_that_may_own_a_claim_through_an_unreadable_owner_goes_alone() {
    let mut tasks = Tasks::start();
    tasks.put("a", "{}");
    tasks.await_pass("a");
    let model = &mut tasks.model;
    let group = format!("{}.test", model.name());
    model.apply(&definition(&group, "Thing", &["v1"]), "site");
    // The garbage collector takes a while to learn of a new kind.
    let gone = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "gone", "uid": "gone"}});
    create(model, &owned_by(&thing("probe"), &gone));
    model.play("[expect: {absent: [Thing.$MODEL.test/probe], within: 90s}]");
    let database = owned_by(&thing("db"), &model.get("ConfigMap/a"));
    create(model, &database);
    let claim = owned_by(CLAIM, &model.get("Thing.$MODEL.test/db"));
    create(model, &claim);
    tasks.put("a", "{child: b}");
    tasks.model.play(
        "
        - expect: {present: [ConfigMap/b], absent: [ConfigMap/a], within: 90s}
        - expect: {present: [PersistentVolumeClaim/data], objects: {Thing.$MODEL.test/db: {metadata: {ownerReferences: null}}}}
        ",
    );
}
