//! Pebble's API, on its socket. A failure may come as an error, in a change, or for one path of many.

use std::{borrow::Cow, path::PathBuf, sync::LazyLock, time::Duration};

use bytes::Bytes;
use http::{
    Request,
    header::{ACCEPT, CONTENT_TYPE, HOST},
};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use regex::Regex;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{net::UnixStream, time::timeout};

use super::multipart;
use crate::{
    engine::Problem,
    render::{Layer, PushedFile},
    time::scaled,
    yaml,
};

/// How long to wait for a change, as a service may take its `kill-delay` to stop.
pub const CHANGE_TIMEOUT: Duration = Duration::from_secs(120);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub type Result<T, E = Problem> = std::result::Result<T, E>;

pub struct Client {
    pub socket: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Service {
    pub name: String,
    /// `active`, `inactive`, `backoff` or `error`.
    pub current: String,
    pub current_since: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Check {
    pub name: String,
    /// `up`, `down` or `inactive`. A check is up until it has failed often enough, even if it never ran.
    pub status: String,
    /// An older Pebble does not count them.
    pub successes: Option<u64>,
    #[serde(default)]
    pub failures: u64,
    #[serde(default)]
    pub change_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Change {
    pub id: String,
    /// Such as `restart` or `exec`.
    pub kind: String,
    pub tasks: Vec<Task>,
    pub err: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Task {
    /// Such as `Start service "web"`.
    pub summary: String,
    pub status: String,
    /// Each entry has a time and a level before its text.
    pub log: Vec<String>,
    pub data: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct FileInfo {
    /// Such as `file` or `directory`.
    #[serde(rename = "type")]
    pub kind: String,
    pub size: Option<usize>,
    pub permissions: String,
    pub user: String,
    pub user_id: Option<u32>,
    pub group: String,
    pub group_id: Option<u32>,
}

struct Reply {
    content_type: String,
    body: Bytes,
}

impl Change {
    /// The code with which an `exec` ended, unless it never ran. The change itself is done whatever that is.
    pub fn exit_code(&self) -> Option<i32> {
        self.tasks.first()?.data["exit-code"]
            .as_i64()?
            .try_into()
            .ok()
    }

    /// Why it failed, without Pebble's preamble.
    pub fn cause(&self) -> &str {
        let within = self
            .err
            .split_once(" (")
            .and_then(|(_, cause)| cause.strip_suffix(')'));
        within.unwrap_or(&self.err)
    }
}

impl Service {
    /// Whether the service's process is running right now.
    pub fn is_active(&self) -> bool {
        self.current == "active"
    }

    /// Whether Pebble runs it, or will try again by itself.
    pub fn is_started(&self) -> bool {
        self.is_active() || self.current == "backoff"
    }
}

impl Client {
    /// The plan, or `None` while Pebble is not up. It tries to connect, as a killed one leaves its socket
    /// behind.
    pub async fn plan_if_up(&self) -> Result<Option<Layer>> {
        match UnixStream::connect(&self.socket).await {
            Ok(_) => Ok(Some(self.plan().await?)),
            Err(error) => {
                tracing::debug!("{}: {error}", self.socket.display());
                Ok(None)
            }
        }
    }

    /// The plan, which is all the layers combined.
    pub async fn plan(&self) -> Result<Layer> {
        let text: String = self.get("/v1/plan?format=yaml").await?;
        // Not the parser's message, which could quote a password.
        yaml::from_str(&with_stated_indents(&text))
            .map_err(|_| Problem::pending("Pebble's plan cannot be read"))
    }

    /// Adds a layer, or combines it with the one that has this label. No service is started or stopped.
    pub async fn add_layer(&self, label: &str, layer: &Layer) -> Result<()> {
        let layer = yaml::to_flow(&json!(layer));
        let request = json!({"action": "add", "label": label, "combine": true, "format": "yaml", "layer": layer});
        self.post("/v1/layers", &request).await?;
        Ok(())
    }

    /// The present state of every service in the plan.
    pub async fn services(&self) -> Result<Vec<Service>> {
        let services: Option<_> = self.get("/v1/services").await?;
        Ok(services.unwrap_or_default())
    }

    /// Asks to `start`, `stop` or `restart` services. Returns the id of the change, which Pebble sees through.
    pub async fn begin(&self, action: &str, services: &[&str]) -> Result<String> {
        let request = json!({"action": action, "services": services});
        let envelope = self.post("/v1/services", &request).await?;
        Ok(envelope["change"].as_str().unwrap_or_default().to_owned())
    }

    /// Waits up to two minutes for a change to end. One that failed is an answer like any other.
    pub async fn wait_for(&self, change: &str) -> Result<Change> {
        self.wait_up_to(change, patience(CHANGE_TIMEOUT)).await
    }

    /// Waits for a change to end, for as long as `limit`.
    pub async fn wait_up_to(&self, change: &str, limit: Duration) -> Result<Change> {
        let request = Request::get(format!("/v1/changes/{change}/wait"));
        let reply = self.send(request, Vec::new(), limit).await?;
        result_of(envelope(&reply.body)?)
    }

    /// The changes that have not ended.
    pub async fn changes_in_progress(&self) -> Result<Vec<Change>> {
        let changes: Option<_> = self.get("/v1/changes?select=in-progress").await?;
        Ok(changes.unwrap_or_default())
    }

    /// What tells this run of Pebble from the last.
    pub async fn boot_id(&self) -> Result<String> {
        let info: Value = self.get("/v1/system-info").await?;
        Ok(info["boot-id"].as_str().unwrap_or_default().to_owned())
    }

    /// Sends a signal, such as `HUP`, to the main process of a service that is running.
    pub async fn signal(&self, signal: &str, service: &str) -> Result<()> {
        self.post(
            "/v1/signals",
            &json!({"signal": format!("SIG{signal}"), "services": [service]}),
        )
        .await?;
        Ok(())
    }

    /// Asks for a program to be run. Pebble calls an unknown user or folder its own failure, so any refusal blocks.
    pub async fn post_exec(&self, request: &Value) -> Result<Value> {
        let reply = self.send_json("/v1/exec", request).await?;
        envelope(&reply.body).map_err(|problem| Problem::blocked(problem.message))
    }

    /// A change as it stands now, without waiting for it.
    pub async fn change(&self, id: &str) -> Result<Change> {
        self.get(&format!("/v1/changes/{id}")).await
    }

    /// The present state of every check in the plan.
    pub async fn checks(&self) -> Result<Vec<Check>> {
        let checks: Option<_> = self.get("/v1/checks").await?;
        Ok(checks.unwrap_or_default())
    }

    /// Runs a check now, which counts as its next run, and returns its state afterwards.
    pub async fn refresh_check(&self, name: &str) -> Result<Check> {
        let reply = self
            .post("/v1/checks/refresh", &json!({"name": name}))
            .await?;
        Check::deserialize(&reply["info"]).map_err(Problem::pending)
    }

    /// Starts or stops checks. `action` is `start` or `stop`.
    pub async fn switch_checks(&self, action: &str, checks: &[&str]) -> Result<()> {
        let request = json!({"action": action, "checks": checks});
        self.post("/v1/checks", &request).await?;
        Ok(())
    }

    /// The last lines that a service printed.
    pub async fn output_of(&self, service: &str) -> Result<Vec<String>> {
        let query = query(&[("services", service), ("n", "5")]);
        let request = Request::get(format!("/v1/logs?{query}"));
        let reply = self
            .send(request, Vec::new(), patience(REQUEST_TIMEOUT))
            .await?;
        let entries = serde_json::Deserializer::from_slice(&reply.body).into_iter::<Value>();
        let messages = entries.flatten().map(|entry| entry["message"].clone());
        Ok(messages
            .filter_map(|text| Some(text.as_str()?.to_owned()))
            .collect())
    }

    /// A file's size, mode and owner. `None` if it is missing, or if Pebble may not look.
    pub async fn file_info(&self, path: &str) -> Result<Option<FileInfo>> {
        let query = query(&[("action", "list"), ("path", path), ("itself", "true")]);
        match self
            .get::<Vec<FileInfo>>(&format!("/v1/files?{query}"))
            .await
        {
            Ok(mut listed) => Ok(listed.pop()),
            Err(problem) if problem.needs_a_person() => Ok(None),
            Err(problem) => Err(problem),
        }
    }

    /// A file's content, or `None` if it cannot be read.
    pub async fn pull(&self, path: &str) -> Result<Option<Bytes>> {
        let query = query(&[("action", "read"), ("path", path)]);
        let request =
            Request::get(format!("/v1/files?{query}")).header(ACCEPT, "multipart/form-data");
        let reply = self
            .send(request, Vec::new(), patience(REQUEST_TIMEOUT))
            .await?;
        if !reply.content_type.starts_with("multipart/") {
            envelope(&reply.body)?;
        }
        let content = multipart::part_named("files", &reply.content_type, reply.body).await;
        content.map_err(|error| Problem::pending(format!("Pebble's answer broke off: {error}")))
    }

    /// Writes a file with its mode and owner, and makes the folders above it. A refusal is a blocking problem.
    pub async fn push(&self, path: &str, file: &PushedFile) -> Result<()> {
        let mut options = json!({"path": path, "make-dirs": true, "permissions": file.permissions});
        // A number that the image does not know has no group of its own.
        let group = file.group.as_ref().or(file
            .user
            .as_ref()
            .filter(|user| user.parse::<u32>().is_ok()));
        for (key, name) in [("user", file.user.as_ref()), ("group", group)] {
            match name.map(|name| (name, name.parse::<u32>())) {
                Some((_, Ok(id))) => options[format!("{key}-id")] = id.into(),
                Some((name, Err(_))) => options[key] = name.as_str().into(),
                None => {}
            }
        }
        let request = json!({"action": "write", "files": [options]});
        let (content_type, body) = multipart::upload(&request, path, &file.content);
        let request = Request::post("/v1/files").header(CONTENT_TYPE, content_type);
        let reply = self.send(request, body, patience(REQUEST_TIMEOUT)).await?;
        match envelope(&reply.body)?["result"][0]["error"]["message"].as_str() {
            Some(why) => Err(Problem::blocked(format!("cannot write {path}: {why}"))),
            None => Ok(()),
        }
    }

    /// Deletes a file. One that is missing already is no error.
    pub async fn remove(&self, path: &str) -> Result<()> {
        let request = json!({"action": "remove", "paths": [{"path": path}]});
        let envelope = self.post("/v1/files", &request).await?;
        let error = &envelope["result"][0]["error"];
        match error["message"].as_str() {
            Some(why) if error["kind"] != "not-found" => {
                Err(Problem::blocked(format!("cannot delete {path}: {why}")))
            }
            _ => Ok(()),
        }
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let reply = self
            .send(Request::get(path), Vec::new(), patience(REQUEST_TIMEOUT))
            .await?;
        result_of(envelope(&reply.body)?)
    }

    async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        envelope(&self.send_json(path, body).await?.body)
    }

    async fn send_json(&self, path: &str, body: &Value) -> Result<Reply> {
        let request = Request::post(path).header(CONTENT_TYPE, "application/json");
        self.send(request, body.to_string().into(), patience(REQUEST_TIMEOUT))
            .await
    }

    async fn send(
        &self,
        request: http::request::Builder,
        body: Vec<u8>,
        limit: Duration,
    ) -> Result<Reply> {
        let exchange = async {
            let request = request
                .header(HOST, "localhost")
                .body(Full::new(Bytes::from(body)))?;
            let stream = TokioIo::new(UnixStream::connect(&self.socket).await?);
            let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
            tokio::spawn(connection);
            let (head, body) = sender.send_request(request).await?.into_parts();
            let content_type = head.headers.get(CONTENT_TYPE).map(|value| value.to_str());
            anyhow::Ok(Reply {
                content_type: content_type.transpose()?.unwrap_or_default().to_owned(),
                body: body.collect().await?.to_bytes(),
            })
        };
        match timeout(limit, exchange).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) => Err(Problem::pending(format!("Pebble went away: {error}"))),
            Err(_) => Err(Problem::pending("Pebble does not answer")),
        }
    }
}

/// Tests scale our patience, but not the second that Pebble takes to start a service.
pub fn patience(limit: Duration) -> Duration {
    scaled(limit).max(Duration::from_secs(10))
}

/// Pebble writes a text that starts with a tab as a block that no parser reads, unless its indent is stated.
fn with_stated_indents(plan: &str) -> Cow<'_, str> {
    static BLOCK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r": \|([-+]?\n +\t)").expect("the pattern is valid"));
    BLOCK.replace_all(plan, ": |4$1")
}

/// The JSON around every answer, unless it is that of an error.
fn envelope(body: &[u8]) -> Result<Value> {
    let envelope: Value = serde_json::from_slice(body).map_err(|_| unexpected())?;
    if envelope["type"] != "error" {
        return Ok(envelope);
    }
    let message = envelope["result"]["message"].as_str().unwrap_or_default();
    Err(match envelope["status-code"].as_u64() {
        Some(401) => Problem::blocked(format!(
            "Pebble does not let the charm's user in ({message}); check `charm-user`"
        )),
        Some(400..500) => Problem::blocked(format!("Pebble refuses: {message}")),
        _ => Problem::pending(format!("Pebble fails: {message}")),
    })
}

fn result_of<T: DeserializeOwned>(mut envelope: Value) -> Result<T> {
    serde_json::from_value(envelope["result"].take()).map_err(|_| unexpected())
}

fn unexpected() -> Problem {
    Problem::pending("Pebble gave an unexpected answer")
}

fn query(parameters: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(parameters)
        .finish()
}
