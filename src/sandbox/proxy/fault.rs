//! Which requests go wrong, and how.

use std::{
    fmt,
    time::{Duration, Instant},
};

use serde::Deserialize;

use super::{
    ApiRequest,
    effect::{Effect, NAMED_EFFECTS},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Fault {
    pub effect: Effect,
    /// An HTTP method, or `write` for any lasting change.
    pub method: Option<String>,
    /// A part of the path.
    pub path: Option<String>,
    /// How many matching requests pass first.
    #[serde(default)]
    pub skip: usize,
    /// How many it strikes. By default all, except that a kill strikes once.
    pub times: Option<usize>,
    /// How long it lasts after its first strike.
    #[serde(default, rename = "for", with = "humantime_serde")]
    pub duration: Option<Duration>,
    /// The seconds to send as `Retry-After`.
    pub retry_after: Option<u32>,
}

impl Fault {
    /// Whether it is a `refuse` without conditions, which begins as soon as it is injected.
    pub(super) fn needs_no_request(&self) -> bool {
        let unconditional = self.method.is_none() && self.path.is_none() && self.skip == 0;
        self.effect == Effect::Refuse && unconditional
    }

    fn matches(&self, request: &ApiRequest) -> bool {
        let suits_effect = match self.effect {
            Effect::LoseReply | Effect::KillBefore | Effect::KillAfter => request.is_write(),
            Effect::ExpireWatch => request.is_watch(),
            _ => true,
        };
        let suits_method = match self.method.as_deref() {
            Some("write") => request.is_write(),
            Some(method) => method.eq_ignore_ascii_case(&request.method),
            None => true,
        };
        suits_effect && suits_method && self.path.as_ref().is_none_or(|p| request.path.contains(p))
    }
}

/// Such as `429 on PATCH deployments`.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Effect::Status(code) = self.effect {
            write!(f, "{code}")?;
        } else if let Some((name, _)) = NAMED_EFFECTS
            .iter()
            .find(|(_, effect)| *effect == self.effect)
        {
            f.write_str(name)?;
        }
        let chosen: Vec<_> = self
            .method
            .iter()
            .chain(&self.path)
            .map(String::as_str)
            .collect();
        if !chosen.is_empty() {
            write!(f, " on {}", chosen.join(" "))?;
        }
        Ok(())
    }
}

/// A fault, and how far it has got.
#[derive(Clone)]
pub(in crate::sandbox) struct Armed {
    pub fault: Fault,
    pub has_struck: bool,
    matched: usize,
    first_strike: Option<Instant>,
}

impl Armed {
    pub(super) fn new(fault: Fault) -> Self {
        Self {
            fault,
            has_struck: false,
            matched: 0,
            first_strike: None,
        }
    }

    /// Counts a matching request, and returns the fault if its `skip`, `times` and `for` let it strike.
    pub(super) fn strike(&mut self, request: &ApiRequest) -> Option<Fault> {
        let fault = &self.fault;
        if fault.needs_no_request() || !fault.matches(request) {
            return None;
        }
        self.matched += 1;
        let earlier_strikes = self.matched.checked_sub(fault.skip.saturating_add(1))?;
        let once = matches!(
            fault.effect,
            Effect::KillBefore | Effect::KillAfter | Effect::Refuse
        );
        let times = fault.times.unwrap_or(if once { 1 } else { usize::MAX });
        let age = self.first_strike.get_or_insert_with(Instant::now).elapsed();
        if earlier_strikes >= times || fault.duration.is_some_and(|limit| age >= limit) {
            return None;
        }
        self.has_struck = true;
        Some(fault.clone())
    }
}
