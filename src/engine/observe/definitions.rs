//! Waiting until the server serves a kind.

use std::time::Duration;

use tokio::time::Instant;

use super::health::{self, Ailments};
use crate::{
    cluster::{Class, Cluster, Discovery, Page, Resource, View, kinds::CRD},
    engine::model::{Problem, Result, Target, body::items},
    time::{Backoff, scaled},
};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Reading a CRD whole slows the server down, so we do that only after this long without progress.
const USUAL_DELAY: Duration = Duration::from_secs(1);

/// The served versions of the kind that the CRD called `name` defines.
pub fn served_by<'a>(
    discovery: &'a Discovery,
    name: &'a str,
) -> impl Iterator<Item = &'a Resource> {
    let (plural, group) = name.split_once('.').unwrap_or_default();
    discovery
        .group(group)
        .filter(move |resource| resource.plural == plural)
}

/// Waits until discovery lists each CRD's kind, and returns those for which it does not. Polling
/// discovery is far cheaper than a watch, which would send each large CRD whole several times.
pub async fn await_served(cluster: &Cluster, mut crds: Vec<&Target>) -> Result<Ailments> {
    let start = Instant::now();
    let mut last_news = start;
    let mut backoff = Backoff::from_millis(10, 60);
    let mut discovery = cluster.discovery().await?;
    let mut ailments = Ailments::new();
    loop {
        let awaited = crds.len();
        crds.retain(|crd| !is_served(&discovery, crd));
        if crds.len() < awaited {
            last_news = Instant::now();
        }
        // A CRD that this run did not write is not merely on its way.
        let are_all_old = last_news == start && crds.iter().all(|crd| crd.body.is_none());
        if are_all_old || last_news.elapsed() > USUAL_DELAY {
            last_news = Instant::now();
            let is_out_of_time = start.elapsed() > scaled(TIMEOUT).max(USUAL_DELAY);
            for crd in std::mem::take(&mut crds) {
                let Some(problem) = why_unserved(cluster, &crd.id.name).await? else {
                    continue;
                };
                if problem.needs_a_person() || is_out_of_time {
                    ailments.insert(crd.id.clone(), problem);
                } else {
                    crds.push(crd);
                }
            }
        }
        if crds.is_empty() {
            return Ok(ailments);
        }
        backoff.sleep().await;
        discovery = cluster.rediscover().await?;
    }
}

/// Whether a kind that is not served is gone for good. Discovery also lacks one whose own server
/// is down, or whose CRD serves no version for now.
pub async fn is_undefined(cluster: &Cluster, plural: &str, group: &str) -> Result<bool> {
    if cluster.discovery().await?.stale_groups().contains(group) {
        return Ok(false);
    }
    let crd = cluster
        .api_of(CRD, None)
        .get(&format!("{plural}.{group}"))
        .await?;
    Ok(crd.is_none())
}

/// Whether a CRD whose kind cannot be listed is sure to be empty: it is absent, was never established, or
/// has only just come to be served and has none.
pub async fn cannot_have_instances(cluster: &Cluster, crd: &str) -> Result<bool> {
    let Some(live) = cluster.api_of(CRD, None).view(View::Whole).get(crd).await? else {
        return Ok(true);
    };
    if health::of_definition(&live).is_err() {
        return Ok(true);
    }
    let page = first_instances(cluster, crd, 1).await;
    Ok(page.is_ok_and(|page| page.is_empty()))
}

/// The first instances of a CRD's kind. A busy server takes seconds to serve a new one.
pub async fn first_instances(cluster: &Cluster, crd: &str, limit: usize) -> Result<Page> {
    let give_up = Instant::now() + scaled(TIMEOUT);
    let mut backoff = Backoff::from_millis(25, 1000);
    let mut discovery = cluster.discovery().await?;
    loop {
        let served = served_by(&discovery, crd).next();
        if let Some(kind) = served {
            match cluster.api(kind, None).first(limit).await {
                Err(error) if error.class == Class::NotServed => {}
                page => return Ok(page?),
            }
        }
        let Some(why) = why_unserved(cluster, crd).await? else {
            return Err(Problem::pending("it serves no version"));
        };
        if why.needs_a_person() || Instant::now() >= give_up {
            return Err(Problem::pending(why));
        }
        backoff.sleep().await;
        discovery = cluster.rediscover().await?;
    }
}

fn is_served(discovery: &Discovery, crd: &Target) -> bool {
    let served: Vec<_> = served_by(discovery, &crd.id.name).collect();
    if served.is_empty() {
        return false;
    }
    let Some(body) = &crd.body else {
        return true;
    };
    items(&body["spec"]["versions"])
        .iter()
        .filter(|version| version["served"] == true)
        .all(|version| served.iter().any(|kind| version["name"] == kind.version))
}

/// Why a CRD's kind is not served. `None` if it is established and serves no version, as it wishes.
async fn why_unserved(cluster: &Cluster, crd: &str) -> Result<Option<Problem>> {
    let Some(live) = cluster.api_of(CRD, None).view(View::Whole).get(crd).await? else {
        return Ok(Some(Problem::pending("it does not exist")));
    };
    if let Err(problem) = health::of_definition(&live) {
        return Ok(Some(problem));
    }
    let versions = items(&live["spec"]["versions"]);
    if versions.iter().any(|version| version["served"] == true) {
        return Ok(Some(Problem::pending("it is not served yet")));
    }
    Ok(None)
}
