//! The tools about a unit and its application.

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::{
    HookContext,
    arguments::{Arguments, Usage},
    pick,
};
use crate::sandbox::juju::{
    LogLine, Status,
    state::{Offer, State},
};

impl HookContext {
    /// Answers `config-get`, with defaults filled in. An option without a value shows only under `--all`.
    pub(super) fn config_get(&self, args: &Arguments, state: &mut State) -> Result<Value> {
        let application = state.app(&self.app)?;
        let mut config = application.charm.effective_config(&application.config);
        config.retain(|_, value| args.flag("all") || !value.is_null());
        // Go prints the float 1.0 as `1`.
        for value in config.values_mut().filter(|value| value.is_f64()) {
            if let Ok(whole) = value.to_string().trim_end_matches(".0").parse::<i64>() {
                *value = whole.into();
            }
        }
        Ok(pick(config.into(), args.words.first()))
    }

    /// Answers `juju-log` by adding the message to the run's log. An unknown level is a usage error.
    pub(super) fn juju_log(&mut self, args: &Arguments) -> Result<()> {
        args.word(0, "message")?;
        let default = if args.flag("debug") { "DEBUG" } else { "INFO" };
        let level = args.value("log-level").unwrap_or(default).to_uppercase();
        let levels = ["TRACE", "DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"];
        let level = if level == "WARN" {
            "WARNING".into()
        } else {
            level
        };
        ensure!(
            levels.contains(&level.as_str()),
            Usage(format!("invalid log level {level:?}"))
        );
        self.log.push(LogLine {
            level,
            message: args.words.join(" "),
        });
        Ok(())
    }

    /// Answers `status-set`, which takes effect at once. Only the leader may give `--application`.
    pub(super) fn status_set(&mut self, args: &Arguments, state: &mut State) -> Result<()> {
        let name = args.word(0, "status")?;
        let names = ["maintenance", "blocked", "waiting", "active"];
        ensure!(
            names.contains(&name),
            Usage(format!("invalid status {name:?}"))
        );
        ensure!(
            args.words.len() <= 2,
            Usage(format!("unrecognized args: {:?}", &args.words[2..]))
        );
        let message = args.words.get(1).copied().unwrap_or_default();
        let status = Status {
            name: name.into(),
            message: message.into(),
        };
        let for_application = args.flag("application");
        if for_application {
            ensure!(self.is_leader(state)?, "this unit is not the leader");
            state.app(&self.app)?.status = status.clone();
        } else {
            state.app(&self.app)?.unit(self.unit)?.status = status.clone();
        }
        self.statuses.push(status);
        Ok(())
    }

    /// Answers `status-get` for the unit, or on the leader with `--application` for that and every unit.
    pub(super) fn status_get(&self, args: &Arguments, state: &mut State) -> Result<Value> {
        let describe = |status: &Status| {
            if args.flag("include-data") {
                json!({"status": status.name, "message": status.message, "status-data": {}})
            } else {
                json!(status.name)
            }
        };
        if !args.flag("application") {
            return Ok(describe(&state.app(&self.app)?.unit(self.unit)?.status));
        }
        ensure!(self.is_leader(state)?, "this unit is not the leader");
        let application = state.app(&self.app)?;
        let units = application.units.iter();
        let units = units.map(|(n, unit)| (format!("{}/{n}", self.app), describe(&unit.status)));
        let units: Map<_, _> = units.collect();
        Ok(json!({"application-status": describe(&application.status), "units": units}))
    }

    /// Answers `application-version-set`, which takes effect at once and on any unit.
    pub(super) fn application_version_set(
        &self,
        args: &Arguments,
        state: &mut State,
    ) -> Result<()> {
        state.app(&self.app)?.workload_version = args.word(0, "version")?.into();
        Ok(())
    }

    /// Answers `goal-state` with the application's units and the other sides of its relations, peers aside.
    pub(super) fn goal_state(&self, state: &mut State) -> Result<Value> {
        let since = jiff::Timestamp::now().to_string();
        let since = format!("{}Z", since[..19].replace('T', " "));
        let entry = |status: &str| json!({"status": status, "since": since});
        let mut goal = json!({"units": {}, "relations": {}});
        for (number, unit) in &state.app(&self.app)?.units {
            if unit.is_dead {
                continue;
            }
            let status = if unit.dying {
                "dying".into()
            } else {
                unit.shown_status().name
            };
            goal["units"][format!("{}/{number}", self.app)] = entry(&status);
        }
        let listed: Vec<_> = state
            .live_relations(&self.app)
            .map(|(_, relation)| relation)
            .filter(|relation| !relation.is_peer() && relation.offer != Some(Offer::Ours))
            .collect();
        for relation in &listed {
            // The other side's endpoint is mistaken for one of ours with the same name.
            let mistaken = listed
                .iter()
                .map(|each| &each.endpoint)
                .find(|ours| Some(*ours) == relation.remote_endpoint.as_ref());
            for endpoint in mistaken.into_iter().chain([&relation.endpoint]) {
                let members = &mut goal["relations"][endpoint];
                let app = &relation.remote_app;
                match relation.offer {
                    Some(_) if state.version.is_4() => members[app] = entry("joined"),
                    Some(_) => members[format!("other:admin/other.{app}")] = entry("joined"),
                    None => {
                        members[app] = entry("joined");
                        for unit in &relation.remote_units {
                            members[unit] = entry("active");
                        }
                    }
                }
            }
        }
        Ok(goal)
    }

    /// Answers `state-set` within Juju's size limits. It takes effect only if the hook succeeds.
    pub(super) fn state_set(&mut self, args: &Arguments) -> Result<()> {
        let mut stored = self.stored.clone();
        stored.extend(args.pairs()?);
        let mut size = 0;
        for (key, value) in &stored {
            ensure!(key.len() <= 256, "max allowed key length (256) exceeded");
            ensure!(
                value.len() <= 64 << 10,
                "max allowed value length (65536) exceeded"
            );
            size += key.len() + value.len();
        }
        ensure!(size <= 2 << 20, "max allowed size (2097152) exceeded");
        self.stored = stored;
        Ok(())
    }

    /// Answers `state-delete`, which takes effect only if the hook succeeds. A missing key is no error.
    pub(super) fn state_delete(&mut self, args: &Arguments) -> Result<()> {
        self.stored.remove(args.word(0, "key")?);
        Ok(())
    }

    /// Answers `network-get` with a loopback address made from the unit's number. Fails for unknown bindings.
    pub(super) fn network_get(&self, args: &Arguments, state: &mut State) -> Result<Value> {
        let binding = args.word(0, "binding")?;
        let known =
            binding == "juju-info" || state.app(&self.app)?.charm.endpoint(binding).is_some();
        ensure!(known, "no network config found for binding {binding:?}");
        // It asks about the hook's own relation, whatever the binding.
        if let Some(id) = self.event.relation {
            ensure!(!state.relations[id].has_vanished, "relation {id} not found");
        }
        let address = super::address(self.unit);
        if args.flag("bind-address") || args.flag("ingress-address") {
            return Ok(address.into());
        }
        Ok(json!({
            "bind-addresses": [{
                "interface-name": "",
                "mac-address": "",
                "addresses": [{"hostname": "", "value": address, "cidr": ""}],
            }],
            "egress-subnets": [format!("{address}/32")],
            "ingress-addresses": [address],
        }))
    }
}
