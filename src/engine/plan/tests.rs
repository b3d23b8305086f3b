use std::{fs, sync::Arc};

use serde_json::{Value, json};

use super::{Planner, sources::Source};
use crate::{
    charm::{Charm, Config},
    cluster::{
        Discovery, Metadata,
        kinds::{self, CLAIM, CLUSTER_ROLE, CRD, DEPLOYMENT, NAMESPACE, SECRET, SERVICE},
    },
    engine::{
        inventory::Inventory,
        model::{Applied, Entry, Host, JujuRelease, Owner, Parent, RemovalPolicy, Target, marks},
    },
    render::{Inputs, Renderer},
};

const JUJU: Host = Host::Juju(JujuRelease::Three);

const DEFINITION: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
    metadata: {name: things.a.test},
    spec: {group: a.test, scope: Cluster, names: {kind: Thing, plural: things}}}";

/// From `Kind/name`, which may be followed by more of its metadata.
fn object(short: &str) -> String {
    if short == "CRD" {
        return DEFINITION.to_owned();
    }
    let (kind, metadata) = short.split_once('/').unwrap();
    let api_version = match kind {
        "Deployment" => "apps/v1",
        "ClusterRole" => "rbac.authorization.k8s.io/v1",
        "Thing" => "a.test/v1",
        _ => "v1",
    };
    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: {metadata}}} }}")
}

/// Plans a charm with a step and a file for each list of objects.
fn plan(
    steps: &[&[&str]],
    host: &Host,
    policy: RemovalPolicy,
    inventory: &Inventory,
) -> Result<Vec<Target>, String> {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("templates")).unwrap();
    let mut declared = Vec::new();
    for (position, objects) in steps.iter().enumerate() {
        let text: Vec<_> = objects.iter().map(|short| object(short)).collect();
        let file = format!("{position}.yaml");
        fs::write(
            dir.path().join("templates").join(&file),
            text.join("\n---\n"),
        )
        .unwrap();
        declared.push(json!({"name": file, "templates": [file]}));
    }
    let spec = json!({"name": "app", "summary": "", "description": "", "steps": declared});
    fs::write(dir.path().join("charm.yaml"), spec.to_string()).unwrap();

    let charm = Charm::load(dir.path()).unwrap();
    let renderer = Renderer::new(&charm, &Inputs::new("app", "ns", Config::new())).unwrap();
    let mut files = Vec::new();
    for position in 0..steps.len() {
        let file = renderer
            .file(renderer.scope(), &format!("{position}.yaml"))
            .unwrap();
        files.push(Source::new(&renderer, host, position, Arc::new(file)));
    }
    let planner = Planner {
        owner: &Owner::new("ns", "app"),
        host,
        policy,
        renderer: &renderer,
        files: &files,
        is_complete: true,
        rotated: Default::default(),
    };
    let served = [
        CLAIM,
        CLUSTER_ROLE,
        CRD,
        DEPLOYMENT,
        NAMESPACE,
        SECRET,
        SERVICE,
    ];
    let discovery = Discovery::serving(served.map(kinds::resource));
    planner
        .targets(inventory, &discovery)
        .map_err(|error| format!("{error:#}"))
}

fn first_plan(
    steps: &[&[&str]],
    host: &Host,
    policy: RemovalPolicy,
) -> Result<Vec<Target>, String> {
    plan(steps, host, policy, &Inventory::default())
}

fn metadata(target: &Target) -> &Value {
    &target.body.as_ref().unwrap()["metadata"]
}

fn parent() -> Host {
    Host::Parent(Arc::new(Parent {
        resource: kinds::resource(DEPLOYMENT),
        metadata: Metadata {
            namespace: Some("ns".into()),
            uid: "parent".into(),
            ..Metadata::default()
        },
        child_kinds: [SERVICE, CLAIM, CLUSTER_ROLE].map(kinds::resource).into(),
    }))
}

#[test]
fn targets_come_by_step_and_tier_with_their_identity() {
    let cases: [(&[&[&str]], &[&str]); 4] = [
        (
            &[&["Deployment/a", "Service/b", "Secret/c", "Namespace/d"]],
            &[
                "Namespace/d",
                "Secret/ns/c",
                "Service/ns/b",
                "Deployment/ns/a",
            ],
        ),
        (
            &[&["Deployment/a"], &["Secret/b"]],
            &["Deployment/ns/a", "Secret/ns/b"],
        ),
        (
            &[&["ClusterRole/a, namespace: x", "Service/b, namespace: x"]],
            &["ClusterRole/a", "Service/x/b"],
        ),
        (
            &[&["Thing/a", "CRD"]],
            &["CustomResourceDefinition/things.a.test", "Thing/a"],
        ),
    ];
    for (steps, expected) in cases {
        let targets = first_plan(steps, &Host::Standalone, RemovalPolicy::KeepData).unwrap();
        let ids: Vec<_> = targets
            .iter()
            .map(|target| format!("{:#}", target.id))
            .collect();
        assert_eq!(ids, expected);
    }
}

#[test]
fn what_may_be_kept_opts_out_of_jujus_clean_up() {
    use RemovalPolicy::{DeleteAll, KeepAll, KeepData};
    let kept = "Service/a, annotations: {kubecharm/keep: 'true'}";
    let cases = [
        (JUJU, KeepData, "Service/a", false),
        (JUJU, KeepData, "CRD", true),
        (JUJU, KeepData, "PersistentVolumeClaim/a", true),
        (JUJU, DeleteAll, "CRD", false),
        (JUJU, DeleteAll, kept, true),
        (JUJU, KeepAll, "Service/a", true),
        (JUJU, KeepAll, "Service/app", false),
        (Host::Standalone, KeepAll, "CRD", false),
    ];
    for (host, policy, object, opts_out) in cases {
        let targets = first_plan(&[&[object]], &host, policy).unwrap();
        let label = &metadata(&targets[0])["labels"][marks::JUJU_OPT_OUT];
        assert_eq!(label == "true", opts_out, "{object} under {policy}");
    }
}

#[test]
fn only_a_child_that_may_go_unchecked_refers_to_its_parent() {
    let cases = [
        ("Service/a", json!("parent")),
        (
            "Service/a, ownerReferences: [{uid: other}]",
            json!("parent"),
        ),
        (
            "Service/a, annotations: {kubecharm/keep: 'true'}",
            Value::Null,
        ),
        (
            "PersistentVolumeClaim/a, ownerReferences: [{uid: other}]",
            Value::Null,
        ),
    ];
    for (object, uid) in cases {
        let targets = first_plan(&[&[object]], &parent(), RemovalPolicy::KeepData).unwrap();
        assert_eq!(
            metadata(&targets[0])["ownerReferences"][0]["uid"],
            uid,
            "{object}"
        );
    }
}

#[test]
fn a_plan_that_cannot_hold_is_refused() {
    let unreadable = "Service/a, annotations: {kubecharm/ready-when: 'object.'}";
    let cases: [(&[&[&str]], Host, &str); 5] = [
        (
            &[&["Service/a"], &["Service/a, namespace: ns"]],
            Host::Standalone,
            "Service/a is in both templates/0.yaml and templates/1.yaml",
        ),
        (
            &[&[unreadable]],
            Host::Standalone,
            "templates/0.yaml: kubecharm/ready-when of Service/a",
        ),
        (
            &[&["Secret/a"]],
            parent(),
            "Secret is not among the controller's `children`",
        ),
        (
            &[&["Service/a, namespace: x"]],
            parent(),
            "outside the namespace ns",
        ),
        (&[&["ClusterRole/a"]], parent(), "outside the namespace ns"),
    ];
    for (steps, host, cause) in cases {
        let refusal = first_plan(steps, &host, RemovalPolicy::KeepData)
            .err()
            .unwrap();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_file_is_parsed_unless_the_inventory_vouches_for_all_of_it() {
    let steps: &[&[&str]] = &[&["Service/a", "Service/b"], &["Secret/c"]];
    let mut inventory = Inventory::default();
    for target in first_plan(steps, &JUJU, RemovalPolicy::KeepData).unwrap() {
        *inventory.sources.entry(target.source.clone()).or_default() += 1;
        let applied = Applied {
            source: Some(target.source),
            ..Applied::default()
        };
        let entry = Entry {
            rotated: None,
            declared: target.declared,
            created: true,
            applied: Some(applied),
        };
        inventory.objects.insert(target.id, entry);
    }
    let parsed = |steps, policy, inventory: &Inventory| -> Vec<String> {
        let mut targets = plan(steps, &JUJU, policy, inventory).unwrap();
        targets.retain(|target| target.body.is_some());
        targets.into_iter().map(|target| target.id.name).collect()
    };
    assert_eq!(parsed(steps, RemovalPolicy::KeepData, &inventory), ["c"]);
    assert_eq!(
        parsed(steps, RemovalPolicy::KeepAll, &inventory),
        ["a", "b", "c"]
    );
    assert_eq!(
        parsed(&[&["Service/a"]], RemovalPolicy::KeepData, &inventory),
        ["a"]
    );
    inventory.objects.retain(|id, _| id.name != "b");
    assert_eq!(
        parsed(steps, RemovalPolicy::KeepData, &inventory),
        ["a", "b", "c"]
    );
}
