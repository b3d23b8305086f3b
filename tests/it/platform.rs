//! `examples/platform` without Juju.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    fixtures::create,
    harness::{Charm, ROOT},
    output::Run,
    shell::{Shell, objects, outcomes},
};

fn platform() -> Charm {
    Charm::copy_of(&Path::new(ROOT).join("examples/platform"))
}

fn busy_steps(report: &Value) -> Vec<&str> {
    let steps = report["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["objects"] != json!([]));
    steps.map(|step| step["name"].as_str().unwrap()).collect()
}

#[test]
fn nothing_follows_the_migration_until_it_has_finished() {
    let charm = platform();
    // The simulated node only misbehaves in a model's own namespace.
    let mut model = charm.model_with("model: migrating-system");
    let shell = Shell::new(charm.path(), &model);
    model.play("[node: {image: migration, pods: ContainerCreating}]");
    let up = shell.start_until("up -n migrating", "Waiting for Job/migration");
    model.play("[sleep: 1s, expect: {present: [Deployment/database], absent: [Service/gateway]}]");
    model.play("[node: {image: migration, pods: Ready}]");
    assert!(up.wait_with_output().unwrap().status.success());
    model.get("Service/gateway");
}

#[test]
fn it_goes_up_in_order_and_down_in_reverse_but_for_its_volume() {
    let charm = platform();
    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    shell
        .run("up --set on-demand-group=")
        .fails_with("set one of variable-group");
    shell.run("diff").fails_with("https://platform.example.com");

    let mut steps = vec![
        "namespaces",
        "volumes",
        "foundations",
        "migration",
        "gateway",
        "console",
        "autoscaler",
    ];
    assert_eq!(busy_steps(&shell.report("up", 0)), steps);
    assert_eq!(shell.writes_during(|| shell.run("up").succeeds()), [""; 0]);

    let container =
        |deployment: Value| deployment["spec"]["template"]["spec"]["containers"][0].clone();
    let balancer = model.get("Service/$MODEL-system/gateway")["status"]["loadBalancer"]["ingress"]
        [0]["ip"]
        .clone();
    let url = format!("https://{}", balancer.as_str().unwrap());
    assert_eq!(
        container(model.get("Deployment/$MODEL-user/console"))["env"][0]["value"],
        url
    );
    // The agents' 150m and the spare 100m are an eighth of two cores.
    let args = [
        "--region=us-west-2",
        "--nodes=1:18:workers",
        "--scale-down-utilization-threshold=0.126",
    ];
    assert_eq!(
        container(model.get("Deployment/$MODEL-system/autoscaler"))["args"],
        json!(args)
    );

    create(
        &mut model,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-dns-name, namespace: $MODEL-system},
          data: {cluster-external-dns-name: ci.example.com}}",
    );
    charm.write(
        "site.yaml",
        "{registry-auth: c3RhbmQ6aW4tb25seQ==, volume-size: 20Gi, node-memory: 1Gi, spot-group: spot,
          trusted-cidrs: '10.0.0.0/8, 192.0.2.0/24'}",
    );
    let report = shell.report("up --config site.yaml", 0);
    steps.insert(2, "registry");
    assert_eq!(busy_steps(&report), steps);
    for outcome in [
        "unchanged PersistentVolumeClaim/database",
        "recreated Job/migration",
    ] {
        assert!(outcomes(&report).contains(&outcome.into()), "{report}");
    }
    assert_eq!(
        container(model.get("Deployment/$MODEL-user/console"))["env"][0]["value"],
        "https://ci.example.com"
    );
    // Now memory is scarcer: 400Mi of 1Gi.
    let args = [
        "--region=us-west-2",
        "--nodes=1:18:spot",
        "--scale-down-utilization-threshold=0.392",
    ];
    assert_eq!(
        container(model.get("Deployment/$MODEL-system/autoscaler"))["args"],
        json!(args)
    );
    let ranges =
        model.get("Service/$MODEL-system/gateway")["spec"]["loadBalancerSourceRanges"].clone();
    assert_eq!(ranges, json!(["10.0.0.0/8", "192.0.2.0/24"]));

    let report = shell.report("down --yes", 0);
    steps.reverse();
    assert_eq!(busy_steps(&report), steps);
    let kept = objects(&report)
        .filter(|object| object["outcome"] != "deleted")
        .map(|object| &object["name"]);
    assert_eq!(
        kept.collect::<Vec<_>>(),
        ["database", &format!("{}-system", model.name())]
    );
    model.play("[expect: {present: [PersistentVolumeClaim/$MODEL-system/database], absent: [Namespace/$MODEL-user]}]");
}
