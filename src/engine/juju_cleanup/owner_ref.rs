//! Making an object go with its application, although no hook may run to delete it.
//!
//! Juju 4 may not wait for `remove`, and its own clean-up misses most kinds and every other namespace.
//! Under any Juju it misses webhook configurations, which refuse requests once their backend has gone.
//! We give those its labels ourselves, as a forced end can leave even Juju's own role behind.
//!
//! An owner reference to one of Juju's own objects, a tie, leaves the rest to the garbage collector. That asks
//! no guard, so nothing is tied that may hold or own data, is shared, or is to be kept.

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::labels::{Subject, SweepLabels, labels_for, takes};
use crate::{
    cluster::{
        Api, Live, Metadata, ORPHAN, OwnerReference,
        kinds::{self, CLUSTER_ROLE, JOB, SERVICE, SERVICE_ACCOUNT},
    },
    engine::model::{
        Application, Result, Tier, fields,
        marks::{JUJU_CREATED_BY, JUJU_OPT_OUT, LABELS_MANAGER},
    },
};

/// Whether an object is to have an owner reference to Juju's account or role.
#[derive(Clone, Copy, PartialEq)]
pub enum JujuOwnerRef {
    Tied,
    /// It also gets the finalizer `orphan`, so that it takes nothing along. Anyone may make it a claim's owner,
    /// with no hook to notice.
    TiedAlone,
    /// It also gets the labels that Juju's webhook is never asked to give it.
    TiedAndLabelled,
    Loose,
    AsItIs,
}

/// Juju's own objects that others are tied to. Each is read when it is first needed.
pub struct JujuOwners<'a> {
    app: &'a Application,
    account: OnceCell<Option<Value>>,
    role: OnceCell<Option<Value>>,
}

impl JujuOwnerRef {
    /// Ties an object that Juju's clean-up would miss, unless it is shielded or shared, or may hold data.
    pub fn of(
        app: &Application,
        Subject { id, declared, .. }: Subject,
        labels: SweepLabels,
        live: &Metadata,
    ) -> Self {
        let is_shared = app.owner.other_marks(live).next().is_some();
        if labels == SweepLabels::Shielded || is_shared {
            return Self::Loose;
        }
        let may_be_left = app.host.may_skip_removal() || id.tier() == Tier::Webhooks;
        if labels != SweepLabels::Sweepable || !may_be_left {
            return Self::AsItIs;
        }
        // An operator may give any custom resource a volume, at any time.
        let may_own_data = declared.holds_data || id.is_custom();
        // With a second owner, it would outlive its first.
        let has_owner = ties_on(live).len() < live.owner_references.len();
        if may_own_data || has_owner || live.labels.contains_key(JUJU_OPT_OUT) {
            return Self::Loose;
        }
        if id.is_webhook_configuration() {
            return Self::TiedAndLabelled;
        }
        if takes(app, id, live) {
            return Self::AsItIs;
        }
        // What these spawn would run on, or lead nowhere.
        let needs_its_dependents =
            id.tier() == Tier::Webhooks || id.is(SERVICE) || (id.makes_pods() && id.group != JOB.0);
        if needs_its_dependents {
            Self::Tied
        } else {
            Self::TiedAlone
        }
    }

    /// Whether the object's owner references and labels already match.
    pub fn is_met_by(self, live: &Metadata) -> bool {
        match self {
            Self::Tied => !ties_on(live).is_empty(),
            Self::TiedAlone => Self::Tied.is_met_by(live) && orphans(live),
            Self::TiedAndLabelled => {
                Self::Tied.is_met_by(live) && live.labels.contains_key(JUJU_CREATED_BY)
            }
            Self::Loose => ties_on(live).is_empty(),
            Self::AsItIs => true,
        }
    }

    /// Changes the object's owner references to match, and returns it as it then is.
    pub async fn enforce(self, owners: &JujuOwners<'_>, api: &Api, live: Live) -> Result<Live> {
        let mut changes = json!({});
        match self {
            Self::AsItIs => return Ok(live),
            Self::Loose => return untie(api, live).await,
            Self::TiedAndLabelled if !live.metadata.labels.contains_key(JUJU_CREATED_BY) => {
                changes["labels"] = labels_for(owners.app, &live.metadata).await?;
            }
            Self::TiedAlone if !orphans(&live.metadata) => {
                changes["finalizers"] =
                    json!([&live.metadata.finalizers[..], &[ORPHAN.into()]].concat());
            }
            Self::Tied | Self::TiedAlone | Self::TiedAndLabelled => {}
        }
        if let Some(owner_ref) = owners.for_object(&live.metadata).await?
            && !is_tied_to(&live.metadata, owner_ref)
        {
            changes["ownerReferences"] = json!([owner_ref]);
        }
        if changes == json!({}) {
            return Ok(live);
        }
        change_metadata(api, &live, changes).await
    }
}

/// Takes off the tie of any application, and returns the object as it then is.
pub async fn untie(api: &Api, live: Live) -> Result<Live> {
    let ties = ties_on(&live.metadata);
    if ties.is_empty() {
        return Ok(live);
    }
    let mut others = live.metadata.owner_references.clone();
    others.retain(|reference| ties.iter().all(|tie| tie.uid != reference.uid));
    let mut finalizers = live.metadata.finalizers.clone();
    finalizers.retain(|finalizer| finalizer != ORPHAN);
    let changes = json!({"ownerReferences": others, "finalizers": finalizers});
    change_metadata(api, &live, changes).await
}

fn orphans(live: &Metadata) -> bool {
    live.finalizers.iter().any(|finalizer| finalizer == ORPHAN)
}

fn is_tied_to(live: &Metadata, owner_ref: &Value) -> bool {
    live.is_owned_by(owner_ref["uid"].as_str().unwrap_or_default())
}

fn ties_on(live: &Metadata) -> Vec<&OwnerReference> {
    let mut ties = Vec::new();
    for reference in &live.owner_references {
        if [SERVICE_ACCOUNT.1, CLUSTER_ROLE.1].contains(&reference.kind.as_str())
            && fields::holds_reference(live, LABELS_MANAGER, &reference.uid)
        {
            ties.push(reference);
        }
    }
    ties
}

async fn change_metadata(api: &Api, live: &Live, mut changes: Value) -> Result<Live> {
    changes["resourceVersion"] = json!(live.metadata.resource_version);
    let patch = json!({"metadata": changes});
    Ok(api
        .merge(&live.metadata.name, &patch, LABELS_MANAGER)
        .await?)
}

impl<'a> JujuOwners<'a> {
    pub fn new(app: &'a Application) -> Self {
        Self {
            app,
            account: OnceCell::new(),
            role: OnceCell::new(),
        }
    }

    /// A reference to Juju's account or role, as an owner must be in the object's namespace or in none.
    async fn for_object(&self, object: &Metadata) -> Result<Option<&Value>> {
        let owner = &self.app.owner;
        let owner_ref = if object.namespace.as_ref() == Some(&owner.namespace) {
            let read = || self.read(SERVICE_ACCOUNT, vec![owner.app.clone()]);
            self.account.get_or_try_init(read).await?
        } else {
            let read = || self.read(CLUSTER_ROLE, owner.jujus_cluster_roles());
            self.role.get_or_try_init(read).await?
        };
        Ok(owner_ref.as_ref())
    }

    /// A reference to the first of `names` that exists.
    async fn read(&self, kind: (&str, &str), names: Vec<String>) -> Result<Option<Value>> {
        let api = self
            .app
            .cluster
            .api_of(kind, Some(&self.app.owner.namespace));
        for name in names {
            if let Some(live) = api.get(&name).await? {
                return Ok(Some(json!({
                    "apiVersion": kinds::resource(kind).api_version(),
                    "kind": kind.1,
                    "name": name,
                    "uid": live.metadata.uid,
                })));
            }
        }
        Ok(None)
    }
}
