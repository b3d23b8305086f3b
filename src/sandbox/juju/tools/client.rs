//! A hook tool's own process: one call over the hook's socket.

use std::{
    env, fs,
    io::{self, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    process::ExitCode,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub const SOCKET_VARIABLE: &str = "JUJU_AGENT_SOCKET_ADDRESS";

#[derive(Deserialize, Serialize)]
pub(super) struct Call {
    pub tool: String,
    pub args: Vec<String>,
    /// What `--file` names.
    pub file: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub(super) enum Reply {
    Output(String),
    Failure { message: String, code: u8 },
}

/// Acts as a hook tool: sends this process's arguments to the model, and prints its answer or error.
pub fn call_tool(tool: &str) -> ExitCode {
    let (message, code) = match call(tool) {
        Ok(Reply::Output(text)) => match io::stdout().write_all(text.as_bytes()) {
            Ok(()) => return ExitCode::SUCCESS,
            Err(error) => (error.to_string(), 1),
        },
        Ok(Reply::Failure { message, code }) => (message, code),
        Err(error) => (format!("{error:#}"), 1),
    };
    eprintln!("ERROR {message}");
    code.into()
}

fn call(tool: &str) -> Result<Reply> {
    let mut args: Vec<String> = env::args_os()
        .skip(1)
        .map(|arg| arg.to_string_lossy().into())
        .collect();
    for arg in args.iter_mut().filter(|_| tool.starts_with("secret-")) {
        if let Some((key, path)) = arg.split_once("#file=") {
            *arg = format!("{key}={}", fs::read_to_string(path)?);
        }
    }
    let mut options = args
        .iter()
        .map(String::as_str)
        .take_while(|arg| *arg != "--");
    let file = match options.find(|arg| arg.starts_with("--file")) {
        Some("--file") => options.next(),
        joined => joined.and_then(|arg| arg.strip_prefix("--file=")),
    };
    let file = match file {
        Some("-") => Some(io::read_to_string(io::stdin())?),
        Some(path) => Some(fs::read_to_string(path)?),
        None => None,
    };

    let socket = env::var_os(SOCKET_VARIABLE).context("not running in a hook")?;
    let mut socket = UnixStream::connect(socket)?;
    socket.write_all(&serde_json::to_vec(&Call {
        tool: tool.into(),
        args,
        file,
    })?)?;
    socket.shutdown(Shutdown::Write)?;
    Ok(serde_json::from_str(&io::read_to_string(socket)?)?)
}
