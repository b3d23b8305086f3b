//! The agent against Pebble's API. With `PEBBLE_BINARY` these run on that Pebble, and otherwise on the
//! stand-in. So commands are real ones, each with the rule that tells the stand-in what it does.

use std::{
    env, fs,
    io::{Read, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Charm, Model};

struct Container {
    model: Model,
    socket: PathBuf,
    /// Where files are pushed. Only a real Pebble writes there.
    root: TempDir,
    real: Option<Child>,
}

impl Container {
    /// The option `layer` is the layer, and `main` and `quiet` are files, of which only the first restarts.
    fn new(images_layer: Value) -> Self {
        Self::under("3.6.26", images_layer)
    }

    fn under(juju: &str, images_layer: Value) -> Self {
        let root = TempDir::new().unwrap();
        let at = root.path().display();
        let spec = format!(
            r#"{{name: app, summary: s, description: d, containers: {{server: {{}}}}, steps: [{{name: run, containers: {{server: {{
                layer: layer.j2,
                files: {{
                  '{at}/etc/ma"in.conf': {{content: config.main, mode: "0600"}},
                  {at}/quiet: {{content: config.quiet, restart: false}},
                  /proc/unwritable: {{content: config.unwritable}},
                }} }} }} }}]}}"#
        );
        let options =
            "options: {layer: {}, main: {}, quiet: {}, unwritable: {}, key: {type: secret}}";
        let charm = Charm::new(&[
            ("charm.yaml", &spec),
            ("config.yaml", options),
            (
                "templates/layer.j2",
                "{{ config.layer | default('') | safe }}",
            ),
        ]);
        let mut settings = format!("juju-version: {juju}, timeout-scale: 0.25");
        let real = env::var_os("PEBBLE_BINARY").map(|binary| {
            settings += &format!(", env: {{KUBECHARM_CONTAINERS_DIR: {at}}}");
            start_real(binary.into(), root.path().join("server"), &images_layer)
        });
        let mut model = charm.model_with(&settings);
        model.play(&json!([{"pebble": {"image-layer": images_layer}}, {"pebble": {"read-only": ["/proc"]}}, "deploy"]).to_string());
        let containers = if real.is_some() {
            root.path().into()
        } else {
            model.containers_dir("app", 0)
        };
        Self {
            socket: containers.join("server/pebble.socket"),
            model,
            root,
            real,
        }
    }

    #[track_caller]
    fn configure(&mut self, mut config: Value, status: &str, message: &[&str]) {
        if let Some(layer) = config.get_mut("layer") {
            *layer = layer.to_string().into();
        }
        let expect = json!({"status": status, "message": message});
        self.model
            .play(&json!([{"config": config}, {"expect": expect}]).to_string());
    }

    fn get(&self, path: &str) -> Value {
        let mut stream = UnixStream::connect(&self.socket).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        serde_json::from_str::<Value>(answer.split_once("\r\n\r\n").unwrap().1).unwrap()["result"]
            .take()
    }

    fn plan(&self) -> Value {
        serde_yaml::from_str(self.get("/v1/plan?format=yaml").as_str().unwrap()).unwrap()
    }

    fn service(&self, name: &str) -> Value {
        self.get(&format!("/v1/services?names={name}"))[0].clone()
    }

    fn file(&self, name: &str) -> Value {
        self.get(&format!(
            "/v1/files?action=list&path={}/{name}",
            self.root.path().display()
        ))[0]
            .clone()
    }

    /// Whether `web` is restarted by this change of the config.
    #[track_caller]
    fn restarts(&mut self, config: Value) -> bool {
        let before = self.service("web");
        self.configure(config, "active", &[]);
        let after = self.service("web");
        assert_eq!(after["current"], "active");
        before["current-since"] != after["current-since"]
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // On SIGKILL it would leave its services running.
        if let Some(real) = &mut self.real {
            let pid = rustix::process::Pid::from_child(real);
            rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
            real.wait().unwrap();
        }
    }
}

fn start_real(binary: PathBuf, folder: PathBuf, layer: &Value) -> Child {
    fs::create_dir_all(folder.join("layers")).unwrap();
    fs::write(folder.join("layers/001-image.yaml"), layer.to_string()).unwrap();
    let socket = folder.join("pebble.socket");
    let mut command = Command::new(binary);
    command
        .args(["run", "--hold"])
        .env("PEBBLE", &folder)
        .env("PEBBLE_SOCKET", &socket);
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while UnixStream::connect(&socket).is_err() {
        assert!(child.try_wait().unwrap().is_none(), "Pebble has ended");
        thread::sleep(Duration::from_millis(50));
    }
    child
}

fn service(command: impl Into<Value>) -> Value {
    json!({"override": "replace", "startup": "enabled", "command": command.into()})
}

fn web_with(environment: Value) -> Value {
    let mut web = service("sleep 600");
    web["environment"] = environment;
    web["kill-delay"] = "90s".into();
    json!({"services": {"web": web}})
}

#[test]
fn a_service_restarts_exactly_when_its_definition_or_one_of_its_files_changes() {
    let mut container = Container::new(json!({}));
    assert!(container.restarts(json!({"layer": web_with(json!({"PORT": 80, "OLD": true}))})));
    assert!(!container.restarts(json!({"quiet": "a"})));
    assert!(container.restarts(json!({"main": "a=1\r\n--\n"})));
    assert_eq!(container.file("etc/ma%22in.conf")["permissions"], "600");

    let before = (container.service("web"), container.file("quiet"));
    container
        .model
        .play("[update-status, hook: server-pebble-ready, expect: {status: active, wrote: []}]");
    assert_eq!((container.service("web"), container.file("quiet")), before);

    assert!(container.restarts(json!({"layer": web_with(json!({"PORT": 80}))})));
    assert_eq!(
        container.plan()["services"]["web"]["environment"],
        json!({"PORT": "80"})
    );
    assert!(!container.restarts(json!({"quiet": ""})));
    assert!(container.restarts(json!({"main": null})));
    assert!(container.file("quiet").is_null() && container.file("etc/ma%22in.conf").is_null());
}

#[test]
fn what_the_layer_drops_is_stopped_and_the_images_own_runs_only_if_it_says_so() {
    let mut images = service("sleep 601");
    images["environment"] = json!({"FROM": "image"});
    let mut container =
        Container::new(json!({"services": {"web": images, "unasked": service("sleep 602")}}));
    let layer = json!({
        "services": {"web": {"override": "merge", "environment": {"OURS": "a"}}, "worker": service("sleep 603")},
        "checks": {"up": {"override": "replace", "period": "1s", "exec": {"command": ["true"]}}},
        "log-targets": {"loki": {"override": "replace", "type": "loki", "location": "http://127.0.0.1:1/", "services": ["all"]}},
    });
    container.configure(json!({"layer": layer}), "active", &[]);
    assert!(container.get("/v1/checks")[0]["successes"].as_u64() > Some(0));
    let current = |container: &Container| {
        ["web", "worker", "unasked"].map(|name| container.service(name)["current"].take())
    };
    assert_eq!(current(&container), ["active", "active", "inactive"]);

    assert!(container.restarts(json!({"layer": {"services": {"web": {"override": "merge"}}}})));
    assert_eq!(current(&container), ["active", "inactive", "inactive"]);
    assert_eq!(container.get("/v1/checks")[0]["status"], "inactive");
    let plan = container.plan();
    assert_eq!(
        plan["services"]["web"]["environment"],
        json!({"FROM": "image"})
    );
    assert_eq!(plan["log-targets"]["loki"]["services"], json!(["-all"]));
    assert!(!container.restarts(json!({"quiet": "a"})));
}

#[test]
fn trouble_gets_a_status_that_names_it_and_passes_with_its_cause() {
    let mut container = Container::new(json!({}));
    container.model.play(
        "
        - secret: {name: key, content: {token: hunter2}}
        - config: {key: 'secret:key'}
        - pebble: {command: exit 3, exits: {code: 3, output: bad token hunter2}}
        - pebble: {command: /absent, missing: true}
        - pebble: {command: 'false', exits: {code: 1}}
        ",
    );
    let only = |command: Value| json!({"layer": {"services": {"web": service(command)}}});
    let crashing = only(json!(["sh", "-c", "echo 'bad token hunter2'; exit 3"]));
    container.configure(
        crashing,
        "blocked",
        &["Container/server: service web", "code 3", "bad token ***"],
    );
    container.model.play("[hook: config-changed, expect: {status: blocked, message: bad token ***, never-shown: hunter2}]");
    container.configure(
        only(json!("/absent")),
        "blocked",
        &["service web", "/absent: no such file"],
    );
    container.configure(
        json!({"layer": {"services": {"web": {"cmd": "a"}}}}),
        "blocked",
        &["field cmd not found"],
    );

    let mut checked = only(json!("sleep 600"));
    checked["layer"]["checks"] =
        json!({"up": {"period": "500ms", "threshold": 1, "exec": {"command": "false"}}});
    container.configure(checked, "blocked", &["check up fails"]);
    container.configure(only(json!("sleep 600")), "active", &[]);

    let before = container.service("web");
    container.configure(
        json!({"unwritable": "a"}),
        "blocked",
        &["cannot write /proc/unwritable"],
    );
    assert_eq!(container.service("web"), before);
    container.configure(json!({"unwritable": null}), "active", &[]);
}

#[test]
fn a_service_that_runs_once_is_not_run_again_until_it_changes() {
    let mut container = Container::new(json!({}));
    container
        .model
        .play("[pebble: {command: 'true', exits: {code: 0}}]");
    let mut layer = web_with(json!({}));
    layer["services"]["migrate"] = service("true");
    layer["services"]["migrate"]["on-success"] = "ignore".into();
    container.configure(json!({"layer": layer}), "active", &[]);
    let before = container.service("migrate");
    assert!(!container.restarts(json!({"quiet": "a"})));
    assert_eq!(container.service("migrate"), before);
    container.configure(json!({"main": "a"}), "active", &[]);
    assert_ne!(container.service("migrate"), before);
}

#[test]
fn a_check_that_never_passes_is_not_healthy_where_pebble_counts_no_successes() {
    let mut container = Container::under("3.6.12", json!({}));
    container
        .model
        .play("[pebble: {command: 'false', exits: {code: 1}}]");
    let checked = |command: &str| {
        // A real Pebble does not run at the scenario's pace, so the timeout makes up for that.
        let check =
            json!({"period": "2s", "timeout": "2s", "threshold": 1, "exec": {"command": command}});
        json!({"layer": {"services": {"web": service("sleep 600")}, "checks": {"up": check}}})
    };
    container.configure(checked("false"), "blocked", &["check up fails"]);
    container.configure(checked("true"), "active", &[]);
}
