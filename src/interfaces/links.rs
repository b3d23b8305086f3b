//! The requirer's side of `kubeflow_dashboard_links`.

use anyhow::Result;

use super::{Bag, Format, Topology, python_json};
use crate::{charm::Endpoint, render::Renderer};

pub struct Links;

impl Format for Links {
    fn name(&self) -> Option<&'static str> {
        Some("kubeflow_dashboard_links")
    }

    fn is_used_by(&self, endpoint: &Endpoint) -> bool {
        endpoint.links.is_some()
    }

    fn publish(&self, endpoint: &Endpoint, _: &Renderer, _: &Topology) -> Result<Bag> {
        Ok(Bag::from([(
            "dashboard_links".into(),
            python_json(&endpoint.links),
        )]))
    }
}
