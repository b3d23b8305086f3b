//! Getting Pebble to trust a new certificate authority.
//!
//! It reads the system's authorities once, when it first sends logs over TLS. Only a restart of the container
//! makes it read them again. The next hook then pushes the files before it names any log target.

use serde_json::json;

use super::{client::Result, memory::digest_of_file, visit::Visit};
use crate::{
    engine::Problem,
    render::{Container, Effect, Layer},
};

/// Parts of the paths where Go looks for authorities, or where `update-ca-certificates` does.
const FOLDERS: [&str; 3] = ["/etc/ssl/", "/etc/pki/", "/share/ca-certificates/"];
const SERVICE: &str = "kubecharm-restart";

/// Notes if an authority is about to be pushed that Pebble will not read. A file that restarts no service does not count.
pub fn take_stock(visit: &mut Visit, plan: &Layer, container: &Container) {
    let memory = &mut visit.memory;
    // A restart is no cure if the image has the log target, and is not needed just after one.
    if !sends_over_tls(plan) || memory.image.as_ref().is_some_and(sends_over_tls) {
        memory.has_old_authorities = false;
        return;
    }
    for (path, file) in &container.files {
        let known = memory.files.get(path);
        memory.has_old_authorities |= file.effect == Effect::Restart
            && FOLDERS.iter().any(|folder| path.contains(folder))
            && known.is_none_or(|known| known.digest != digest_of_file(file));
    }
}

/// Restarts the container if its logs need that, and then fails with a pending problem.
pub async fn restart_if_needed(visit: &mut Visit, container: &Container) -> Result<()> {
    if !visit.memory.has_old_authorities || !sends_over_tls(&container.layer) {
        return Ok(());
    }
    // Pebble has no request for that, but ends when such a service does. Its own executable is in every image.
    let service = json!({"override": "replace", "command": "/proc/self/exe version", "on-success": "shutdown"});
    let mut layer = Layer::default();
    layer.services.insert(SERVICE.into(), service);
    visit.pebble.add_layer(SERVICE, &layer).await?;
    let change = visit.pebble.begin("start", &[SERVICE]).await?;
    if let Ok(change) = visit.pebble.wait_for(&change).await
        && !change.err.is_empty()
        && !change.err.contains("will shutdown")
    {
        tracing::warn!(
            "cannot restart the container, so its logs may not arrive: {}",
            change.cause()
        );
        visit.memory.has_old_authorities = false;
        return Ok(());
    }
    visit.did("restarted the container".into());
    Err(Problem::pending(
        "it restarts, so that Pebble trusts a new certificate authority",
    ))
}

fn sends_over_tls(layer: &Layer) -> bool {
    let mut locations = layer
        .log_targets
        .values()
        .filter_map(|target| target["location"].as_str());
    locations.any(|location| location.starts_with("https:"))
}
