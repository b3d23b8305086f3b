//! The order in which ClusterRoles can be deleted for good.
//!
//! Kubernetes refills an aggregated role by server-side apply whenever a role that it selects goes. If
//! both go at once, that apply can create the aggregated role again.

use k8s_openapi::api::rbac::v1::AggregationRule;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use crate::cluster::Live;
use crate::engine::id::RBAC;

pub const CLUSTER_ROLE: (&str, &str) = (RBAC, "ClusterRole");

/// Splits `items` into waves, in which each role comes after those that aggregate it.
pub fn waves<T>(mut items: Vec<T>, role: impl Fn(&T) -> Option<&Live>) -> Vec<Vec<T>> {
    let mut waves = Vec::new();
    while !items.is_empty() {
        let aggregators: Vec<_> = items.iter().filter_map(&role).flat_map(selectors).collect();
        let must_wait = |live: &Live| {
            let labels = live.metadata.labels.clone().into_iter().collect();
            aggregators
                .iter()
                .any(|(name, selector)| *name != live.metadata.name && selector.matches(&labels))
        };
        let (later, now): (Vec<_>, Vec<_>) = items
            .into_iter()
            .partition(|item| role(item).is_some_and(must_wait));
        // Roles that aggregate each other have no safe order.
        let (wave, rest) = if now.is_empty() {
            (later, now)
        } else {
            (now, later)
        };
        waves.push(wave);
        items = rest;
    }
    waves
}

fn selectors(role: &Live) -> impl Iterator<Item = (String, Selector)> {
    let rule = AggregationRule::deserialize(&role["aggregationRule"]).unwrap_or_default();
    let selectors = rule.cluster_role_selectors.into_iter().flatten();
    selectors.filter_map(|selector| Some((role.metadata.name.clone(), selector.try_into().ok()?)))
}
