//! The order in which ClusterRoles can be deleted for good.
//!
//! Kubernetes refills an aggregated role by server-side apply whenever a role that it selects goes. If
//! both go at once, that apply can create the aggregated role again.

use k8s_openapi::api::rbac::v1::AggregationRule;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use crate::cluster::{Live, Metadata};

/// The roles that one role takes its rules from.
struct Aggregation {
    into: String,
    selector: Selector,
}

/// Splits `items` into waves, in which each role comes after those that aggregate it.
pub fn waves<T>(mut items: Vec<T>, role: impl Fn(&T) -> Option<&Live>) -> Vec<Vec<T>> {
    let mut waves = Vec::new();
    while !items.is_empty() {
        let aggregations: Vec<_> = items
            .iter()
            .filter_map(&role)
            .flat_map(aggregations_of)
            .collect();
        let (later, now): (Vec<_>, Vec<_>) = items
            .into_iter()
            .partition(|item| role(item).is_some_and(|role| is_aggregated(role, &aggregations)));
        if now.is_empty() {
            // Roles that aggregate each other have no safe order.
            waves.push(later);
            break;
        }
        waves.push(now);
        items = later;
    }
    waves
}

fn is_aggregated(role: &Live, aggregations: &[Aggregation]) -> bool {
    let Metadata { name, labels, .. } = &role.metadata;
    aggregations
        .iter()
        .any(|aggregation| aggregation.into != *name && aggregation.selector.matches(labels))
}

fn aggregations_of(role: &Live) -> Vec<Aggregation> {
    let rule = AggregationRule::deserialize(&role["aggregationRule"]).unwrap_or_default();
    let mut aggregations = Vec::new();
    for selector in rule.cluster_role_selectors.unwrap_or_default() {
        if let Ok(selector) = selector.try_into() {
            aggregations.push(Aggregation {
                into: role.metadata.name.clone(),
                selector,
            });
        }
    }
    aggregations
}
