//! A charm made of someone else's release. `charts` has those of a Helm chart.

use std::{fs, process::Stdio};

use serde_json::{Value, json};

use crate::{
    fixtures::*,
    harness::Charm,
    output::Run,
    shell::{Shell, assert_shows, outcomes},
};

/// As `helm template -n shop` prints one. `$TAG` is its version.
const RELEASE: &str = r#"
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, namespace: shop, labels: {helm.sh/chart: shop-$TAG}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: web, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: web, namespace: shop}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: orders, namespace: shop, annotations: {helm.sh/resource-policy: keep}}
data: {url: "http://web.shop.svc/{{ path }}"}
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: shop, labels: {app.kubernetes.io/managed-by: Helm}}
stringData: {password: x7Kq9}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {run: web}}
  template:
    metadata: {labels: {run: web}}
    spec:
      containers:
        - name: main
          image: shop.example/web:$TAG
          args: ["--helper-image=shop.example/helper:$TAG"]
          readinessProbe: {tcpSocket: {port: 80}}
"#;

fn hook(name: &str, events: &str) -> String {
    let job = workload("Job", "").replace("name: web", &format!("name: {name}"));
    let marks = format!("namespace: shop, annotations: {{helm.sh/hook: '{events}'}}");
    with_metadata(&job.replace("$VALUE", "shop.example/tool:1"), &marks)
}

fn release(tag: &str) -> String {
    let objects = [
        RELEASE.replace("$TAG", tag),
        hook("check", "post-install,post-upgrade"),
        hook("uninstall", "pre-delete"),
    ];
    objects.join("\n---\n")
}

/// Gives the charm `shop`, and what `init` said.
fn init(release: &str) -> (Charm, String) {
    let parent = Charm::new(&[("release.yaml", release)]);
    let input = fs::File::open(parent.path().join("release.yaml")).unwrap();
    let output = parent
        .command()
        .args(["init", "shop", "--from", "-"])
        .stdin(Stdio::from(input))
        .succeeds();
    (Charm::copy_of(&parent.path().join("shop")), output)
}

fn import(charm: &Charm, release: &str, code: i32) -> String {
    charm.write("new.yaml", release);
    let file = charm.path().join("new.yaml");
    charm.command().arg("import").arg(file).exits_with(code)
}

#[test]
fn a_release_needs_no_edit() {
    let (charm, output) = init(&release("1"));
    assert_shows(
        &output,
        &[
            "namespace shop is now in the application's",
            "Left out: Job/uninstall, Helm's hook for pre-delete",
            "Give --from the chart itself",
        ],
    );
    assert_eq!(
        charm.command().arg("lint").succeeds(),
        "0 errors, 0 warnings\n"
    );
    let scenario = fs::read_to_string(charm.path().join("scenarios/default.yaml")).unwrap();
    charm.model().play(&scenario);

    let mut model = charm.model();
    let shell = Shell::new(charm.path(), &model);
    let up = || {
        let mut done = outcomes(&shell.report("up", 0));
        done.retain(|each| each.contains("Job/") || each.contains("Deployment/"));
        done
    };
    assert_eq!(up(), ["created Deployment/web", "created Job/check"]);
    model.play(
        "
        - expect:
            absent: [Job/uninstall]
            objects:
              RoleBinding/web: {subjects: [{namespace: $MODEL}]}
              ConfigMap/orders: {data: {url: 'http://web.$MODEL.svc/{{ path }}'}}
        ",
    );

    import(&charm, &release("2"), 0);
    assert_eq!(up(), ["updated Deployment/web", "unchanged Job/check"]);
    assert_eq!(shell.writes_during(up), [""; 0]);

    shell
        .run("down --yes --removal-policy delete-all")
        .succeeds();
    model.play("[expect: {present: [ConfigMap/orders], absent: [Deployment/web, Job/check]}]");
}

#[test]
fn import_keeps_the_authors_patches_and_says_what_changed() {
    let crd = |versions: &[&str]| definition("shop.example", "Order", versions);
    let (charm, _) = init(&format!("{}\n---\n{}", release("1"), crd(&["v1beta1"])));
    charm.write(
        "templates/patches.yaml.j2",
        "
        - {kind: Deployment, metadata: {name: web}, spec: {replicas: 3}}
        - {kind: RoleBinding, metadata: {name: web}, $patch: delete}
        ",
    );
    let newer = format!("{}\n---\n{}", release("2"), crd(&["v1", "v1beta1"]));
    assert_shows(
        &import(&charm, &newer, 0),
        &[
            "Changed: CustomResourceDefinition/orders.shop.example Deployment/web",
            "Images: shop.example/helper: 1 -> 2 shop.example/web: 1 -> 2",
            "CRD versions: orders.shop.example: v1beta1 (stored) -> v1 (stored), v1beta1",
            "1 only relabelled",
        ],
    );
    assert!(import(&charm, &newer, 0).ends_with("No object changes.\n"));
    let objects = charm.command().args(["render", "-o", "json"]).succeeds();
    let objects: Vec<Value> = serde_json::from_str(&objects).unwrap();
    let of_kind = |kind| objects.iter().find(|object| object["kind"] == kind);
    assert_eq!(of_kind("Deployment").unwrap()["spec"]["replicas"], 3);
    assert_eq!(of_kind("RoleBinding"), None);

    import(&charm, "kind: [", 1);
    let renamed = newer.replace(
        "Deployment\nmetadata: {name: web",
        "Deployment\nmetadata: {name: web2",
    );
    assert_shows(
        &import(&charm, &renamed, 1),
        &[
            "Added: Deployment/web2",
            "Removed: Deployment/web",
            "Patches that no longer fit:",
            "has no Deployment/web to patch; did you mean `Deployment/web2`?",
        ],
    );
    charm.command().arg("lint").fails_with("[unmatched]");
}

#[test]
fn an_operator_changes_any_image_and_every_workload() {
    let (charm, _) = init(&release("1"));
    let pod = |images: [&str; 2], secrets: Value| {
        let container =
            json!({"image": images[0], "args": [format!("--helper-image={}", images[1])]});
        json!({"spec": {"template": {"spec": {"containers": [container], "imagePullSecrets": secrets}}}})
    };
    let secrets = json!([{"name": "mirror"}]);
    let with_secrets = json!({"spec": {"template": {"spec": {"imagePullSecrets": secrets}}}});
    let mut patch = with_secrets.clone();
    patch["kind"] = "Workload".into();
    let steps = json!([
        {"config": {"images": "{shop.example/helper: 'm.example/h:9'}"}},
        {"expect": {"objects": {"Deployment/web": pod(["shop.example/web:1", "m.example/h:9"], Value::Null)}}},
        {"config": {"images": "shop.example/helpr: m.example/h:9"}},
        {"expect": {"status": "blocked", "wrote": [], "message": ["option `images`", "did you mean `shop.example/helper`"]}},
        {"config": {"images": "", "image-registry": "m.example", "patches": patch.to_string()}},
        {"expect": {"status": "active", "objects": {
            "Deployment/web": pod(["m.example/web:1", "m.example/helper:1"], secrets),
            "Job/check": with_secrets,
        }}},
    ]);
    deployed(&charm).play(&steps.to_string());
}

#[test]
fn a_name_of_jujus_comes_with_its_remedy() {
    let (_, output) = init(&SERVICE.replace("name: web", "name: shop"));
    assert_shows(
        &output,
        &["for its own: Service/shop", "./shop.charm shop-k8s --trust"],
    );
}

#[test]
fn an_uninstaller_that_is_left_in_a_template_is_refused_by_lint_and_never_run() {
    let uninstaller = hook("uninstall", "pre-delete").replace("namespace: shop, ", "");
    let charm = charm(&[&config_map("a"), &uninstaller]);
    charm.command().arg("lint").fails_with("[helm-hook]");
    let mut model = deployed(&charm);
    model.play("[expect: {absent: [Job/uninstall], log: Job/uninstall is left out}]");
}

#[test]
fn a_take_over_from_helm_shows_what_goes_and_what_to_do_about_the_release() {
    let (charm, _) = init("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: b}}");
    let mut model = charm.model();
    model.play(
        "
        - apply:
            manager: helm
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: a, annotations: {meta.helm.sh/release-name: old, meta.helm.sh/release-namespace: $MODEL}}
            data: {a: b, dropped: c}
        - patch: {object: ConfigMap/a, manager: script, merge: {data: {theirs: d}}}
        ",
    );
    let shell = Shell::new(charm.path(), &model);
    assert_shows(
        &shell.run("diff").exits_with(2),
        &["- dropped: c", "the Helm release old"],
    );
    assert_shows(
        &shell.run("up --adopt").succeeds(),
        &[
            "delete secret -l owner=helm,name=old",
            "`script` keeps the fields",
        ],
    );
    assert_eq!(
        model.get("ConfigMap/a")["data"],
        json!({"a": "b", "theirs": "d"})
    );
}

#[test]
fn what_two_imported_charms_have_in_common_does_not_let_one_replace_the_other() {
    let (first, _) = init(&release("1"));
    let model = first.model();
    Shell::new(first.path(), &model).run("up").succeeds();
    let (other, _) = init(&hook("other", "post-install"));
    let spec = fs::read_to_string(other.path().join("charm.yaml")).unwrap();
    other.write("charm.yaml", &spec.replace("name: shop", "name: other"));
    Shell::new(other.path(), &model)
        .run("up --app shop")
        .fails_with("up --replace");
}
