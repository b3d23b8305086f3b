//! Running one program through Pebble, and reading what it prints.
//!
//! The socket `control` is never opened. Pebble would kill the program if that broke, as it does with a killed hook.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{net::UnixStream, time::timeout};
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite::Message};

use super::client::{Client, Result};
use crate::{cluster::Ended, engine::Problem, render::Command};

/// How much of a stream's start is kept, and of its end, which is where a program says why it fails.
const HEAD: usize = 1 << 20;
const TAIL: usize = 4096;
const END: &str = r#"{"command":"end"}"#;
/// How long Pebble gets to end a program whose time is up.
pub const GRACE: Duration = Duration::from_secs(10);

/// A program that Pebble will start once its streams are connected, within five seconds.
pub struct Execution {
    pub change: String,
    task: String,
    limit: Duration,
    has_stderr: bool,
}

impl Execution {
    /// Asks for a command that may take as long as `limit`. Unless it `has_stderr`, all of its output is one stream.
    pub async fn request(
        pebble: &Client,
        command: &Command,
        limit: Duration,
        has_stderr: bool,
    ) -> Result<Self> {
        let request = json!({
            "command": command.words().map_err(Problem::in_charm)?,
            "environment": command.environment,
            "user": command.user,
            "user-id": command.user_id,
            "group": command.group,
            // A number that the image does not know has no group of its own.
            "group-id": command.group_id.or(command.user_id.filter(|_| command.group.is_none())),
            // Pebble's default is the user's home, and it fails if that is missing.
            "working-dir": command.working_dir.as_deref().unwrap_or("/"),
            "timeout": format!("{}ms", limit.as_millis().max(1)),
            "split-stderr": has_stderr,
        });
        let answer = pebble.post_exec(&request).await?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Ok(Self {
            change: text(&answer["change"]),
            task: text(&answer["result"]["task-id"]),
            limit,
            has_stderr,
        })
    }

    /// Lets the program run to its end. Fails if Pebble ended it, or could not start it.
    pub async fn finish(&self, pebble: &Client) -> Result<Ended> {
        let run = async {
            let stdio = self.connect(pebble, "stdio").await?;
            let mut stderr = None;
            if self.has_stderr {
                stderr = Some(self.connect(pebble, "stderr").await?);
            }
            let (stdout, stderr) = tokio::join!(drain(Some(stdio)), drain(stderr));
            let change = pebble.wait_up_to(&self.change, self.limit + GRACE).await?;
            Ok::<_, Problem>((change, stdout, stderr))
        };
        let (change, stdout, stderr) = timeout(self.limit + GRACE, run)
            .await
            .map_err(|_| overdue())??;
        match change.exit_code() {
            Some(code @ 0..) => Ok(Ended {
                code,
                stdout,
                stderr,
            }),
            _ if change.err.contains("timed out") => Err(Problem::blocked(format!(
                "it did not end within {}",
                humantime::format_duration(Duration::from_secs(
                    self.limit.as_secs_f64().ceil() as u64
                ))
            ))),
            _ => Err(Problem::blocked(change.cause())),
        }
    }

    async fn connect(&self, pebble: &Client, stream: &str) -> Result<WebSocketStream<UnixStream>> {
        let connect = async {
            let address = format!("ws://localhost/v1/tasks/{}/websocket/{stream}", self.task);
            let socket = UnixStream::connect(&pebble.socket).await?;
            anyhow::Ok(client_async(address, socket).await?.0)
        };
        connect
            .await
            .map_err(|error| Problem::pending(format!("Pebble went away: {error}")))
    }
}

/// The problem of a program that outlives its timeout, which Pebble enforces on the program's own process only.
pub fn overdue() -> Problem {
    Problem::blocked("its time is up, and a process that it started still holds its output")
}

/// Closes the stream's input, and reads its output to the end. One that breaks off shows in the change.
async fn drain(stream: Option<WebSocketStream<UnixStream>>) -> String {
    let Some(mut stream) = stream else {
        return String::new();
    };
    let _ = stream.send(Message::text(END)).await;
    let mut output = Vec::new();
    let mut is_cut = false;
    while let Some(Ok(message)) = stream.next().await {
        match message {
            Message::Binary(bytes) => output.extend(bytes),
            Message::Text(_) | Message::Close(_) => break,
            _ => {}
        }
        if output.len() > HEAD + TAIL {
            output.drain(HEAD..output.len() - TAIL);
            is_cut = true;
        }
    }
    if is_cut {
        output.splice(
            HEAD..HEAD,
            *b"\n[the output passes 1 MiB, so its middle is left out]\n",
        );
    }
    String::from_utf8_lossy(&output).into_owned()
}
