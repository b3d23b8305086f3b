//! Waiting until the server serves a kind.

use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::{Api, Backoff, Class, Discovery, Page, Resource, View, scaled};
use crate::engine::{Engine, ObjectId, Problem, health, id::CRD, planner::Target, problem::Result};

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

fn is_served(discovery: &Discovery, crd: &Target) -> bool {
    let versions = crd
        .body
        .iter()
        .filter_map(|body| body["spec"]["versions"].as_array())
        .flatten();
    let served = || served_by(discovery, &crd.id.name);
    served().next().is_some()
        && versions
            .filter(|version| version["served"] == true)
            .all(|version| served().any(|at| version["name"] == at.version))
}

impl Engine {
    /// Waits until discovery lists each CRD's kind, and returns those for which it does not. Polling
    /// discovery is far cheaper than a watch, which would send each large CRD whole several times.
    pub(in crate::engine) async fn await_served(
        &self,
        mut crds: Vec<&Target>,
    ) -> Result<Vec<(ObjectId, Problem)>> {
        let (start, mut backoff) = (Instant::now(), Backoff::from_millis(10, 60));
        let mut discovery = self.cluster.discovery().await?;
        let mut problems = Vec::new();
        let mut last_news = start;
        loop {
            let pending = crds.len();
            crds.retain(|crd| !is_served(&discovery, crd));
            if crds.len() < pending {
                last_news = Instant::now();
            }
            if last_news.elapsed() > USUAL_DELAY
                || (last_news == start && crds.iter().all(|crd| crd.body.is_none()))
            {
                last_news = Instant::now();
                let out_of_time = start.elapsed() > scaled(TIMEOUT).max(USUAL_DELAY);
                for crd in std::mem::take(&mut crds) {
                    match self.why_unserved(&crd.id.name).await? {
                        Some(problem) if problem.needs_a_person() || out_of_time => {
                            problems.push((crd.id.clone(), problem))
                        }
                        Some(_) => crds.push(crd),
                        None => {}
                    }
                }
            }
            if crds.is_empty() {
                return Ok(problems);
            }
            backoff.sleep().await;
            discovery = self.cluster.rediscover().await?;
        }
    }

    /// Whether a kind that is not served is gone for good. Discovery also lacks one whose own server
    /// is down, or whose CRD serves no version for now.
    pub(in crate::engine) async fn is_undefined(&self, plural: &str, group: &str) -> Result<bool> {
        if self
            .cluster
            .discovery()
            .await?
            .stale_groups()
            .contains(group)
        {
            return Ok(false);
        }
        Ok(self
            .definitions()
            .get(&format!("{plural}.{group}"))
            .await?
            .is_none())
    }

    /// The first instances of a CRD's kind. A busy server takes seconds to serve a new one.
    pub(in crate::engine) async fn first_instances(&self, crd: &str, limit: usize) -> Result<Page> {
        let (give_up, mut backoff) = (
            Instant::now() + scaled(TIMEOUT),
            Backoff::from_millis(25, 1000),
        );
        let mut discovery = self.cluster.discovery().await?;
        loop {
            let served = served_by(&discovery, crd)
                .next()
                .map(|kind| self.cluster.api(kind, None));
            if let Some(api) = served {
                match api.first(limit).await {
                    Err(error) if error.class == Class::NotServed => {}
                    page => return Ok(page?),
                }
            }
            match self.why_unserved(crd).await? {
                None => return Err(Problem::pending("it serves no version")),
                Some(why) if why.needs_a_person() || Instant::now() >= give_up => {
                    return Err(Problem::pending(why));
                }
                Some(_) => backoff.sleep().await,
            }
            discovery = self.cluster.rediscover().await?;
        }
    }

    pub(in crate::engine) fn definitions(&self) -> Api {
        self.cluster
            .api(&Resource::well_known(CRD.0, CRD.1, false), None)
    }

    /// `None` for a CRD that is established and serves no version, as it wishes.
    async fn why_unserved(&self, crd: &str) -> Result<Option<Problem>> {
        let live = self.definitions().view(View::Whole).get(crd).await?;
        let Some(live) = live else {
            return Ok(Some(Problem::pending("it does not exist")));
        };
        let serves_any = live["spec"]["versions"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|version| version["served"] == true);
        Ok(health::of_definition(&live)
            .err()
            .or(serves_any.then(|| Problem::pending("it is not served yet"))))
    }
}
