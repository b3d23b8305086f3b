//! Programs that are run once. One starts only when its streams are connected, and outlives its client.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{SinkExt, StreamExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::Role},
};

use super::{Daemon, duration, plan, rules::Exit, state::Execution};
use crate::sandbox::shared::Shared;

/// How long Pebble waits for a client to connect.
const CONNECTING: Duration = Duration::from_secs(5);

impl Daemon {
    /// Answers `POST /v1/exec` with the id of the change, which is that of its task too.
    pub(super) fn request_exec(&mut self, request: &Value) -> Result<String> {
        let words: Vec<_> = plan::texts(&request["command"]).collect();
        let program = words.first().context("must specify command")?;
        let line = words.join(" ");
        let rule = self
            .rules
            .with(|rules| rules.of_command(&self.image.name, &line));
        ensure!(!rule.missing, "cannot find executable {program:?}");
        let unconnected = ending(None, "exec: timeout waiting for websocket connections");
        let id = self.add_change(Timestamp::now() + self.scaled(CONNECTING), unconnected);
        let has_stderr = request["split-stderr"] == true;
        let execution = Execution {
            line,
            exit: rule.exits.unwrap_or(Exit::at_once(0)),
            limit: duration::parse(&request["timeout"]).unwrap_or(Duration::MAX),
            has_stderr,
            unconnected: if has_stderr { 2 } else { 1 },
        };
        self.executions.insert(id.clone(), execution);
        Ok(id)
    }

    /// Makes a program end of SIGPIPE, as it prints and its client has gone.
    fn break_pipe(&mut self, id: &str) {
        if let Some((_, change)) = self
            .changes
            .iter_mut()
            .find(|(_, change)| change["id"] == id)
        {
            change["tasks"][0]["data"]["exit-code"] = 141.into();
        }
    }

    /// Notes that a stream is connected, and starts the program if it was the last. Returns what the stream will
    /// carry, and after how long.
    fn connect(&mut self, id: &str, stream: &str) -> Option<(String, Duration)> {
        let execution = self.executions.get_mut(id)?;
        execution.unconnected = execution.unconnected.checked_sub(1)?;
        let Execution {
            line,
            exit,
            limit,
            has_stderr,
            unconnected,
        } = execution.clone();
        let takes = self.scaled(exit.after.min(limit));
        if unconnected == 0 {
            let mut change = ending(Some(exit.code.into()), "");
            if exit.after > limit {
                change = ending(Some(-1), "timed out: context deadline exceeded");
            }
            change["id"] = id.into();
            let recorded = self
                .changes
                .iter_mut()
                .find(|(_, change)| change["id"] == id)?;
            *recorded = (Timestamp::now() + takes, change);
            self.ran.push((Instant::now(), line));
        }
        let carrier = if has_stderr && exit.code != 0 {
            "stderr"
        } else {
            "stdio"
        };
        Some((
            if stream == carrier {
                exit.output
            } else {
                String::new()
            },
            takes,
        ))
    }
}

/// Serves the stream that `path` names, as `ID/websocket/STREAM`, once the connection is upgraded.
pub fn serve_stream(daemon: &Shared<Daemon>, path: &str, upgrade: OnUpgrade) -> Option<()> {
    let (id, stream) = path.split_once("/websocket/")?;
    if stream == "control" {
        // It carries only signals, and stays open until the client closes it.
        tokio::spawn(async move {
            let socket =
                WebSocketStream::from_raw_socket(TokioIo::new(upgrade.await?), Role::Server, None);
            anyhow::Ok(socket.await.count().await)
        });
        return Some(());
    }
    let (output, takes) = daemon.with(|daemon| daemon.connect(id, stream))?;
    let (daemon, id) = (daemon.clone(), id.to_owned());
    tokio::spawn(async move {
        let mut socket =
            WebSocketStream::from_raw_socket(TokioIo::new(upgrade.await?), Role::Server, None)
                .await;
        let client_goes = async { while let Some(Ok(_)) = socket.next().await {} };
        if tokio::time::timeout(takes, client_goes).await.is_ok() && !output.is_empty() {
            daemon.with(|daemon| daemon.break_pipe(&id));
        }
        socket.send(Message::binary(output)).await?;
        anyhow::Ok(socket.send(Message::text(r#"{"command":"end"}"#)).await?)
    });
    Some(())
}

/// The change of an `exec` that has ended. It is done whatever the code, unless Pebble has an `error` of its own.
fn ending(code: Option<i32>, error: &str) -> Value {
    let mut change =
        json!({"kind": "exec", "status": "Done", "ready": true, "tasks": [{"kind": "exec"}]});
    if let Some(code) = code {
        change["tasks"][0]["data"] = json!({"exit-code": code});
    }
    if !error.is_empty() {
        change["status"] = "Error".into();
        change["err"] =
            format!("cannot perform the following tasks:\n- Execute command ({error})").into();
    }
    change
}
