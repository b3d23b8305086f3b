//! The agent against Pebble's API. With `PEBBLE_BINARY` these run on that Pebble, and otherwise on the
//! stand-in. So commands are real ones, each with the rule that tells the stand-in what it does.

use std::{
    env, fs,
    io::{Read, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use kubecharm::sandbox::Exit;
use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};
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
                layer: layer.j2, commands: commands.j2,
                files: {{
                  '{at}/etc/ma"in.conf': {{content: config.main, mode: "0600"}},
                  {at}/quiet: {{content: config.quiet, restart: false}},
                  {at}/reloaded: {{content: config.reloaded, signal: USR1}},
                  {at}/conf: {{content: config.conf if not config.nested}},
                  {at}/conf/main: {{content: config.conf if config.nested}},
                  /proc/unwritable: {{content: config.unwritable}},
                }} }} }} }}]}}"#
        );
        let options = "options: {layer: {}, main: {}, quiet: {}, unwritable: {}, reloaded: {}, conf: {}, commands: {}, nested: {type: boolean, default: false}, key: {type: secret}}";
        let charm = Charm::new(&[
            ("charm.yaml", &spec),
            ("config.yaml", options),
            (
                "templates/layer.j2",
                "{{ config.layer | default('') | safe }}",
            ),
            (
                "templates/commands.j2",
                "{{ config.commands | default('') | safe }}",
            ),
        ]);
        let mut settings = format!("juju-version: {juju}, timeout-scale: 0.25");
        let real = env::var_os("PEBBLE_BINARY")
            .map(|binary| start_real(binary.into(), root.path().join("server"), &images_layer));
        // Either one tells this test's hooks from all other processes.
        let variable = if real.is_some() {
            "KUBECHARM_CONTAINERS_DIR"
        } else {
            "TEST_ROOT"
        };
        settings += &format!(", env: {{{variable}: {at}}}");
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
        for key in ["layer", "commands"] {
            if let Some(document) = config.get_mut(key) {
                *document = document.to_string().into();
            }
        }
        let expect = json!({"status": status, "message": message});
        self.model
            .play(&json!([{"config": config}, {"expect": expect}]).to_string());
    }

    fn configure_text(&mut self, config: &Value) {
        self.model.play(&json!([{"config": config}]).to_string());
    }

    fn send(&self, line: &str, header: &str, body: &str) -> String {
        let mut stream = UnixStream::connect(&self.socket).unwrap();
        write!(
            stream,
            "{line} HTTP/1.0\r\n{header}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer.split_once("\r\n\r\n").unwrap().1.into()
    }

    fn get(&self, path: &str) -> Value {
        let answer = self.send(&format!("GET {path}"), "Accept: application/json", "");
        serde_json::from_str::<Value>(&answer).unwrap()["result"].take()
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root.path().display())
    }

    /// Writes a file as the image would have it.
    fn write(&self, name: &str, text: &str) {
        let (path, line) = (self.path(name), "b".repeat(32));
        let request = json!({"action": "write", "files": [{"path": path, "make-dirs": true, "permissions": "640"}]});
        let part = "Content-Disposition: form-data; name";
        let body = format!(
            "--{line}\r\n{part}=\"request\"\r\n\r\n{request}\r\n--{line}\r\n{part}=\"files\"; filename=\"{path}\"\r\n\r\n{text}\r\n--{line}--\r\n"
        );
        self.send(
            "POST /v1/files",
            &format!("Content-Type: multipart/form-data; boundary={line}"),
            &body,
        );
    }

    /// A file's text, which is empty if there is no such file.
    fn read(&self, name: &str) -> String {
        let line = format!("GET /v1/files?action=read&path={}", self.path(name));
        let answer = self.send(&line, "Accept: multipart/form-data", "");
        let content = answer
            .split_once("filename=")
            .and_then(|(_, rest)| rest.split_once("\r\n\r\n"));
        content
            .map_or("", |(_, rest)| rest.split_once("\r\n--").unwrap().0)
            .into()
    }

    /// Asserts the `events` so far of a real container's scripts, or else the `last` of the stand-in's.
    #[track_caller]
    fn assert_events(&mut self, events: &str, last: Value) {
        if self.real.is_some() {
            assert_eq!(self.read("events").replace('\n', " ").trim(), events);
        } else {
            self.model
                .play(&json!([{"expect": {"container": last}}]).to_string());
        }
    }

    /// Changes the config, and kills the hook as soon as it `is_time`, given the hook's folder. Returns whether it did.
    fn configure_and_kill(
        &mut self,
        config: Value,
        is_time: impl Fn(&Path) -> bool + Sync,
    ) -> bool {
        let mark = format!("={}\0", self.root.path().display());
        let is_over = AtomicBool::new(false);
        let hooks = thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    if let Some((group, folder)) = hook_with(&mark)
                        && is_time(&folder)
                    {
                        let _ = kill_process_group(group, Signal::KILL);
                        return;
                    }
                    thread::sleep(Duration::from_millis(5));
                }
            });
            let hooks = self
                .model
                .try_play(&json!([{"config": config}]).to_string());
            is_over.store(true, Ordering::Relaxed);
            hooks
        });
        hooks.unwrap().iter().any(|hook| hook.exit == Exit::Killed)
    }

    /// Starts Pebble anew, and then plays the `step` by which Juju tells of that.
    fn restart(&mut self, step: &str) {
        if let Some(real) = &mut self.real {
            stop_real(real);
            let binary = env::var_os("PEBBLE_BINARY").unwrap();
            *real = start_real(binary.into(), self.root.path().join("server"), &json!({}));
        }
        self.model.play(&format!("[{step}]"));
    }

    /// A command that notes `event` once `script` has succeeded.
    fn command(&self, script: &str, event: &str) -> Value {
        json!({"command": ["sh", "-c", format!("{script} && echo {event} >> {}", self.path("events"))]})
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
        if let Some(real) = &mut self.real {
            stop_real(real);
        }
    }
}

/// On SIGKILL it would leave its services running.
fn stop_real(real: &mut Child) {
    kill_process(Pid::from_child(real), Signal::TERM).unwrap();
    real.wait().unwrap();
}

/// The process group and the folder of the hook that has `mark` in its environment.
fn hook_with(mark: &str) -> Option<(Pid, PathBuf)> {
    fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let environment = fs::read_to_string(entry.path().join("environ")).ok()?;
        let is_the_hook = environment.contains(mark) && getpgid(Some(pid)).ok()? == pid;
        is_the_hook.then(|| (pid, entry.path().join("cwd")))
    })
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

#[test]
fn a_command_runs_once_for_each_change_and_a_failed_one_changes_nothing() {
    let mut container = Container::new(json!({}));
    let mut commands = json!({
        "migrate": container.command("true", "migrated"),
        "check": container.command(&format!("! grep bad {}", container.path("conf")), "checked"),
    });
    commands["check"]["files"] = json!([container.path("conf")]);
    assert!(
        container
            .restarts(json!({"layer": web_with(json!({})), "commands": commands, "conf": "good"}))
    );
    container.assert_events("migrated checked", json!({"ran": ["migrated", "checked"]}));
    assert!(container.restarts(json!({"main": "a"})));
    container.assert_events("migrated checked", json!({"ran": []}));
    commands["migrate"]["inputs"] = json!({"schema": 2});
    assert!(!container.restarts(json!({"commands": commands})));
    container.assert_events("migrated checked migrated", json!({"ran": ["migrated"]}));

    let before = (container.service("web"), container.plan());
    container
        .model
        .play("[pebble: {command: grep, exits: {output: a bad line}}]");
    let worse = json!({"conf": "a bad line", "layer": web_with(json!({"NEW": 1}))});
    container.configure(
        worse,
        "blocked",
        &["command check: it exited with code 1: a bad line"],
    );
    container.model.play(
        "[update-status, expect: {status: blocked, message: a bad line}, pebble: {command: grep}]",
    );
    assert_eq!((container.service("web"), container.plan()), before);
    assert_eq!(container.read("conf"), "good");
    assert!(!container.restarts(json!({"conf": "good", "layer": web_with(json!({}))})));
    assert!(container.restarts(json!({"conf": "better"})));
    container.assert_events(
        "migrated checked migrated checked",
        json!({"ran": ["checked"]}),
    );

    container.model.play("[pebble: {command: /absent, missing: true}, pebble: {command: sleep 9, exits: {after: 9s}}]");
    let only = |command: Value| json!({"commands": {"first": command}});
    container.configure(
        only(json!({"command": "/absent"})),
        "blocked",
        &["command first", "cannot find executable"],
    );
    container.configure(
        only(json!({"command": "sleep 9", "timeout": "1s"})),
        "blocked",
        &["did not end within 1s"],
    );
}

#[test]
fn a_command_outlives_a_killed_hook_and_does_not_run_twice() {
    let mut container = Container::new(json!({}));
    container.configure(json!({"layer": web_with(json!({}))}), "active", &[]);
    container
        .model
        .play("[pebble: {command: migrated, exits: {code: 0, after: 3s}}]");
    let commands = json!({"migrate": container.command("sleep 2", "migrated")});
    let has_started = |folder: &Path| {
        let memory = fs::read_to_string(folder.join(".kubecharm-container-server.json"));
        let has_started = memory.is_ok_and(|memory| memory.contains("deadline"));
        if has_started {
            thread::sleep(Duration::from_millis(300));
        }
        has_started
    };
    assert!(container.configure_and_kill(json!({"commands": commands.to_string()}), has_started));
    container.model.play("[resolve, expect: {status: active}]");
    container.assert_events("migrated", json!({"ran": []}));
}

#[test]
fn a_file_with_a_signal_reloads_the_service() {
    let mut container = Container::new(json!({}));
    let script = format!(
        "trap 'echo reloaded >> {}' USR1; while sleep 0.05; do :; done",
        container.path("events")
    );
    let layer = json!({"services": {"web": service(json!(["sh", "-c", script]))}});
    assert!(container.restarts(json!({"layer": layer, "reloaded": "a"})));
    container.assert_events("", json!({"signals": []}));
    assert!(!container.restarts(json!({"reloaded": "b"})));
    thread::sleep(Duration::from_millis(500));
    container.assert_events("reloaded", json!({"signals": ["USR1"]}));
    assert!(container.restarts(json!({"reloaded": "c", "main": "a"})));
    container.assert_events("reloaded", json!({"signals": []}));
}

#[test]
fn the_images_file_comes_back_and_a_file_and_a_folder_take_turns() {
    let mut container = Container::new(json!({}));
    container.write("quiet", "the image's");
    for text in ["ours", "ours too"] {
        container.configure(json!({"quiet": text}), "active", &[]);
        assert_eq!(container.read("quiet"), text);
    }
    container.configure(json!({"quiet": null}), "active", &[]);
    assert_eq!(container.read("quiet"), "the image's");
    assert_eq!(container.file("quiet")["permissions"], "640");

    for (nested, name) in [(false, "conf"), (true, "conf/main"), (false, "conf")] {
        container.configure(json!({"conf": "text", "nested": nested}), "active", &[]);
        assert_eq!(container.read(name), "text");
    }
}

#[test]
fn a_value_that_starts_with_a_tab_works() {
    let mut container = Container::new(json!({}));
    for text in ["\ta\nb", "\ta\nb\n", "\t", "plain"] {
        assert!(container.restarts(json!({"layer": web_with(json!({"A": text}))})));
    }
}

#[test]
fn a_slow_start_and_a_rare_check_are_normal_life() {
    let mut container = Container::new(json!({}));
    // The check goes down long before the service is ready.
    let ready = container.path("ready");
    container
        .model
        .play("[pebble: {command: sleep 4, listens-after: 16s}]");
    let mut layer = json!({"services": {"web": service(json!(["sh", "-c", format!("sleep 4; touch {ready}; exec sleep 600")]))}});
    layer["checks"]["up"] =
        json!({"period": "500ms", "threshold": 1, "exec": {"command": format!("test -e {ready}")}});
    let hooks = container
        .model
        .play(&json!([{"config": {"layer": layer.to_string()}}]).to_string());
    assert_eq!(hooks[0].status.to_string(), "active");
    assert!(hooks[0].duration > Duration::from_secs(3));
    layer["checks"]["up"] = json!({"period": "5m", "exec": {"command": "true"}});
    container.configure(json!({"layer": layer}), "active", &[]);
}

#[test]
fn one_failure_of_a_check_is_no_news_and_pebbles_own_restart_is_waited_for() {
    let mut container = Container::new(json!({}));
    let (broken, events) = (container.path("broken"), container.path("events"));
    // It ignores SIGTERM, and a restart cures it.
    let script = format!(
        "trap '' TERM; rm -f {broken}; echo started >> {events}; while sleep 0.1; do :; done"
    );
    let mut layer = json!({"services": {"web": service(json!(["sh", "-c", script]))}});
    layer["services"]["web"]["kill-delay"] = "3s".into();
    layer["services"]["web"]["on-check-failure"] = json!({"up": "restart"});
    layer["checks"]["up"] =
        json!({"period": "1s", "threshold": 4, "exec": {"command": format!("test ! -e {broken}")}});
    container.configure(json!({"layer": layer}), "active", &[]);

    container.write("broken", "");
    container.model.play(
        "[pebble: {command: test !, exits: {code: 1}}, pebble: {command: trap, stops-after: 12s}]",
    );
    while container.get("/v1/checks")[0]["failures"].is_null() {
        thread::sleep(Duration::from_millis(10));
    }
    container
        .model
        .play("[update-status, expect: {status: active}]");
    while container.service("web")["current"] == "active" {
        thread::sleep(Duration::from_millis(10));
    }
    let hooks = container
        .model
        .play("[pebble: {command: test !}, hook: config-changed, expect: {status: active}]");
    assert!(
        hooks
            .iter()
            .all(|hook| !hook.status.to_string().starts_with("blocked"))
    );
    container.assert_events("started started", json!({"started": []}));
}

/// After any history the container has what is declared. No command overlaps another, and nothing restarts without a cause.
#[test]
fn random_histories_end_in_what_is_declared() {
    let seeds = env::var("KUBECHARM_HISTORIES").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut container = Container::new(json!({}));
        let lock = container.path("lock");
        let script = format!("(mkdir {lock} || touch {lock}-overlap) && sleep 0.2 && rmdir {lock}");
        let mut migrate = container.command(&script, "migrated");
        // It survives the signal.
        let mut web = service(json!([
            "sh",
            "-c",
            "trap : USR1; while sleep 0.1; do :; done"
        ]));
        let mut config = json!({"layer": json!({"services": {"web": web}}).to_string(), "main": "0", "quiet": "0", "reloaded": "0"});
        container
            .model
            .play(&json!([{"config": config}]).to_string());
        for step in 1..=10 {
            let before = container.service("web");
            let key = *rng
                .choice(&["layer", "main", "quiet", "reloaded", "commands"])
                .unwrap();
            let event = rng.u8(..7);
            println!("seed {seed}, step {step}: {key}, event {event}");
            config[key] = step.to_string().into();
            if key == "layer" {
                web["environment"]["STEP"] = step.into();
                config[key] = json!({"services": {"web": web}}).to_string().into();
            } else if key == "commands" {
                migrate["inputs"] = step.into();
                config[key] = json!({"migrate": migrate}).to_string().into();
            }
            let (delay, first_seen) = (Duration::from_millis(rng.u64(..120)), OnceLock::new());
            if event < 3
                && container.configure_and_kill(config.clone(), |_| {
                    first_seen.get_or_init(Instant::now).elapsed() > delay
                })
            {
                container.model.play("[resolve]");
            }
            container
                .model
                .play(&json!([{"config": config}, {"expect": {"status": "active"}}]).to_string());
            let has_restarted =
                container.service("web")["current-since"] != before["current-since"];
            assert_eq!(has_restarted, key == "layer" || key == "main");

            if let 3..=5 = event {
                let bad = [json!({"layer": "services: ["}), json!({"unwritable": "a"})];
                container.configure_text(rng.choice(&bad).unwrap());
                container.restart(if event == 3 {
                    "replace-pod"
                } else {
                    "restart-container"
                });
                container.model.play("[expect: {status: blocked}]");
                assert_eq!(container.service("web")["current"], "active");
                config["unwritable"] = "".into();
                container.configure_text(&config);
            }
            container
                .model
                .play("[update-status, expect: {status: active, wrote: []}]");
            let environment = &container.plan()["services"]["web"]["environment"];
            assert_eq!(
                environment["STEP"].as_str(),
                web["environment"]["STEP"]
                    .as_u64()
                    .map(|step| step.to_string())
                    .as_deref()
            );
            for name in ["quiet", "reloaded"] {
                assert_eq!(container.read(name), config[name]);
            }
        }
        assert!(container.file("lock-overlap").is_null());
    }
}
