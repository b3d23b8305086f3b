//! `kubecharm operate` as a process under test.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    time::{Duration, Instant},
};

use kubecharm::sandbox::{ApiRequest, Session};
use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{EXECUTABLE, Model, block_on};

/// Long, for a busy machine. Only a failing test waits that long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `look` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// It goes through the model's proxy, and is killed when dropped.
pub struct Operator {
    process: Child,
    session: Session,
    log: PathBuf,
    address: String,
}

impl Operator {
    /// As the cluster's administrator, in the model's namespace.
    pub fn start(model: &Model, charm: &Path, arguments: &[&str]) -> Self {
        Self::start_as(model, charm, model.control_plane().admin_token(), arguments)
    }

    /// Returns once it serves its health, which is before it leads.
    pub fn start_as(model: &Model, charm: &Path, token: &str, arguments: &[&str]) -> Self {
        let session = block_on(async { model.proxy().open() }).unwrap();
        let path = |name| {
            model
                .dir()
                .join(format!("{name}-{}", session.endpoint().port))
        };
        let (kubeconfig, log) = (path("kubeconfig"), path("log"));
        fs::write(
            &kubeconfig,
            session.endpoint().kubeconfig(token, model.name()),
        )
        .unwrap();
        let mut command = Command::new(EXECUTABLE);
        command
            .arg("-C")
            .arg(charm)
            .args(["operate", "--listen", "127.0.0.1:0"])
            .args(arguments);
        // The lease then lasts 7.5 seconds.
        command
            .env("KUBECONFIG", kubeconfig)
            .env("KUBECHARM_TIMEOUT_SCALE", "0.5");
        let process = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut operator = Self {
            process,
            session,
            log,
            address: String::new(),
        };
        operator.address = eventually("it serves", || {
            assert!(operator.process.try_wait().unwrap().is_none(), "it ended");
            Some(
                operator
                    .log()
                    .split_once("http://")?
                    .1
                    .split_once('\n')?
                    .0
                    .to_owned(),
            )
        });
        operator
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The whole HTTP response.
    pub fn get(&self, path: &str) -> String {
        let (mut stream, mut response) =
            (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: operator\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    /// The sum of the samples whose line starts with `series`, if there are any.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics");
        let values = text
            .lines()
            .filter(|line| line.starts_with(series))
            .map(|line| line.rsplit(' ').next().unwrap());
        values
            .map(|value| value.parse().unwrap())
            .reduce(|sum: f64, value| sum + value)
    }

    /// Waits until it has made a pass, and then none for a moment.
    pub fn settle(&self) {
        let mut last = None;
        eventually("it is idle", || {
            std::thread::sleep(Duration::from_millis(300));
            let passes = self.metric("kubecharm_reconcile_total");
            passes.filter(|_| std::mem::replace(&mut last, passes) == passes)
        });
    }

    pub fn requests(&self) -> Vec<ApiRequest> {
        self.session.requests()
    }

    /// Its writes so far, but for those of its lease, as `METHOD path`.
    pub fn writes(&self) -> Vec<String> {
        let writes = self
            .requests()
            .into_iter()
            .filter(|request| request.is_write() && !request.path.contains("/leases"));
        writes
            .map(|write| format!("{} {}", write.method, write.path))
            .collect()
    }

    /// The most memory that it has ever held.
    pub fn peak_mib(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status
            .lines()
            .find(|line| line.starts_with("VmHWM:"))
            .unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<usize>()
            .unwrap()
            / 1024
    }

    pub fn terminate(&mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
        eventually("it ends", || self.process.try_wait().unwrap())
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        // Shown only if the test fails.
        println!("The operator's log:\n{}", self.log());
    }
}
