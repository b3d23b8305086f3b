//! Forwards one request, or spoils it.

use anyhow::{Result, bail};
use http::{Request, Response, StatusCode, header, request::Parts};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::client::Body;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::{ApiRequest, Effect, Fault, Proxy};
use crate::sandbox::shared::Shared;

#[derive(Clone)]
pub(super) struct Relay {
    pub proxy: Proxy,
    pub requests: Shared<Vec<ApiRequest>>,
    pub victim: Shared<Option<Pid>>,
}

impl Relay {
    /// Records a request, and forwards it unless a fault strikes. An error resets the client's connection.
    pub async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let accept = head
            .headers
            .get(header::ACCEPT)
            .and_then(|value| value.to_str().ok());
        let mut record = ApiRequest::new(&head.method, &head.uri, body.collect().await?.to_bytes());
        record.accept = accept.unwrap_or_default().into();
        let fault = self
            .proxy
            .faults
            .with(|all| all.iter_mut().find_map(|f| f.strike(&record)));
        record.fault = fault.as_ref().map(|fault| fault.effect);
        let index = self.requests.with(|requests| {
            requests.push(record.clone());
            requests.len() - 1
        });

        let Some(fault) = fault else {
            return self.forward(head, record, index).await;
        };
        match fault.effect {
            Effect::Status(code) => {
                self.finish(index, code, None);
                return refusal(code, &fault);
            }
            Effect::ExpireWatch => {
                self.finish(index, 200, None);
                let expired = failure(410, "Expired", "too old resource version");
                return reply(200, &json!({"type": "ERROR", "object": expired}));
            }
            Effect::Hang => std::future::pending().await,
            Effect::Reset => {}
            Effect::Refuse => self.proxy.refuse(&fault),
            Effect::LoseReply => drop(self.forward(head, record, index).await),
            Effect::KillBefore => self.kill(),
            Effect::KillAfter => {
                drop(self.forward(head, record, index).await);
                self.kill();
            }
        }
        bail!("injected fault")
    }

    async fn forward(
        &self,
        head: Parts,
        record: ApiRequest,
        index: usize,
    ) -> Result<Response<Body>> {
        let mut request = Request::from_parts(head, Body::from(record.body.clone()));
        for name in [header::HOST, header::TRANSFER_ENCODING, header::CONNECTION] {
            request.headers_mut().remove(name);
        }
        if !record.is_write() {
            let response = self.proxy.upstream.send(request).await?;
            self.finish(index, response.status().as_u16(), None);
            return Ok(response);
        }
        if let Some(fence) = &self.proxy.fence
            && let Err(refusal) = fence.admit(&record).await
        {
            self.finish(index, 422, None);
            return reply(422, &failure(422, "Invalid", &format!("{refusal:#}")));
        }
        // On a task of its own, so that the write is noted even if its client dies meanwhile.
        let relay = self.clone();
        let write = tokio::spawn(async move {
            let (head, body) = relay.proxy.upstream.send(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            relay.finish(index, head.status.as_u16(), resource_version(&body));
            if let Some(fence) = &relay.proxy.fence {
                fence.note_answer(
                    &record,
                    head.status.as_u16(),
                    &serde_json::from_slice(&body).unwrap_or_default(),
                );
            }
            if head.status == StatusCode::CREATED {
                relay.note_creation(&record);
            }
            Ok(Response::from_parts(head, Body::from(body)))
        });
        write.await?
    }

    fn finish(&self, index: usize, status: u16, resource_version: Option<u64>) {
        self.requests.with(|requests| {
            let record = &mut requests[index];
            record.duration = Some(record.started.elapsed());
            record.status = Some(status);
            record.resource_version = resource_version;
        });
    }

    fn note_creation(&self, record: &ApiRequest) {
        let Some(target) = record.target().filter(|target| target.namespace.is_none()) else {
            return;
        };
        let path = record.path_of(&target);
        self.proxy.created.with(|created| created.insert(path));
    }

    fn kill(&self) {
        if let Some(group) = self.victim.with(Option::take) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Finds the field without parsing what may be a megabyte of schema.
fn resource_version(body: &[u8]) -> Option<u64> {
    let (_, rest) = str::from_utf8(body)
        .ok()?
        .split_once(r#""resourceVersion":""#)?;
    rest.split_once('"')?.0.parse().ok()
}

fn refusal(code: u16, fault: &Fault) -> Result<Response<Body>> {
    let phrase = StatusCode::from_u16(code)?
        .canonical_reason()
        .unwrap_or("Error");
    let reason = match code {
        410 => "Expired".into(),
        422 => "Invalid".into(),
        500 => "InternalError".into(),
        504 => "Timeout".into(),
        _ => phrase.replace(' ', ""),
    };
    let mut status = failure(
        code,
        &reason,
        &format!("{phrase} (injected by the sandbox)"),
    );
    let Some(seconds) = fault.retry_after else {
        return reply(code, &status);
    };
    status["details"] = json!({"retryAfterSeconds": seconds});
    let mut response = reply(code, &status)?;
    response
        .headers_mut()
        .insert(header::RETRY_AFTER, seconds.into());
    Ok(response)
}

fn failure(code: u16, reason: &str, message: &str) -> Value {
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {},
        "status": "Failure", "reason": reason, "message": message, "code": code,
    })
}

fn reply(code: u16, body: &Value) -> Result<Response<Body>> {
    let response = Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json");
    Ok(response.body(Body::from(format!("{body}\n").into_bytes()))?)
}
