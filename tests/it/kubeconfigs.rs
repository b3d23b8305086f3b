//! The forms of a kubeconfig that kubectl takes, and a quick, plain error for a fault in one.

use std::{
    fs,
    io::{BufRead, BufReader, Write, copy},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::Command,
    sync::mpsc,
    thread,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{
    fixtures::*,
    harness::{Charm, Model},
    shell::assert_shows,
};

struct Setup {
    charm: Charm,
    model: Model,
    cluster: Value,
    user: Value,
}

impl Setup {
    fn new() -> Self {
        let charm = charm(&[&config_map("a")]);
        let model = charm.model();
        let plane = model.control_plane();
        let authority = BASE64_STANDARD.encode(plane.endpoint().ca_pem());
        Self {
            cluster: json!({"server": plane.endpoint().url(), "certificate-authority-data": authority}),
            user: json!({"token": plane.admin_token()}),
            charm,
            model,
        }
    }

    fn file(&self) -> PathBuf {
        let context = json!({"cluster": "c", "user": "u", "namespace": self.model.name()});
        let kubeconfig = json!({
            "current-context": "x",
            "clusters": [{"name": "c", "cluster": self.cluster}],
            "users": [{"name": "u", "user": self.user}],
            "contexts": [{"name": "x", "context": context}],
        });
        self.charm.write("kubeconfig", &kubeconfig.to_string());
        self.charm.path().join("kubeconfig")
    }

    fn up(&self) -> Command {
        let mut command = self.charm.command();
        command.arg("up").env("KUBECONFIG", self.file());
        command
    }

    /// A plugin that counts its runs in the file `runs`.
    fn use_plugin(&mut self, script: &str) {
        let path = self.charm.path().join("plugin");
        self.charm.write(
            "plugin",
            &format!(
                "#!/bin/sh\necho >> {}/runs\n{script}\n",
                self.charm.path().display()
            ),
        );
        let version = "client.authentication.k8s.io/v1";
        self.user = json!({"exec": {"apiVersion": version, "command": "sh", "args": [path], "interactiveMode": "Never"}});
    }
}

#[track_caller]
fn errors_of(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{errors}");
    errors
}

/// An HTTP proxy that leads every tunnel to `port` on loopback. It reports each request's head.
fn start_proxy(port: u16) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (report, heads) = mpsc::channel();
    thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            if report.send(head.join("\n")).is_err() {
                return;
            }
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || copy(&mut from, &mut to));
            }
        }
    });
    (address, heads)
}

#[test]
fn a_missing_file_in_the_list_is_skipped() {
    let setup = Setup::new();
    let list = format!("/no/such/file:{}", setup.file().display());
    errors_of(setup.up().env("KUBECONFIG", list), 0);
    let errors = errors_of(setup.up().env("KUBECONFIG", "/no/such/file"), 1);
    assert_shows(&errors, &["there is no file /no/such/file"]);
}

#[test]
fn the_kubeconfigs_proxy_is_used_with_its_credentials() {
    let mut setup = Setup::new();
    let (proxy, heads) = start_proxy(setup.model.control_plane().endpoint().port);
    setup.cluster["proxy-url"] = format!("http://me:word@{proxy}").into();
    errors_of(setup.up().env("NO_PROXY", "*"), 0);
    assert_shows(
        &heads.try_recv().unwrap(),
        &["CONNECT 127.0.0.1:", "Basic bWU6d29yZA=="],
    );
}

#[test]
fn the_environments_proxy_is_used_unless_the_server_is_on_loopback() {
    let mut setup = Setup::new();
    let (proxy, heads) = start_proxy(setup.model.control_plane().endpoint().port);
    errors_of(setup.up().env("HTTPS_PROXY", &proxy), 0);
    assert!(heads.try_recv().is_err());

    setup.cluster["server"] = "https://cluster.invalid:6443".into();
    setup.cluster["tls-server-name"] = "localhost".into();
    errors_of(
        setup
            .up()
            .env("HTTPS_PROXY", &proxy)
            .env("NO_PROXY", "other.invalid"),
        0,
    );
    assert_shows(
        &heads.try_recv().unwrap(),
        &["CONNECT cluster.invalid:6443"],
    );
}

#[test]
fn the_servers_own_certificate_serves_as_its_authority_and_a_strangers_is_no_outage() {
    let mut setup = Setup::new();
    let own = setup.model.dir().parent().unwrap().join("serving.crt");
    setup.cluster["certificate-authority-data"] =
        BASE64_STANDARD.encode(fs::read(own).unwrap()).into();
    errors_of(&mut setup.up(), 0);

    setup.cluster["tls-server-name"] = "other.invalid".into();
    assert_shows(
        &errors_of(&mut setup.up(), 1),
        &["TLS with the Kubernetes API failed", "not valid for name"],
    );

    let stranger = rcgen::generate_simple_self_signed(["localhost".into()])
        .unwrap()
        .cert
        .pem();
    setup.cluster["certificate-authority-data"] = BASE64_STANDARD.encode(stranger).into();
    setup.cluster["tls-server-name"] = "localhost".into();
    assert_shows(
        &errors_of(&mut setup.up(), 1),
        &["TLS with the Kubernetes API failed", "UnknownIssuer"],
    );
}

#[test]
fn a_plugin_runs_once_and_its_failures_are_plain() {
    let mut setup = Setup::new();
    let credential = json!({"kind": "ExecCredential", "status": setup.user});
    setup.use_plugin(&format!("echo '{credential}'"));
    errors_of(&mut setup.up(), 0);
    assert_eq!(
        fs::read_to_string(setup.charm.path().join("runs")).unwrap(),
        "\n"
    );

    setup.use_plugin("echo log in first >&2; exit 3");
    assert_shows(
        &errors_of(&mut setup.up(), 1),
        &["log in first", "plugin `sh` failed with exit status: 3"],
    );

    setup.user["exec"]["command"] = "no-such-plugin".into();
    setup.user["exec"]["installHint"] = "Get it from the shop".into();
    assert_shows(
        &errors_of(&mut setup.up(), 1),
        &["`no-such-plugin` is not installed", "Get it from the shop"],
    );
}

#[test]
fn base64_may_be_wrapped_in_lines() {
    let mut setup = Setup::new();
    let authority = &mut setup.cluster["certificate-authority-data"];
    let lines = authority.as_str().unwrap().as_bytes().chunks(76);
    *authority = lines
        .map(|line| String::from_utf8_lossy(line) + "\n")
        .collect::<String>()
        .into();
    assert!(setup.up().output().unwrap().status.success());
}
