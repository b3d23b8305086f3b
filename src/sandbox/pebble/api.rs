//! Pebble's HTTP API, on its socket.

use std::{convert::Infallible, sync::Arc, time::Instant};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use http::{
    Method, Request, Response, StatusCode,
    header::{
        ACCEPT, CONNECTION, CONTENT_TYPE, HeaderName, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY,
        UPGRADE,
    },
};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use rustix::process::{Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::{net::UnixListener, sync::Notify, task::JoinSet};
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::{Daemon, exec, files::Failure, plan, rules::Fault};
use crate::{sandbox::shared::Shared, yaml};

type Reply = Response<Full<Bytes>>;

/// Serves until `ending` is notified.
pub async fn serve(listener: UnixListener, daemon: Shared<Daemon>, ending: Arc<Notify>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Ok((stream, _)) = listener.accept() => {
                let (daemon, ending) = (daemon.clone(), ending.clone());
                let service = service_fn(move |request| handle(request, daemon.clone(), ending.clone()));
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades());
            }
            Some(_) = connections.join_next() => {}
            () = ending.notified() => return,
        }
    }
}

/// Answers one request, unless a fault strikes it. An error drops the connection.
async fn handle(
    mut request: Request<Incoming>,
    daemon: Shared<Daemon>,
    ending: Arc<Notify>,
) -> Result<Reply> {
    let upgrade = hyper::upgrade::on(&mut request);
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, body.collect().await?.to_bytes());
    let (rules, name) = daemon.with(|daemon| (daemon.rules.clone(), daemon.image.name.clone()));
    let fault = rules.with(|rules| rules.strike(&name));
    let mut reply = None;
    if matches!(fault, None | Some(Fault::KillAfter)) {
        let answered = answer(&request, &daemon, upgrade).await;
        reply = Some(
            answered.unwrap_or_else(|error| refusal(400, json!({"message": format!("{error:#}")}))),
        );
    }
    match fault {
        None => return reply.context("there is no answer"),
        Some(Fault::Vanish) => {
            daemon.with(|daemon| daemon.is_up = false);
            ending.notify_one();
        }
        Some(_) => {
            if let Some(group) = rules.with(|rules| rules.victim.take()) {
                let _ = kill_process_group(group, Signal::KILL);
            }
        }
    }
    bail!("injected fault")
}

async fn answer(
    request: &Request<Bytes>,
    daemon: &Shared<Daemon>,
    upgrade: OnUpgrade,
) -> Result<Reply> {
    let path = request.uri().path();
    daemon.with(Daemon::catch_up);
    if let Some(stream) = path.strip_prefix("/v1/tasks/") {
        exec::serve_stream(daemon, stream, upgrade).context("cannot find the task")?;
        let key = derive_accept_key(header(request, SEC_WEBSOCKET_KEY).as_bytes());
        let switching = Response::builder()
            .status(101)
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "websocket");
        return Ok(switching
            .header(SEC_WEBSOCKET_ACCEPT, key)
            .body(Full::default())?);
    }
    if request.method() == Method::GET {
        return match path.strip_prefix("/v1/changes/") {
            Some(rest) => Ok(change(daemon, rest).await),
            None => daemon.with(|daemon| get(daemon, request)),
        };
    }
    daemon.with(|daemon| daemon.last_write = Some(Instant::now()));
    if path == "/v1/files" && header(request, CONTENT_TYPE).starts_with("multipart/") {
        return write_files(daemon, request).await;
    }
    let body = serde_json::from_slice(request.body()).context("cannot decode request body")?;
    daemon.with(|daemon| post(daemon, path, &body))
}

fn get(daemon: &Daemon, request: &Request<Bytes>) -> Result<Reply> {
    let first = |name| {
        parameters(request, name)
            .into_iter()
            .next()
            .unwrap_or_default()
    };
    let named = |mut entries: Vec<Value>| {
        let names = first("names");
        entries
            .retain(|entry| names.is_empty() || names.split(',').any(|name| entry["name"] == name));
        success(entries.into())
    };
    Ok(match request.uri().path() {
        "/v1/system-info" => {
            success(json!({"boot-id": daemon.boot_id.to_string(), "version": "stand-in"}))
        }
        "/v1/plan" => {
            ensure!(
                first("format") == "yaml",
                "invalid format {:?}",
                first("format")
            );
            success(yaml::to_string(&daemon.plan).into())
        }
        "/v1/services" => named(daemon.services()),
        "/v1/checks" => named(daemon.checks()),
        "/v1/changes" => {
            let unready = daemon
                .changes
                .iter()
                .filter(|(ready_at, _)| *ready_at > Timestamp::now());
            success(unready.map(|(_, change)| change.clone()).collect())
        }
        "/v1/health" => {
            let is_healthy = daemon.is_healthy(&first("level"));
            let code = if is_healthy { 200 } else { 502 };
            json_reply(
                code,
                &envelope("sync", code, json!({"healthy": is_healthy})),
            )
        }
        "/v1/logs" => logs(daemon, &first("services"), first("n").parse().unwrap_or(30)),
        "/v1/notices" => success(json!([])),
        "/v1/files"
            if first("itself") == "true"
                && let Some(folder) = daemon.files.folder_info(&first("path")) =>
        {
            success(json!([folder]))
        }
        "/v1/files" if first("action") == "list" => match daemon.files.list(&first("path")) {
            Ok(listed) => success(listed.into()),
            Err(failure) => refusal(404, describe(failure)),
        },
        "/v1/files" if first("action") == "read" => {
            ensure!(
                header(request, ACCEPT) == "multipart/form-data",
                "must accept multipart/form-data"
            );
            read_files(daemon, &parameters(request, "path"))
        }
        _ => not_found(),
    })
}

fn post(daemon: &mut Daemon, path: &str, body: &Value) -> Result<Reply> {
    let text = |key: &str| body[key].as_str().unwrap_or_default();
    let names = |key: &str| plan::texts(&body[key]).map(str::to_owned).collect();
    Ok(match (path, text("action")) {
        ("/v1/layers", "add") => {
            ensure!(!text("label").is_empty(), "label must be set");
            ensure!(
                text("format") == "yaml",
                "invalid format {:?}",
                text("format")
            );
            daemon.add_layer(text("label"), body["combine"] == true, text("layer"))?;
            success(true.into())
        }
        ("/v1/services", action) => {
            let mut accepted = envelope("async", 202, Value::Null);
            accepted["change"] = daemon.act(action, names("services"))?.into();
            json_reply(202, &accepted)
        }
        ("/v1/exec", _) => {
            let id = daemon.request_exec(body)?;
            let mut accepted = envelope("async", 202, json!({"task-id": id}));
            accepted["change"] = id.into();
            json_reply(202, &accepted)
        }
        ("/v1/signals", _) => match daemon.signal(text("signal"), names("services")) {
            Ok(()) => success(true.into()),
            Err(error) => refusal(500, json!({"message": error.to_string()})),
        },
        ("/v1/checks/refresh", _) => match daemon.refresh_check(text("name")) {
            Some(outcome) => success(outcome),
            None => {
                let message = format!("cannot find check with name {:?}", text("name"));
                refusal(404, json!({"message": message}))
            }
        },
        ("/v1/checks", action) => {
            success(json!({"changed": daemon.switch_checks(action, names("checks"))?}))
        }
        ("/v1/files", "make-dirs") => {
            let mut results = Vec::new();
            for entry in body["dirs"].as_array().into_iter().flatten() {
                let path = entry["path"].as_str().unwrap_or_default();
                daemon.files.make_folder(path);
                results.push(result_for(path, None));
            }
            success(results.into())
        }
        ("/v1/files", "remove") => {
            let read_only = daemon
                .rules
                .with(|rules| rules.read_only(&daemon.image.name));
            let mut results = Vec::new();
            for entry in body["paths"].as_array().into_iter().flatten() {
                let path = entry["path"].as_str().unwrap_or_default();
                let removed = daemon
                    .files
                    .remove(path, entry["recursive"] == true, &read_only);
                results.push(result_for(path, removed.err()));
            }
            success(results.into())
        }
        _ => not_found(),
    })
}

/// Answers `GET /v1/changes/` followed by `rest`, which is `ID` or `ID/wait`.
async fn change(daemon: &Shared<Daemon>, rest: &str) -> Reply {
    let id = rest.trim_end_matches("/wait");
    let found = daemon.with(|daemon| {
        daemon
            .changes
            .iter()
            .find(|(_, change)| change["id"] == id)
            .cloned()
    });
    let Some((ready_at, change)) = found else {
        return refusal(
            404,
            json!({"message": format!("cannot find change with id {id:?}")}),
        );
    };
    if id != rest {
        let left = ready_at.duration_since(Timestamp::now());
        tokio::time::sleep(left.try_into().unwrap_or_default()).await;
    }
    success(change)
}

fn logs(daemon: &Daemon, service: &str, count: usize) -> Reply {
    let lines = daemon.output_of(service);
    let mut body = String::new();
    for (time, message) in &lines[lines.len().saturating_sub(count)..] {
        body += &format!(
            "{}\n",
            json!({"time": time, "service": service, "message": message})
        );
    }
    reply(200, "application/x-ndjson", body.into())
}

fn read_files(daemon: &Daemon, paths: &[String]) -> Reply {
    let boundary = format!("{:032x}", fastrand::u128(..));
    let mut body = Vec::new();
    let mut add_part = |disposition: String, content: &[u8]| {
        body.extend(
            format!("--{boundary}\r\nContent-Disposition: form-data; {disposition}\r\n\r\n")
                .bytes(),
        );
        body.extend([content, b"\r\n"].concat());
    };
    let mut results = Vec::new();
    for path in paths {
        let read = daemon.files.read(path);
        if let Ok(file) = &read {
            add_part(
                format!("name=\"files\"; filename={}", json!(path)),
                &file.content,
            );
        }
        results.push(result_for(path, read.err()));
    }
    add_part(
        "name=\"response\"".into(),
        envelope("sync", 200, results.into()).to_string().as_bytes(),
    );
    body.extend(format!("--{boundary}--\r\n").bytes());
    reply(
        200,
        &format!("multipart/form-data; boundary={boundary}"),
        body,
    )
}

async fn write_files(daemon: &Shared<Daemon>, request: &Request<Bytes>) -> Result<Reply> {
    let boundary = multer::parse_boundary(header(request, CONTENT_TYPE))?;
    ensure!(boundary.len() >= 32, "invalid boundary {boundary:?}");
    let stream = futures::stream::iter([Ok::<_, Infallible>(request.body().clone())]);
    let mut parts = multer::Multipart::new(stream, boundary);
    let first = parts
        .next_field()
        .await?
        .filter(|part| part.name() == Some("request"));
    let wish: Value = serde_json::from_slice(
        &first
            .context("metadata field name must be \"request\"")?
            .bytes()
            .await?,
    )?;
    let mut results = Vec::new();
    while let Some(part) = parts.next_field().await? {
        let path = part.file_name().unwrap_or_default().replace("\\\\", "\\");
        let mut listed = wish["files"].as_array().into_iter().flatten();
        let options = listed.find(|file| file["path"] == path);
        let options = options.with_context(|| format!("no metadata for path {path:?}"))?;
        let content = part.bytes().await?;
        let written = daemon.with(|daemon| {
            let read_only = daemon
                .rules
                .with(|rules| rules.read_only(&daemon.image.name));
            daemon
                .files
                .write(options, content, daemon.image.uid, &read_only)
        });
        results.push(result_for(&path, written.err()));
    }
    Ok(success(results.into()))
}

fn result_for(path: &str, failure: Option<Failure>) -> Value {
    match failure {
        Some(failure) => json!({"path": path, "error": describe(failure)}),
        None => json!({"path": path}),
    }
}

fn describe(failure: Failure) -> Value {
    json!({"message": failure.message, "kind": failure.kind})
}

fn parameters(request: &Request<Bytes>, name: &str) -> Vec<String> {
    let pairs = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    pairs
        .filter(|(key, _)| key == name)
        .map(|(_, value)| value.into())
        .collect()
}

fn header(request: &Request<Bytes>, name: HeaderName) -> &str {
    let value = request.headers().get(name);
    value
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

fn envelope(kind: &str, code: u16, result: Value) -> Value {
    let status = StatusCode::from_u16(code)
        .unwrap_or_default()
        .canonical_reason();
    json!({"type": kind, "status-code": code, "status": status, "result": result})
}

fn success(result: Value) -> Reply {
    json_reply(200, &envelope("sync", 200, result))
}

fn refusal(code: u16, result: Value) -> Reply {
    json_reply(code, &envelope("error", code, result))
}

fn not_found() -> Reply {
    refusal(
        404,
        json!({"message": "the simulation does not have this endpoint"}),
    )
}

fn json_reply(code: u16, body: &Value) -> Reply {
    reply(code, "application/json", body.to_string().into())
}

fn reply(code: u16, content_type: &str, body: Vec<u8>) -> Reply {
    let built = Response::builder()
        .status(code)
        .header(CONTENT_TYPE, content_type);
    built.body(Full::new(body.into())).unwrap_or_default()
}
