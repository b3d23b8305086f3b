//! The example Notebook controller: children, status and metrics.

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::{
    harness::block_on,
    notebook_site::{STOPPED, Site, plain_pod},
    operator::eventually,
};

fn pod_template(site: &Site, name: &str) -> Value {
    site.model.get(&format!("StatefulSet/{name}"))["spec"]["template"].take()
}

#[test]
fn a_notebook_gets_every_default_and_its_spec_stays_as_written() {
    let mut site = Site::new("{}", &[]);
    site.start("a");
    let (notebook, namespace) = (site.model.get("Notebook/a"), site.model.name().to_owned());
    let owned =
        json!({"ownerReferences": [{"uid": notebook["metadata"]["uid"], "controller": true}]});
    let pod = json!({
        "securityContext": {"fsGroup": 100},
        "containers": [{
            "workingDir": "/home/jovyan",
            "ports": [{"name": "notebook-port", "containerPort": 8888, "protocol": "TCP"}],
            "env": [{"name": "NB_PREFIX", "value": format!("/notebook/{namespace}/a")}],
        }],
    });
    let (selector, labels) = (
        json!({"statefulset": "a"}),
        json!({"statefulset": "a", "notebook-name": "a"}),
    );
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": selector}, "template": template});
    site.expect("StatefulSet/a", json!({"metadata": owned, "spec": spec}));
    let ports = json!([{"name": "http-a", "port": 80, "targetPort": 8888, "protocol": "TCP"}]);
    site.expect(
        "Service/a",
        json!({"metadata": owned, "spec": {"type": "ClusterIP", "selector": selector, "ports": ports}}),
    );
    assert_eq!(notebook["spec"]["template"]["spec"], plain_pod());
    assert_eq!(notebook["metadata"]["generation"], 1);
    assert_eq!(notebook["status"]["conditions"][0]["status"], "True");
    assert!(notebook["status"]["conditions"][0]["lastProbeTime"].is_string());
    site.await_metric("notebook_create_total", 1.0);

    site.operator.settle();
    site.restart();
    site.operator.settle();
    assert_eq!(site.operator.writes(), [""; 0]);
}

#[test]
fn what_a_notebook_says_beats_the_defaults_but_not_the_selector() {
    let mut site = Site::new("{}", &[]);
    let text = "{{ 7 * 7 }}\n---\nkind: 'Secret\"";
    let server = json!({
        "name": "server", "image": "jupyter", "workingDir": "/work", "ports": [{"containerPort": 9000}, {"containerPort": 9001}],
        "env": [{"name": "NB_PREFIX", "value": "/old"}, {"name": "TEXT", "value": text}],
    });
    let sidecar = json!({"name": "sidecar", "image": "proxy"});
    site.create(
        "a",
        json!({"securityContext": {"runAsUser": 5}, "containers": [server, sidecar]}),
    );
    let labels = json!({"team": "on", "statefulset": "b", "notebook-name": "b"});
    let annotations =
        json!({"note": text, "kubectl.kubernetes.io/x": "1", "notebooks.kubeflow.org/x": "1"});
    site.patch(
        "Notebook/a",
        json!({"metadata": {"labels": labels, "annotations": annotations}}),
    );

    let env = json!([{"name": "TEXT", "value": text}, {"name": "NB_PREFIX", "value": "/notebook/$MODEL/a"}]);
    let template = json!({
        "metadata": {"labels": {"team": "on", "statefulset": "a", "notebook-name": "a"}},
        "spec": {
            "securityContext": {"runAsUser": 5, "fsGroup": null},
            "containers": [
                {"workingDir": "/work", "ports": server["ports"], "env": env},
                {"name": "sidecar", "workingDir": null, "ports": null, "env": null},
            ],
        },
    });
    site.expect("StatefulSet/a", json!({"spec": {"template": template}}));
    site.expect(
        "Service/a",
        json!({"spec": {"ports": [{"targetPort": 9000}]}}),
    );
    assert_eq!(
        pod_template(&site, "a")["metadata"]["annotations"],
        json!({"note": text})
    );

    site.patch(
        "Notebook/a",
        json!({"metadata": {"labels": {"team": null}}}),
    );
    site.expect(
        "StatefulSet/a",
        json!({"spec": {"template": {"metadata": {"labels": {"team": null}}}}}),
    );
}

#[test]
fn a_stopped_notebook_has_no_pod_and_no_state_and_is_not_counted() {
    let mut site = Site::new("{add-fsgroup: false}", &[]);
    site.start("a");
    site.start("b");
    site.await_metric("notebook_running", 2.0);
    let template = pod_template(&site, "a");
    assert_eq!(template["spec"]["securityContext"], json!({}));

    // Enough rounds to overflow the history.
    for _ in 0..6 {
        site.annotate("a", STOPPED, Some(""));
        assert_eq!(
            site.condition("a", "Waiting", Some("Stopped"))["containerState"],
            json!({})
        );
        site.expect("Notebook/a", json!({"status": {"readyReplicas": 0}}));
        site.await_metric("notebook_running", 1.0);
        assert_eq!(
            (site.model.find("Pod/a-0"), &pod_template(&site, "a")),
            (None, &template)
        );
        site.annotate("a", STOPPED, None);
        site.condition("a", "Running", None);
    }
    assert_eq!(
        site.condition("a", "Running", None)["conditions"]
            .as_array()
            .unwrap()
            .len(),
        10
    );
    site.model.play("[delete: Notebook/b]");
    site.await_metric("notebook_running", 1.0);
}

#[test]
fn the_status_follows_the_first_container_by_name() {
    let mut site = Site::new("{}", &[]);
    site.model.play(
        "[node: {image: typo, pods: ImagePullBackOff}, node: {image: huge, pods: Unschedulable}]",
    );
    site.create(
        "huge",
        json!({"containers": [{"name": "server", "image": "huge"}]}),
    );
    let status = site.condition("huge", "Waiting", Some("Unschedulable"));
    assert!(
        status["conditions"][0]["message"]
            .as_str()
            .unwrap()
            .contains("Insufficient cpu")
    );
    site.create(
        "typo",
        json!({"containers": [{"name": "server", "image": "typo"}]}),
    );
    let status = site.condition("typo", "Waiting", Some("ImagePullBackOff"));
    assert_eq!(
        status["conditions"][0]["message"],
        status["containerState"]["waiting"]["message"]
    );

    // Without a pod from the StatefulSet, the test can be the kubelet of one.
    let containers =
        json!([{"name": "server", "image": "jupyter"}, {"name": "proxy", "image": "proxy"}]);
    site.create(
        "a",
        json!({"serviceAccountName": "missing", "containers": containers}),
    );
    site.condition("a", "Waiting", Some("FailedCreate"));
    let first = site
        .operator
        .requests()
        .into_iter()
        .find(|request| request.path.ends_with("/notebooks/a/status"));
    let patch: Value = serde_json::from_slice(&first.unwrap().body).unwrap();
    assert_eq!(
        patch[1]["value"],
        json!({"readyReplicas": 0, "conditions": [], "containerState": {}})
    );
    let reversed = json!([containers[1], containers[0]]);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a-0", "labels": {"notebook-name": "a"}}, "spec": {"containers": reversed}});
    site.model.apply(&pod, "test");
    site.condition("a", "Running", None);
    let ended =
        json!({"terminated": {"reason": "OOMKilled", "message": "out of memory", "exitCode": 137}});
    let statuses =
        json!([{"name": "proxy", "state": {"running": {}}}, {"name": "server", "state": ended}]);
    let merge = json!({"status": {"phase": "Failed", "containerStatuses": statuses}});
    site.model.play(
        &json!([{"patch": {"object": "Pod/a-0", "subresource": "status", "merge": merge}}])
            .to_string(),
    );
    let status = site.condition("a", "Terminated", Some("OOMKilled"));
    assert_eq!(status["conditions"][0]["message"], "out of memory");
    assert_eq!(status["conditions"][1]["type"], "Running");
    assert_eq!(status["containerState"]["terminated"]["exitCode"], 137);
}

#[test]
fn a_bad_notebook_is_told_why_and_holds_up_no_other() {
    let mut site = Site::new("{}", &[]);
    site.model.play("[apply: {apiVersion: v1, kind: Service, metadata: {name: taken}, spec: {ports: [port: 1]}}]");
    let with = |field: &str, value: Value| {
        let mut pod = plain_pod();
        pod["containers"][0][field] = value;
        pod
    };
    let long = "x".repeat(53);
    let cases = [
        (
            "my.notebook",
            plain_pod(),
            "InvalidName",
            "lower-case letters",
        ),
        ("1st", plain_pod(), "InvalidName", "start with a letter"),
        (&long, plain_pod(), "InvalidName", "at most 52"),
        (
            "taken",
            plain_pod(),
            "ReconcileFailed",
            "does not belong to",
        ),
        (
            "invalid",
            with("imagePullPolicy", "Maybe".into()),
            "ReconcileFailed",
            "imagePullPolicy",
        ),
        (
            "misspelt",
            with("comand", json!(["sh"])),
            "ReconcileFailed",
            "comand",
        ),
        (
            "mistyped",
            with("command", "sh".into()),
            "ReconcileFailed",
            "command",
        ),
    ];
    for (name, pod, reason, hint) in cases {
        site.create(name, pod);
        let newest = site.condition(name, "Reconciled", Some(reason))["conditions"][0].take();
        assert!(
            newest["status"] == "False" && newest["message"].as_str().unwrap().contains(hint),
            "{newest}"
        );
        assert_eq!(site.event(name, reason), "Warning");
    }
    assert_eq!(site.model.find("StatefulSet/my.notebook"), None);
    assert_eq!(
        site.model.get("Service/taken")["spec"]["ports"][0]["port"],
        1
    );
    eventually("the failures are counted", || {
        (site.metric("notebook_create_failed_total") >= 3.0).then_some(())
    });

    site.create(&long[1..], with("ports", json!([])));
    site.condition(&long[1..], "Running", None);
    site.create("invalid", plain_pod());
    site.condition("invalid", "Running", None);
}

#[test]
fn several_faults_in_one_notebook_are_told_once() {
    let site = Site::new("{}", &[]);
    let mut pod = plain_pod();
    pod["nodeSelector"] = (0..12).map(|n| (format!("bad key {n}"), "x")).collect();
    site.create("a", pod);
    site.condition("a", "Reconciled", Some("ReconcileFailed"));
    eventually("it has been tried again", || {
        (site.metric("notebook_create_failed_total") >= 4.0).then_some(())
    });
    assert_eq!(
        site.model.get("Notebook/a")["status"]["conditions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn warnings_about_its_pod_are_repeated_on_a_notebook() {
    let mut site = Site::new("{}", &[]);
    let mut pod = plain_pod();
    pod["serviceAccountName"] = "missing".into();
    site.create("refused", pod);
    let status = site.condition("refused", "Waiting", Some("FailedCreate"));
    assert!(
        status["conditions"][0]["message"]
            .as_str()
            .unwrap()
            .contains("missing"),
        "{status}"
    );
    assert_eq!(site.event("refused", "FailedCreate"), "Warning");

    site.model
        .play("[node: {image: jupyter, pods: ContainerCreating}]");
    site.create("a", plain_pod());
    site.condition("a", "Waiting", Some("ContainerCreating"));
    let pod = json!({"kind": "Pod", "name": "a-0", "namespace": site.model.name(), "uid": site.model.get("Pod/a-0")["metadata"]["uid"]});
    let event = json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "involvedObject": pod,
        "type": "Warning", "reason": "FailedMount", "message": "no such volume"});
    site.model.apply(&event, "kubelet");
    assert_eq!(site.event("a", "FailedMount"), "Warning");
}

#[test]
fn the_warnings_of_other_pods_cost_little_memory_and_end_no_controller() {
    let mut site = Site::new("{}", &[]);
    site.model
        .play("[node: {image: jupyter, pods: ContainerCreating}]");
    site.create("first", plain_pod());
    site.condition("first", "Waiting", Some("ContainerCreating"));
    let before = site.operator.peak_mib();

    let namespace = site.model.name().to_owned();
    let event = |name: &str, pod: &str, uid: &Value| {
        json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": name},
            "involvedObject": {"kind": "Pod", "name": pod, "namespace": namespace, "uid": uid},
            "type": "Warning", "reason": "FailedMount", "message": "no such volume"})
    };
    let others = stream::iter(0..4000).map(async |number| {
        let name = format!("other-{number}");
        let event = event(&name, &name, &json!(name));
        site.model.cluster().apply(&event, "kubelet").await.unwrap();
    });
    block_on(others.buffer_unordered(8).count());
    for number in 0..12 {
        site.create(&format!("n{number}"), plain_pod());
    }
    for number in 0..12 {
        site.condition(&format!("n{number}"), "Waiting", Some("ContainerCreating"));
    }
    let growth = site.operator.peak_mib() - before;
    assert!(growth < 48, "it grew by {growth} MiB");

    let mut large = plain_pod();
    let variables = (0..5000).map(|number| json!({"name": format!("V{number}"), "value": "x"}));
    large["containers"][0]["env"] = variables.collect();
    site.create("large", large);
    site.condition("large", "Waiting", Some("ContainerCreating"));
    let uid = &site.model.get("Pod/large-0")["metadata"]["uid"];
    site.model.apply(&event("own", "large-0", uid), "kubelet");
    assert_eq!(site.event("large", "FailedMount"), "Warning");
}

#[test]
fn children_are_repaired_unless_the_notebook_is_being_deleted() {
    let mut site = Site::new("{}", &[]);
    site.start("a");
    site.patch("StatefulSet/a", json!({"spec": {"replicas": 3}}));
    site.expect("StatefulSet/a", json!({"spec": {"replicas": 1}}));
    site.model
        .play("[delete: Service/a, expect: {within: 60s, present: [Service/a]}]");

    site.patch(
        "Notebook/a",
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    site.model.play("[delete: Notebook/a]");
    // Parents share one watch, so by then the controller knows of the deletion.
    site.start("b");
    site.model
        .play("[delete: Service/a, delete: StatefulSet/a, delete: Service/b]");
    site.expect("Service/b", json!({}));
    site.operator.settle();
    assert_eq!(
        (
            site.model.find("Service/a"),
            site.model.find("StatefulSet/a")
        ),
        (None, None)
    );
}

#[test]
fn the_route_follows_the_settings_and_the_annotations() {
    let mut site = Site::new("{use-istio: true}", &[]);
    let (route, prefix) = ("VirtualService/notebook-$MODEL-a", "/notebook/$MODEL/a/");
    site.start("a");
    let http = json!({
        "match": [{"uri": {"prefix": prefix}}], "rewrite": {"uri": prefix}, "timeout": null, "headers": null,
        "route": [{"destination": {"host": "a.$MODEL.svc.cluster.local", "port": {"number": 80}}}],
    });
    site.expect(route, json!({"spec": {"hosts": ["*"], "gateways": ["kubeflow/kubeflow-gateway"], "http": [http]}}));

    let headers = "notebooks.kubeflow.org/http-headers-request-set";
    site.annotate("a", "notebooks.kubeflow.org/http-rewrite-uri", Some("/"));
    for bad in ["{", "[1]", r#"{"X-Root": 1}"#] {
        site.annotate("a", headers, Some(r#"{"X-Root": "/a"}"#));
        let http =
            json!({"rewrite": {"uri": "/"}, "headers": {"request": {"set": {"X-Root": "/a"}}}});
        site.expect(route, json!({"spec": {"http": [http]}}));
        site.annotate("a", headers, Some(bad));
        site.expect(route, json!({"spec": {"http": [{"headers": null}]}}));
    }
    assert_eq!(site.event("a", "InvalidHeaders"), "Warning");

    site.model.play("[config: {istio-gateway: edge/gate, istio-host: lab.example, cluster-domain: lab.internal}]");
    site.restart();
    let http = json!({"route": [{"destination": {"host": "a.$MODEL.svc.lab.internal"}}]});
    site.expect(
        route,
        json!({"spec": {"hosts": ["lab.example"], "gateways": ["edge/gate"], "http": [http]}}),
    );

    site.model.play("[config: {use-istio: false}]");
    site.restart();
    eventually("the route is pruned", || {
        site.model.find(route).is_none().then_some(())
    });
}
