//! What the server alone takes: kubecharm's own request bodies, ready beforehand, with no order and no checks.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::Request;
use kubecharm::sandbox::{ApiRequest, Model};

use crate::{
    measure::Usage,
    table::{Sample, Table, Task},
    timing::quiet,
};

const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub async fn lifecycle(
    model: &Model,
    install: &[ApiRequest],
    table: &mut Table,
    is_counted: bool,
) -> Result<()> {
    let applies: Vec<_> = install
        .iter()
        // A merge patch, such as that of an owner reference, names no kind.
        .filter(|request| request.method == "PATCH" && request.json()["kind"].is_string())
        .collect();
    let (crds, rest): (Vec<_>, Vec<_>) = applies
        .iter()
        .partition(|apply| apply.path.contains("/customresourcedefinitions/"));
    let mut record = |task, contender, start: Instant| {
        let sample = match is_counted {
            true => Sample::counted(applies.iter().copied(), None),
            false => Sample::Timed(Usage {
                wall: start.elapsed(),
                ..Usage::default()
            }),
        };
        table.add(task, contender, sample);
    };
    for awaits_crds in [false, true]
        .into_iter()
        .filter(|awaits| !awaits || !crds.is_empty())
    {
        let (first, second) = (prepare(&crds, true)?, prepare(&rest, true)?);
        quiet().await?;
        let start = Instant::now();
        if awaits_crds {
            send(model, first).await?;
            await_served(model, &crds).await?;
            send(model, second).await?;
            record(Task::Install, "Floor, CRDs served first", start);
        } else {
            send(model, first.into_iter().chain(second).collect()).await?;
            record(Task::Install, "Floor", start);
        }
        let deletes = prepare(&applies, false)?;
        quiet().await?;
        let start = Instant::now();
        send(model, deletes).await?;
        await_no_deletions(model).await?;
        if !awaits_crds {
            record(Task::Removal, "Floor", start);
        }
    }
    Ok(())
}

fn prepare(applies: &[&ApiRequest], is_apply: bool) -> Result<Vec<Request<Vec<u8>>>> {
    let requests = applies.iter().map(|apply| match is_apply {
        true => Request::patch(format!("{}?{}", apply.path, apply.query))
            .header("accept", &apply.accept)
            .header("content-type", "application/apply-patch+yaml")
            .body(without_preconditions(apply)),
        false => Request::delete(&apply.path)
            .header("accept", &apply.accept)
            .body(Vec::new()),
    });
    Ok(requests.collect::<Result<_, _>>()?)
}

/// They spoke of the cluster as it was when the request was recorded.
fn without_preconditions(apply: &ApiRequest) -> Vec<u8> {
    let mut body = apply.json();
    if let Some(metadata) = body["metadata"].as_object_mut() {
        metadata.retain(|key, _| key != "resourceVersion" && key != "uid");
    }
    body.to_string().into_bytes()
}

async fn send(model: &Model, requests: Vec<Request<Vec<u8>>>) -> Result<()> {
    let client = model.cluster().client();
    let replies = stream::iter(requests)
        .map(|request| client.request_text(request))
        .buffer_unordered(16);
    replies.try_collect::<Vec<_>>().await?;
    Ok(())
}

async fn await_served(model: &Model, crds: &[&ApiRequest]) -> Result<()> {
    let plurals: Vec<_> = crds
        .iter()
        .filter_map(|crd| crd.path.rsplit('/').next()?.split('.').next())
        .collect();
    let is_done = |listed: &str| {
        plurals
            .iter()
            .all(|plural| listed.contains(&format!("\"resource\":\"{plural}\"")))
    };
    poll(
        model,
        "/apis",
        "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
        is_done,
    )
    .await
}

/// Waits until no CRD is being deleted.
pub async fn await_no_deletions(model: &Model) -> Result<()> {
    let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?resourceVersion=0";
    poll(model, path, METADATA, |listed| {
        !listed.contains("\"deletionTimestamp\"")
    })
    .await
}

async fn poll(
    model: &Model,
    path: &str,
    accept: &str,
    is_done: impl Fn(&str) -> bool,
) -> Result<()> {
    let (start, client) = (Instant::now(), model.cluster().client());
    while !is_done(
        &client
            .request_text(
                Request::get(path)
                    .header("accept", accept)
                    .body(Vec::new())?,
            )
            .await?,
    ) {
        ensure!(
            start.elapsed() < Duration::from_secs(60),
            "{path} did not settle within a minute"
        );
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
    Ok(())
}
