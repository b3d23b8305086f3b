//! The example Notebook controller's culling, against a stand-in for Jupyter.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    notebook_site::{STOPPED, Site, plain_pod},
    operator::eventually,
};

const ACTIVITY: &str = "notebooks.kubeflow.org/last-activity";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";
/// An hour may pass idle, so only a test's backdating culls.
const CULLING: &str = "{enable-culling: true, cull-idle-time: 60, idleness-check-period: 0.005}";
const HANG: &str = "";

/// Answers `NOTEBOOK/api/kernels` and the like as it is told to, and otherwise with an empty list.
#[derive(Clone, Default)]
struct Jupyter {
    replies: Arc<Mutex<HashMap<String, String>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Jupyter {
    fn with_site(config: &str) -> (Self, Site) {
        let (jupyter, listener) = (Self::default(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (server, address) = (jupyter.clone(), listener.local_addr().unwrap());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.answer(stream));
            }
        });
        (
            jupyter,
            Site::new(config, &["--probe-address", &address.to_string()]),
        )
    }

    fn answer(&self, mut stream: TcpStream) -> Option<()> {
        let head = BufReader::new(&stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let target = head
            .collect::<Vec<_>>()
            .first()?
            .split(' ')
            .nth(1)?
            .to_owned();
        let replies = self.replies.lock().unwrap().clone();
        let reply = replies.into_iter().find(|(path, _)| target.contains(path));
        self.requests.lock().unwrap().push(target);
        stream
            .write_all(
                reply
                    .map_or_else(|| ok(json!([])), |(_, reply)| reply)
                    .as_bytes(),
            )
            .ok()?;
        stream.read_to_end(&mut Vec::new()).ok().map(drop)
    }

    fn set(&self, name: &str, api: &str, reply: &str) {
        self.replies
            .lock()
            .unwrap()
            .insert(format!("/{name}/api/{api}"), reply.into());
    }

    fn count(&self, part: &str) -> usize {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|target| target.contains(part))
            .count()
    }

    /// Waits until several more probes have had their effect.
    fn await_probes(&self, name: &str, api: &str) {
        let path = format!("/{name}/api/{api}");
        let before = self.count(&path);
        eventually("it is probed again", || {
            (self.count(&path) > before + 3).then_some(())
        });
    }
}

fn ok(body: Value) -> String {
    let body = body.to_string();
    format!(
        "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn kernel(state: &str, at: &str) -> Value {
    json!({"execution_state": state, "last_activity": at})
}

/// Starts a notebook, and makes it look as if it had started long ago.
fn start_long_ago(site: &mut Site, name: &str) {
    site.start(name);
    eventually("its clock starts", || site.annotation(name, ACTIVITY));
    site.annotate(name, ACTIVITY, Some(LONG_AGO));
}

#[test]
fn an_idle_notebook_is_culled_and_gets_the_whole_idle_time_on_resuming() {
    let (jupyter, mut site) = Jupyter::with_site(CULLING);
    jupyter.set("a", "kernels", &ok(json!([kernel("idle", LONG_AGO)])));
    jupyter.set("a", "terminals", &ok(json!([{"last_activity": LONG_AGO}])));
    start_long_ago(&mut site, "a");
    site.condition("a", "Waiting", Some("Stopped"));
    let culled_at: Timestamp = site.annotation("a", STOPPED).unwrap().parse().unwrap();
    assert_eq!(
        (site.annotation("a", ACTIVITY), site.event("a", "Culled")),
        (None, "Normal".into())
    );
    site.await_metric("notebook_culling_total", 1.0);
    site.await_metric(
        "last_notebook_culling_timestamp_seconds",
        culled_at.as_second() as f64,
    );
    assert!(
        jupyter.count(&format!(
            "/notebook/{}/a/api/kernels?no_track_activity=1",
            site.model.name()
        )) > 0
    );

    site.operator.settle();
    let probes = jupyter.count("/a/");
    site.start("b");
    jupyter.await_probes("b", "kernels");
    assert_eq!(
        jupyter.count("/a/"),
        probes,
        "a stopped notebook was probed"
    );

    site.annotate("a", STOPPED, None);
    site.condition("a", "Running", None);
    jupyter.await_probes("a", "kernels");
    assert_eq!(site.annotation("a", STOPPED), None);

    // A notebook with neither kernels nor terminals is idle too.
    site.annotate("b", ACTIVITY, Some(LONG_AGO));
    site.condition("b", "Waiting", Some("Stopped"));
}

#[test]
fn kernels_and_terminals_both_count_as_activity() {
    let (jupyter, mut site) = Jupyter::with_site(CULLING);
    let (now, old) = (Timestamp::now().to_string(), kernel("idle", LONG_AGO));
    let cases = [
        ("busy", "kernels", json!([old, kernel("busy", LONG_AGO)])),
        ("recent", "kernels", json!([old, kernel("idle", &now), old])),
        ("typing", "terminals", json!([{"last_activity": now}])),
        (
            "ahead",
            "kernels",
            json!([kernel("idle", "2999-01-01T00:00:00Z")]),
        ),
        (
            "unreadable",
            "terminals",
            json!([{"last_activity": "soon"}, 7, null]),
        ),
    ];
    for (name, api, body) in cases {
        jupyter.set(name, api, &ok(body));
        start_long_ago(&mut site, name);
        jupyter.await_probes(name, api);
        let activity: Timestamp = site.annotation(name, ACTIVITY).unwrap().parse().unwrap();
        assert!(
            activity > LONG_AGO.parse().unwrap() && activity <= Timestamp::now(),
            "{name}: {activity}"
        );
        assert_eq!(site.annotation(name, STOPPED), None, "{name}");
        site.model.play(&format!("[delete: Notebook/{name}]"));
    }
}

#[test]
fn a_failed_probe_never_culls() {
    let (jupyter, mut site) = Jupyter::with_site(CULLING);
    jupyter.set("a", "kernels", HANG);
    start_long_ago(&mut site, "a");
    // Meanwhile, other notebooks are served and culled.
    start_long_ago(&mut site, "b");
    site.condition("b", "Waiting", Some("Stopped"));
    eventually("the hanging probe is given up", || {
        (jupyter.count("/a/api/kernels") > 1).then_some(())
    });
    jupyter.await_probes("a", "terminals");
    assert_eq!(site.annotation("a", STOPPED), None);
    site.model.play("[delete: Notebook/a]");

    let oversized = format!(
        "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n[{}]",
        (1 << 20) + 2,
        " ".repeat(1 << 20)
    );
    let cases = [
        (
            "broken",
            "terminals",
            "HTTP/1.1 503 Unavailable\r\nContent-Length: 2\r\n\r\n[]".to_owned(),
        ),
        (
            "moved",
            "kernels",
            "HTTP/1.1 302 Found\r\nLocation: /elsewhere\r\nContent-Length: 2\r\n\r\n[]".into(),
        ),
        ("login", "kernels", ok("Please log in".into())),
        ("map", "kernels", ok(json!({}))),
        ("oversized", "kernels", oversized),
        (
            "crowded",
            "kernels",
            ok(vec![kernel("idle", LONG_AGO); 4000].into()),
        ),
    ];
    for (name, api, reply) in cases {
        jupyter.set(name, api, &reply);
        start_long_ago(&mut site, name);
        jupyter.await_probes(name, api);
        assert_eq!(site.annotation(name, STOPPED), None, "{name}");
        // Only the failure kept it.
        jupyter.set(name, api, &ok(json!([])));
        site.condition(name, "Waiting", Some("Stopped"));
    }
    assert_eq!(jupyter.count("elsewhere"), 0);
}

#[test]
fn the_idle_time_starts_when_the_server_does() {
    let (jupyter, mut site) = Jupyter::with_site(CULLING);
    site.model
        .play("[node: {image: jupyter, pods: ContainerCreating}]");
    site.create("a", plain_pod());
    site.condition("a", "Waiting", Some("ContainerCreating"));
    site.operator.settle();
    assert_eq!(
        (site.annotation("a", ACTIVITY), jupyter.count("")),
        (None, 0)
    );
    site.model.play("[node: {image: jupyter, pods: Ready}]");
    eventually("its clock starts", || site.annotation("a", ACTIVITY));
}

#[test]
fn nothing_is_probed_or_polled_while_culling_is_off() {
    let (jupyter, mut site) = Jupyter::with_site("{idleness-check-period: 0.002}");
    site.start("a");
    site.annotate("a", ACTIVITY, Some(LONG_AGO));
    site.expect("Notebook/a", json!({"metadata": {"annotations": null}}));
    // It would never settle if it polled that often.
    site.operator.settle();
    assert_eq!(jupyter.count(""), 0);
}
