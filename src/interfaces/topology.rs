//! Where a unit is, as the observability charms expect it.

use serde::Serialize;

use crate::render::Renderer;

#[derive(Serialize)]
pub struct Topology<'a> {
    pub model: &'a str,
    pub model_uuid: &'a str,
    pub application: &'a str,
    pub unit: &'a str,
}

impl<'a> Topology<'a> {
    /// The topology of the unit for which `renderer` renders.
    pub fn of(renderer: &'a Renderer) -> Self {
        let field = |key| renderer.topology[key].as_str().unwrap_or_default();
        Self {
            model: field("model"),
            model_uuid: field("model_uuid"),
            application: field("application"),
            unit: field("unit"),
        }
    }
}
