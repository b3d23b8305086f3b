//! Keeps a scenario on a user's cluster away from all that was there before.
//!
//! Every write passes here, whether a step or a hook makes it. It may create an object, or change one
//! that the scenario has created or that lies in a namespace that it has created.

use std::time::Instant;

use anyhow::{Result, bail};
use serde_json::Value;

use super::{
    ApiRequest,
    exchange::{ask, unless_absent},
    proxy::RequestTarget,
    shared::Shared,
};

#[derive(Clone)]
pub(super) struct Fence {
    /// The same cluster, without the fence.
    client: kube::Client,
    state: Shared<State>,
}

#[derive(Default)]
struct State {
    /// What the scenario has created, oldest first. What lies in a namespace listed here is left out.
    made: Vec<Made>,
    first_refusal: Option<String>,
    is_closed: bool,
}

#[derive(Clone)]
pub(super) struct Made {
    pub target: RequestTarget,
    pub path: String,
    /// `None` unless the server has said that it made the object.
    pub uid: Option<String>,
    /// When the creation was sent, until the server answers.
    pub in_flight_since: Option<Instant>,
}

impl Fence {
    pub fn new(client: kube::Client) -> Self {
        Self {
            client,
            state: Shared::default(),
        }
    }

    /// Fails if the request may not be sent. A creation is noted first, so that none is ever missed.
    pub async fn admit(&self, request: &ApiRequest) -> Result<()> {
        if !request.is_write() {
            return Ok(());
        }
        let Some(target) = request.target() else {
            return self.refuse(format!("{} is no object", request.path));
        };
        if self.is_own_namespace(target.namespace.as_deref()) {
            return Ok(());
        }
        if target.is_unnamed() && request.method != "POST" {
            return self.refuse(format!("{target} may include what was there before"));
        }
        let path = request.path_of(&target);
        let read = http::Request::get(&path).body(Vec::new())?;
        if let Some(object) = unless_absent(ask(&self.client, read).await?)? {
            if self.has_made(&target, &object) {
                return Ok(());
            }
            return self.refuse(format!("{target} was on the cluster before"));
        }
        self.state.with(|state| {
            if state.is_closed {
                bail!("the scenario is over");
            }
            if request.method != "DELETE" {
                state.made.retain(|made| made.target != target);
                state.made.push(Made {
                    target,
                    path,
                    uid: None,
                    in_flight_since: Some(Instant::now()),
                });
            }
            Ok(())
        })
    }

    /// Notes the server's answer to an admitted request.
    pub fn note_answer(&self, request: &ApiRequest, code: u16, answer: &Value) {
        let Some(target) = request.target().filter(|_| request.is_write()) else {
            return;
        };
        self.state.with(|state| {
            let is_open = |made: &Made| made.target == target && made.uid.is_none();
            let Some(at) = state.made.iter().position(is_open) else {
                return;
            };
            // After an error of the server's, the object may exist all the same.
            if (400..500).contains(&code) {
                state.made.remove(at);
                return;
            }
            let metadata = &answer["metadata"];
            let made = &mut state.made[at];
            made.in_flight_since = None;
            made.uid = metadata["uid"].as_str().map(str::to_owned);
            if let Some(name) = metadata["name"].as_str().filter(|_| target.is_unnamed()) {
                made.target.name = name.to_owned();
                made.path = request.path_of(&made.target);
            }
        });
    }

    /// Lists an object as the scenario's although its creation bypassed the fence, as under a real Juju.
    pub fn note_as_made(&self, target: RequestTarget, path: &str, uid: Option<String>) {
        self.state.with(|state| {
            state.made.retain(|made| made.target != target);
            state.made.push(Made {
                target,
                path: path.into(),
                uid,
                in_flight_since: None,
            });
        });
    }

    /// Fails if a write has been refused. A hook makes a status of that, but it must stop the scenario.
    pub fn check(&self) -> Result<()> {
        match self.state.with(|state| state.first_refusal.clone()) {
            Some(refusal) => bail!(refusal),
            None => Ok(()),
        }
    }

    /// Admits no more creations.
    pub fn close(&self) {
        self.state.with(|state| state.is_closed = true);
    }

    /// What the scenario has created, or may have, and is not known to be gone; oldest first.
    pub fn made(&self) -> Vec<Made> {
        self.state.with(|state| state.made.clone())
    }

    /// Drops an object from the list of what was made, once it is gone.
    pub fn forget(&self, target: &RequestTarget) {
        self.state
            .with(|state| state.made.retain(|made| made.target != *target));
    }

    /// A client for the same cluster, whose writes are not checked.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    fn is_own_namespace(&self, namespace: Option<&str>) -> bool {
        let is_it =
            |made: &Made| made.target.is_namespace() && Some(&*made.target.name) == namespace;
        self.state.with(|state| state.made.iter().any(is_it))
    }

    fn has_made(&self, target: &RequestTarget, object: &Value) -> bool {
        let is_it = |made: &Made| made.target == *target && made.is(object);
        self.state.with(|state| state.made.iter().any(is_it))
    }

    fn refuse(&self, why: String) -> Result<()> {
        let refusal = format!("{why}, and `try` changes only what it has made itself");
        self.state.with(|state| {
            state.first_refusal.get_or_insert(refusal.clone());
        });
        bail!(refusal)
    }
}

impl Made {
    /// Whether `object` is this one, rather than a namesake that someone has made since.
    pub fn is(&self, object: &Value) -> bool {
        self.uid
            .as_ref()
            .is_none_or(|uid| object["metadata"]["uid"] == **uid)
    }
}
