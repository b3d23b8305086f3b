//! `kubecharm init`, and the small commands for authors.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::{
    harness::{Charm, EXECUTABLE, ROOT},
    output::Run,
};

/// Runs `init shop` in a new folder, and gives the charm and the output.
fn init(from: Option<&Charm>) -> (Charm, String) {
    let parent = Charm::new(&[]);
    let mut command = parent.command();
    command
        .args(["init", "shop"])
        .args(from.map(|from| format!("--from={}", from.path().display())));
    let output = command.succeeds();
    (Charm::copy_of(&parent.path().join("shop")), output)
}

fn read(charm: &Charm, name: &str) -> Value {
    serde_yaml::from_str(&fs::read_to_string(charm.path().join(name)).unwrap()).unwrap()
}

fn render(charm: &Charm) -> Value {
    serde_json::from_str(&charm.command().args(["render", "-o", "json"]).succeeds()).unwrap()
}

#[track_caller]
fn assert_mentions(output: &str, parts: &[&str]) {
    parts
        .iter()
        .for_each(|part| assert!(output.contains(part), "expected {part:?} in:\n{output}"));
}

#[test]
fn a_new_charm_passes_lint_and_its_scenario() {
    let (charm, _) = init(None);
    assert_eq!(
        charm.command().arg("lint").succeeds(),
        "0 errors, 0 warnings\n"
    );
    charm
        .model()
        .play(&fs::read_to_string(charm.path().join("scenarios/default.yaml")).unwrap());
}

#[test]
fn init_writes_nothing_over_a_file_or_from_bad_input() {
    let parent = Charm::new(&[("shop/config.yaml", "mine")]);
    parent
        .command()
        .args(["init", "shop"])
        .fails_with("config.yaml exists already");
    assert_eq!(read(&parent, "shop/config.yaml"), "mine");
    assert_eq!(fs::read_dir(parent.path().join("shop")).unwrap().count(), 1);
    parent
        .command()
        .args(["init", "My_Shop"])
        .fails_with("cannot name a charm");
    parent
        .command()
        .args(["init", "other", "--from"])
        .arg(parent.path())
        .fails_with("no Kubernetes manifests");
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 1);
}

#[test]
fn plain_manifests_keep_their_braces() {
    let texts = [
        "{{ $labels.job }} is down",
        "{{workflow.name}}",
        "{{namespace}}/{{pod}}",
        "${#list[@]} {% endraw %}",
    ];
    let source = Charm::new(&[
        ("notes.json", "{}"),
        ("kustomization.yaml", "resources: []"),
    ]);
    for (position, text) in texts.iter().enumerate() {
        let manifest = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: m{position}}}\ndata:\n  a: |\n    {text}\n"
        );
        source.write(&format!("base/{position}.yaml"), &manifest);
    }
    let (charm, output) = init(Some(&source));
    assert_mentions(
        &output,
        &[
            "notes.json: not a manifest",
            "templates/upstream/main/: 4 objects",
        ],
    );
    assert_eq!(
        charm.command().arg("lint").succeeds(),
        "0 errors, 0 warnings\n"
    );
    let objects = render(&charm);
    for (position, text) in texts.iter().enumerate() {
        assert_eq!(objects[position]["data"]["a"], format!("{text}\n"));
    }
    assert_eq!(
        read(&charm, "charm.yaml")["previous-managers"][1],
        "kubectl-client-side-apply"
    );
}

#[test]
fn a_python_charm_gives_its_templates_metadata_config_and_actions() {
    let metadata = "
        name: shop
        summary: Sells things
        description: At length
        min-juju-version: 2.9.0
        provides: {boards: {interface: grafana_dashboard}, web: {interface: http}}
    ";
    let template = "
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: '{{ app_name }}', namespace: '{{ model_name }}'}
        data:
          greeting: '{{ the_greeting }}'
          {% for key in ['port'] %}{% include 'entry.j2' %}{% endfor %}
          {% if proxy %}proxy: {{ proxy }}{% endif %}
    ";
    let source = Charm::new(&[
        ("metadata.yaml", metadata),
        (
            "charmcraft.yaml",
            "{type: charm, platforms: {'ubuntu@22.04:amd64': null}}",
        ),
        (
            "config.yaml",
            "options: {the-greeting: {type: string, default: hello}}",
        ),
        (
            "actions.yaml",
            "{restart: {description: Restarts.}, backup: {}}",
        ),
        (
            "src/charm.py",
            "Client(field_manager=f\"{self.app.name}-own\")",
        ),
        ("src/templates/map.yaml.j2", template),
        ("src/templates/entry.j2", "{{ key }}: '{{ port }}'"),
        ("src/grafana_dashboards/main.json", "{}"),
        (
            "tests/pod.yaml",
            "{apiVersion: v1, kind: Pod, metadata: {name: test}}",
        ),
    ]);
    let (charm, output) = init(Some(&source));
    let needs = [
        "the_greeting: config['the-greeting']",
        "port: fill it in",
        "proxy: only tested",
    ];
    assert_mentions(&output, &needs);
    assert_mentions(
        &output,
        &["`min-juju-version`", "action `backup`", "endpoint `web`"],
    );

    let spec = read(&charm, "charm.yaml");
    assert_eq!(
        [&spec["summary"], &spec["base"]],
        ["Sells things", "ubuntu@22.04"]
    );
    assert_eq!(
        spec["previous-managers"],
        json!(["lightkube", "{{ app_name }}", "{{ app_name }}-own"])
    );
    assert_eq!(
        spec["relations"],
        json!({"boards": {"use": "grafana-dashboard", "with": {"dashboards": "'grafana_dashboards'"}}})
    );
    assert_eq!(
        read(&charm, "actions.yaml"),
        json!({"restart": {"description": "Restarts."}})
    );
    assert_mentions(
        &charm.command().arg("lint").succeeds(),
        &["context.port needs a real value"],
    );

    charm.write("charm.yaml", &spec.to_string().replace("change-me", "8080"));
    let metadata = json!({"name": "shop", "namespace": "default"});
    let data = json!({"greeting": "hello", "port": "8080"});
    assert_eq!(
        render(&charm),
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}])
    );
}

#[test]
fn charmcraft_yaml_alone_describes_a_charm() {
    let charmcraft = "
        name: shop
        type: charm
        title: The Shop
        base: ubuntu@22.04
        links: {contact: team@example.com}
        config: {options: {label: {type: string, default: a}}}
        actions: {pause: {}}
    ";
    let template = "{apiVersion: v1, kind: Secret, metadata: {name: '{{ label }}'}}";
    let (charm, _) = init(Some(&Charm::new(&[
        ("charmcraft.yaml", charmcraft),
        ("src/secret.yaml", template),
    ])));
    let spec = read(&charm, "charm.yaml");
    assert_eq!(
        [&spec["display-name"], &spec["maintainers"][0]],
        ["The Shop", "team@example.com"]
    );
    assert_eq!(read(&charm, "actions.yaml"), json!({"pause": {}}));
    assert_eq!(render(&charm)[0]["metadata"]["name"], "a");
}

#[test]
fn images_follow_the_config() {
    let (charm, _) = init(None);
    assert_eq!(charm.command().arg("images").succeeds(), "nginx:1.27\n");
    let output = charm
        .command()
        .args(["images", "--set", "image=httpd:2", "-o", "json"])
        .succeeds();
    assert_eq!(
        serde_json::from_str::<Value>(&output).unwrap(),
        json!(["httpd:2"])
    );
}

#[test]
fn the_executable_describes_itself() {
    let run = |arguments: &[&str]| Command::new(EXECUTABLE).args(arguments).succeeds();
    assert_eq!(
        run(&["--version"]),
        format!("kubecharm {}\n", env!("CARGO_PKG_VERSION"))
    );
    assert_mentions(&run(&["--help"]), &["Examples:", "kubecharm init shop"]);
    for shell in ["bash", "zsh", "fish"] {
        assert_mentions(&run(&["completions", shell]), &["lint", "dispatch"]);
    }
}

#[test]
fn the_committed_schema_is_current_and_has_the_keys_of_every_charm() {
    let printed = Command::new(EXECUTABLE).arg("schema").succeeds();
    let committed = fs::read_to_string(format!("{ROOT}/charm.schema.json")).unwrap();
    assert!(
        printed == committed,
        "run `cargo run -- schema > charm.schema.json`"
    );
    let schema: Value = serde_json::from_str(&printed).unwrap();

    let nested = ["benches", "examples", "tests"]
        .map(|folder| walkdir::WalkDir::new(format!("{ROOT}/{folder}")));
    let nested = nested
        .into_iter()
        .flatten()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    for path in nested
        .filter(|path| path.ends_with("charm.yaml"))
        .chain([format!("{ROOT}/charm.yaml").into()])
    {
        let spec = serde_yaml::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
        assert_eq!(
            unknown_keys(&schema, &schema, &spec),
            [""; 0],
            "{}",
            path.display()
        );
    }
    let misspelt =
        json!({"nmae": "a", "steps": [{"wiat": true}], "relations": {"a": {"pubilsh": {}}}});
    assert_eq!(
        unknown_keys(&schema, &schema, &misspelt),
        ["nmae", "wiat", "pubilsh"]
    );
}

fn unknown_keys<'a>(root: &Value, schema: &Value, value: &'a Value) -> Vec<&'a str> {
    if let Some(reference) = schema["$ref"].as_str() {
        return unknown_keys(root, root.pointer(&reference[1..]).unwrap(), value);
    }
    if let Some(first) = schema.pointer("/anyOf/0").or(schema.pointer("/allOf/0")) {
        return unknown_keys(root, first, value);
    }
    let in_field = |(key, field): (&'a String, &'a Value)| match schema["properties"]
        .get(key)
        .unwrap_or(&schema["additionalProperties"])
    {
        Value::Bool(false) => vec![key.as_str()],
        inner => unknown_keys(root, inner, field),
    };
    let items = value
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(|item| unknown_keys(root, &schema["items"], item));
    value
        .as_object()
        .into_iter()
        .flatten()
        .flat_map(in_field)
        .chain(items)
        .collect()
}

#[test]
fn a_sidecar_charm_gives_its_containers_interfaces_and_managers() {
    let metadata = "
        name: shop
        containers: {web: {resource: image}}
        resources: {image: {type: oci-image}}
        storage: {data: {type: filesystem}}
        peers: {units: {interface: units}}
        requires:
          logging: {interface: loki_push_api}
          old: {interface: ingress, versions: [v1]}
          new: {interface: ingress}
          api: {interface: k8s-service}
    ";
    let code = "
        from charms.traefik_k8s.v2.ingress import IngressPerAppRequirer
        from charms.mlops_libs.v0.k8s_service_info import KubernetesServiceInfoRequirer
        Client(field_manager=self._namespace)
        Client(field_manager=f'{self.app.name}-{self.model.name}')
        Client(field_manager=make_up.name)
        Client()
    ";
    let source = Charm::new(&[("metadata.yaml", metadata), ("src/charm.py", code)]);
    let (charm, output) = init(Some(&source));
    assert_mentions(
        &output,
        &[
            "field manager `{make_up.name}`",
            "templates/layers/web.yaml.j2",
        ],
    );
    let spec = read(&charm, "charm.yaml");
    let used = ["logging", "old", "new", "api"].map(|name| &spec["relations"][name]["use"]);
    assert_eq!(
        used,
        ["loki", "istio-pilot-ingress", "ingress", "k8s-service-info"]
    );
    let managers = [
        "lightkube",
        "{{ app_name }}",
        "python-httpx",
        "{{ namespace }}",
        "{{ app_name }}-{{ namespace }}",
    ];
    assert_eq!(spec["previous-managers"], json!(managers));
    assert!(
        ["containers", "resources", "storage", "peers"]
            .iter()
            .all(|key| spec[key].is_object())
    );

    charm.write("charm.yaml", &spec.to_string().replace("change-me", "8080"));
    let refusal = charm.command().arg("pack").output().unwrap();
    let said = [refusal.stdout, refusal.stderr].concat();
    assert!(!refusal.status.success());
    assert_mentions(&String::from_utf8_lossy(&said), &["needs a real `command`"]);
    charm.write(
        "templates/layers/web.yaml.j2",
        "services: {web: {command: serve, startup: enabled}}",
    );
    charm.command().arg("lint").succeeds();
}

#[test]
fn a_librarys_version_decides_and_placeholders_are_all_that_lint_finds() {
    let metadata = "{name: shop, summary: s, description: d, containers: {web: {}},
      requires: {out: {interface: kubernetes_manifest}, old: {interface: ingress}, pilot: {interface: ingress, versions: [v1]}}}";
    let (charm, _) = init(Some(&Charm::new(&[
        ("metadata.yaml", metadata),
        (
            "lib/charms/resource_dispatcher/v0/kubernetes_manifests.py",
            "LIBPATCH = 1",
        ),
        ("lib/charms/traefik_k8s/v1/ingress.py", "LIBPATCH = 17"),
    ])));
    let relations = read(&charm, "charm.yaml")["relations"].take();
    assert_eq!(relations["out"]["with"]["in-the-clear"], true);
    assert_eq!(
        (&relations["old"], &relations["pilot"]["use"]),
        (&Value::Null, &json!("istio-pilot-ingress"))
    );
    let findings: Vec<Value> =
        serde_json::from_str(&charm.command().args(["lint", "-o", "json"]).succeeds()).unwrap();
    assert_eq!(
        Vec::from_iter(findings.iter().map(|finding| &finding["rule"])),
        ["placeholder"; 4]
    );
    charm
        .command()
        .arg("pack")
        .fails_with("still has 4 placeholders");
}

#[test]
fn host_alerts_and_the_mesh_are_chosen_as_the_python_code_has_them() {
    let metadata = "{name: shop, summary: s, description: d,
      provides: {metrics: {interface: prometheus_scrape}}, requires: {mesh: {interface: service_mesh}}}";
    for (patch, code, alerts, mesh) in [
        (47, "import ops", Value::Null, Value::Null),
        (
            49,
            "ServiceMeshConsumer(self)",
            json!(true),
            json!("service-mesh"),
        ),
    ] {
        let (charm, _) = init(Some(&Charm::new(&[
            ("metadata.yaml", metadata),
            ("src/charm.py", code),
            (
                "lib/charms/prometheus_k8s/v0/prometheus_scrape.py",
                &format!("LIBPATCH = {patch}"),
            ),
        ])));
        let relations = read(&charm, "charm.yaml")["relations"].take();
        assert_eq!(relations["metrics"]["with"]["host-alerts"], alerts);
        assert_eq!(relations["mesh"]["use"], mesh);
    }
}

#[test]
fn each_twelve_factor_extension_gives_a_charm_that_runs_its_application() {
    for (framework, container, prefix) in [
        ("flask", "flask-app", "FLASK"),
        ("django", "django-app", "DJANGO"),
        ("go", "app", "APP"),
        ("fastapi", "app", "APP"),
        ("expressjs", "app", "APP"),
        ("spring-boot", "app", "APP"),
    ] {
        let charmcraft = format!(
            "{{name: shop, type: charm, summary: s, description: d, extensions: [{framework}-framework],
              config: {{options: {{page-size: {{type: int, default: 5}}}}}}, requires: {{db: {{interface: mysql_client, optional: false}}}}}}"
        );
        let (charm, _) = init(Some(&Charm::new(&[("charmcraft.yaml", &charmcraft)])));
        assert_eq!(
            charm.command().arg("lint").succeeds(),
            "0 errors, 0 warnings\n"
        );
        let rendered = render(&charm)[0].take();
        assert_eq!(rendered["metadata"]["name"], container);
        let environment = &rendered["layer"]["services"][framework]["environment"];
        assert_eq!(environment[format!("{prefix}_PAGE_SIZE")], "5");
        assert_eq!(environment["MYSQL_DB_HOSTNAME"], "mysql-primary.example");
    }
}
