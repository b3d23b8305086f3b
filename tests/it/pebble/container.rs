//! A deployed charm with one container, whose Pebble is the real one or the stand-in.

use std::{
    env, fs,
    io::{Read, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use kubecharm::sandbox::Exit;
use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Charm, Model};

pub struct Container {
    pub model: Model,
    socket: PathBuf,
    /// Where files are pushed. Only a real Pebble writes there.
    root: TempDir,
    pub real: Option<Child>,
}

impl Container {
    /// The option `layer` is the layer, and `main` and `quiet` are files, of which only the first restarts.
    pub fn new(images_layer: Value) -> Self {
        Self::under("3.6.26", images_layer)
    }

    pub fn under(juju: &str, images_layer: Value) -> Self {
        let root = TempDir::new().unwrap();
        let at = root.path().display();
        let spec = format!(
            r#"{{name: app, summary: s, description: d, containers: {{server: {{}}}},
                requires: {{logs: loki_push_api}}, relations: {{logs: {{use: loki}}}}, steps: [{{name: run, containers: {{server: {{
                layer: layer.j2, commands: commands.j2,
                files: {{
                  '{at}/etc/ma"in.conf': {{content: config.main, mode: "0600"}},
                  {at}/quiet: {{content: config.quiet, restart: false}},
                  {at}/reloaded: {{content: config.reloaded, signal: USR1}},
                  {at}/conf: {{content: config.conf if not config.nested}},
                  {at}/conf/main: {{content: config.conf if config.nested}},
                  {at}/etc/ssl/certs/ours.pem: {{content: config.authority}},
                  /proc/unwritable: {{content: config.unwritable}},
                }} }} }} }}]}}"#
        );
        let options = "options: {layer: {}, main: {}, quiet: {}, unwritable: {}, reloaded: {}, conf: {}, authority: {}, commands: {}, nested: {type: boolean, default: false}, key: {type: secret}}";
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
    pub fn configure(&mut self, mut config: Value, status: &str, message: &[&str]) {
        for key in ["layer", "commands"] {
            if let Some(document) = config.get_mut(key) {
                *document = document.to_string().into();
            }
        }
        let expect = json!({"status": status, "message": message});
        self.model
            .play(&json!([{"config": config}, {"expect": expect}]).to_string());
    }

    pub fn configure_text(&mut self, config: &Value) {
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

    pub fn get(&self, path: &str) -> Value {
        let answer = self.send(&format!("GET {path}"), "Accept: application/json", "");
        serde_json::from_str::<Value>(&answer).unwrap()["result"].take()
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root.path().display())
    }

    /// Writes a file as the image would have it.
    pub fn write(&self, name: &str, text: &str) {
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
    pub fn read(&self, name: &str) -> String {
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
    pub fn assert_events(&mut self, events: &str, last: Value) {
        if self.real.is_some() {
            assert_eq!(self.read("events").replace('\n', " ").trim(), events);
        } else {
            self.model
                .play(&json!([{"expect": {"container": last}}]).to_string());
        }
    }

    /// Changes the config, and kills the hook as soon as it `is_time`, given the hook's folder. Returns whether it did.
    pub fn configure_and_kill(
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
    pub fn restart(&mut self, step: &str) {
        if let Some(real) = &mut self.real {
            stop_real(real);
            let binary = env::var_os("PEBBLE_BINARY").unwrap();
            *real = start_real(binary.into(), self.root.path().join("server"), &json!({}));
        }
        self.model.play(&format!("[{step}]"));
    }

    /// A command that notes `event` once `script` has succeeded.
    pub fn command(&self, script: &str, event: &str) -> Value {
        json!({"command": ["sh", "-c", format!("{script} && echo {event} >> {}", self.path("events"))]})
    }

    pub fn plan(&self) -> Value {
        serde_yaml::from_str(self.get("/v1/plan?format=yaml").as_str().unwrap()).unwrap()
    }

    pub fn service(&self, name: &str) -> Value {
        self.get(&format!("/v1/services?names={name}"))[0].clone()
    }

    pub fn file(&self, name: &str) -> Value {
        self.get(&format!(
            "/v1/files?action=list&path={}/{name}",
            self.root.path().display()
        ))[0]
            .clone()
    }

    /// Whether `web` is restarted by this change of the config.
    #[track_caller]
    pub fn restarts(&mut self, config: Value) -> bool {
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
    if real.try_wait().unwrap().is_none() {
        kill_process(Pid::from_child(real), Signal::TERM).unwrap();
    }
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

pub fn service(command: impl Into<Value>) -> Value {
    json!({"override": "replace", "startup": "enabled", "command": command.into()})
}

pub fn web_with(environment: Value) -> Value {
    let mut web = service("sleep 600");
    web["environment"] = environment;
    web["kill-delay"] = "90s".into();
    json!({"services": {"web": web}})
}
