//! A unit's containers and ports, as seen from its charm container.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::json;

use super::{RealModel, client::quoted, settle::on_each};
use crate::{sandbox::pebble::ContainerView, text, yaml};

/// Prints a Pebble's state as JSON. Every base image has Python; Pebble's own command prints only tables.
const READ_PEBBLE: &str = include_str!("read_pebble.py");
/// Pebble ends when this service does, and the image need have no program of its own for it.
const LAST_LAYER: &str =
    "services: {last: {override: replace, command: /charm/bin/pebble help, on-success: shutdown}}";

impl RealModel {
    /// The ports that `opened-ports` lists on the unit, such as `80/tcp`.
    pub(in crate::sandbox) async fn opened_ports(
        &self,
        app: &str,
        unit: u32,
    ) -> Result<BTreeSet<String>> {
        self.ask(&format!("{app}/{unit}"), "opened-ports --format=json")
            .await
    }

    /// Reads a container's plan, services, checks and the files at `paths`; `None` if its Pebble is down.
    /// `first` is where the last operation began in the history.
    pub(in crate::sandbox) async fn container(
        &self,
        (app, unit): (&str, u32),
        name: Option<&str>,
        paths: &[&str],
        first: usize,
    ) -> Result<Option<ContainerView>> {
        let socket = socket_of(&self.container_named(app, name)?);
        let script = format!(
            "python3 -c {} {socket} {}",
            quoted(READ_PEBBLE),
            quoted(&json!(paths).to_string())
        );
        let view: Option<ContainerView> = self.ask(&format!("{app}/{unit}"), &script).await?;
        let Some(mut view) = view else {
            return Ok(None);
        };
        view.plan = yaml::from_str(&text::of_value(&view.plan))?;
        if let Some(began) = self
            .state
            .with(|state| state.beginnings.get(first).copied())
        {
            for service in &view.services {
                let since = text::of_value(&service["current-since"]).parse::<Timestamp>();
                if service["current"] != "inactive" && since.is_ok_and(|since| since >= began) {
                    view.started.push(text::of_value(&service["name"]));
                }
            }
        }
        Ok(Some(view))
    }

    /// Makes a container's Pebble exit, so that the kubelet restarts it, and waits for `pebble-ready`.
    pub(in crate::sandbox) async fn restart_container(
        &self,
        app: &str,
        unit: u32,
        name: Option<&str>,
    ) -> Result<()> {
        let name = self.container_named(app, name)?;
        let unit = format!("{app}/{unit}");
        let pebble = format!("PEBBLE_SOCKET={} /charm/bin/pebble", socket_of(&name));
        // It may well end before it has answered.
        let script = format!(
            "echo '{LAST_LAYER}' | {pebble} add last /dev/stdin && ({pebble} start last || true)"
        );
        self.settled(async || {
            self.client.exec(&unit, &script).await?;
            Ok(on_each(
                std::slice::from_ref(&unit),
                &[format!("{name}-pebble-ready")],
            ))
        })
        .await
    }

    fn container_named(&self, app: &str, name: Option<&str>) -> Result<String> {
        let mut names: Vec<_> = self
            .charm_of(app)?
            .section("containers")
            .keys()
            .cloned()
            .collect();
        names.retain(|each| name.is_none_or(|name| name == each));
        match &names[..] {
            [only] => Ok(only.clone()),
            [] => bail!("{app} has no such container"),
            _ => bail!("{app} has several containers; name one"),
        }
    }
}

fn socket_of(container: &str) -> String {
    quoted(&format!("/charm/containers/{container}/pebble.socket"))
}
