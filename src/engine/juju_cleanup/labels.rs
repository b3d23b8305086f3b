//! Keeping objects out of Juju's own clean-up.
//!
//! From 3.6.11 Juju labels whatever a charm writes, and deletes it with the application: CRDs too,
//! and with them every instance. Whatever we might keep therefore opts out and sheds those labels.
//! The rest stays labelled, so that Juju clears it away even after `remove-application --force`.

use serde_json::{Map, Value, json};

use crate::{
    cluster::{
        Api, Live, Metadata,
        kinds::{
            CONFIG_MAP, CRD, DAEMON_SET, DEPLOYMENT, NAMESPACE, RBAC, SECRET, SERVICE,
            SERVICE_ACCOUNT, STATEFUL_SET,
        },
    },
    engine::model::{
        Application, Declared, ObjectId, RemovalPolicy, Result, Target, body, fields,
        marks::{
            JUJU_CREATED_BY, JUJU_IDS, JUJU_LABELS, JUJU_MODEL, JUJU_OPT_OUT, KEEP, LABELS_MANAGER,
            MANAGED_BY,
        },
        ownership,
    },
    helm,
};

/// What we know of an object besides its live state.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub id: &'a ObjectId,
    pub declared: &'a Declared,
    /// Whether we or a predecessor created it.
    pub created: bool,
}

impl<'a> Subject<'a> {
    pub fn of(target: &'a Target) -> Self {
        Self {
            id: &target.id,
            declared: &target.declared,
            created: target.past.created,
        }
    }
}

/// Whether Juju's clean-up may take an object.
#[derive(Clone, Copy, PartialEq)]
pub enum SweepLabels {
    Shielded,
    Sweepable,
    /// Not ours to say.
    AsItIs,
}

impl SweepLabels {
    /// Shields what may be kept, is shared or holds others' data, and leaves the rest to Juju's clean-up.
    pub fn of(app: &Application, subject: Subject, policy: RemovalPolicy, live: &Metadata) -> Self {
        let Subject {
            id,
            declared,
            created,
        } = subject;
        let is_shared = app.owner.other_marks(live).next().is_some();
        // The hook `remove` would see these too, but may never run.
        let is_set_by_us = |annotation| {
            fields::holds(
                live,
                &app.owner.manager,
                &["metadata", "annotations", annotation],
            )
        };
        let is_kept_by_hand =
            body::is_kept(live) && !is_set_by_us(KEEP) && !is_set_by_us(helm::RESOURCE_POLICY);
        let keeps_data = policy != RemovalPolicy::DeleteAll;
        let was_someones =
            !created && (keeps_data || id.is(CRD)) && ownership::author_of_data(id, live).is_some();
        let holds_others_keys = keeps_data
            && app.host.may_skip_removal()
            && id.has_keys()
            && ownership::holder_of_other_keys(live, &app.owner.manager).is_some();
        match Self::of_survivor(app, id) {
            Self::AsItIs => Self::AsItIs,
            _ if is_kept_by_hand || was_someones || holds_others_keys => Self::Shielded,
            _ if declared.unswept || declared.may_be_kept(policy) || is_shared => Self::Shielded,
            _ => Self::Sweepable,
        }
    }

    /// Shields an object that is to outlive the application, unless it is Juju's own and needs its labels.
    pub fn of_survivor(app: &Application, id: &ObjectId) -> Self {
        if app.host.is_juju() && !app.is_jujus(id) {
            Self::Shielded
        } else {
            Self::AsItIs
        }
    }

    /// Whether the object's labels already match.
    pub fn is_met_by(self, live: &Metadata, our_manager: &str) -> bool {
        self.next_change(live, our_manager).is_empty()
    }

    /// Changes the object's labels to match, and returns it as it then is. Juju's webhook looks at
    /// the old object too, so its labels can only be shed by a second write.
    pub async fn enforce(self, api: &Api, mut live: Live, our_manager: &str) -> Result<Live> {
        for _ in 0..2 {
            let labels = self.next_change(&live.metadata, our_manager);
            if labels.is_empty() {
                break;
            }
            let patch = json!({"metadata": {"uid": live.metadata.uid, "labels": labels}});
            live = api
                .merge(&live.metadata.name, &patch, LABELS_MANAGER)
                .await?;
        }
        Ok(live)
    }

    /// The labels to set or remove next.
    fn next_change(self, live: &Metadata, our_manager: &str) -> Map<String, Value> {
        let is_set_by =
            |manager, label| fields::holds(live, manager, &["metadata", "labels", label]);
        let has_opted_out = live.labels.contains_key(JUJU_OPT_OUT);
        let mut changes = Map::new();
        match self {
            Self::Shielded if has_opted_out => {
                for label in jujus_labels_on(live) {
                    if !is_set_by(our_manager, label) {
                        changes.insert(label.into(), Value::Null);
                    }
                }
            }
            Self::Shielded => {
                changes.insert(JUJU_OPT_OUT.into(), "true".into());
            }
            Self::Sweepable if has_opted_out => {
                // An operator who opted an object out by hand has their reasons.
                if is_set_by(LABELS_MANAGER, JUJU_OPT_OUT) || is_set_by(our_manager, JUJU_OPT_OUT) {
                    changes.insert(JUJU_OPT_OUT.into(), Value::Null);
                }
            }
            Self::Sweepable | Self::AsItIs => {}
        }
        changes
    }
}

/// Whether Juju's own clean-up would delete the object as it is.
pub fn takes(app: &Application, id: &ObjectId, live: &Metadata) -> bool {
    let is_swept_kind = matches!(
        id.group_kind(),
        STATEFUL_SET
            | DEPLOYMENT
            | DAEMON_SET
            | SERVICE
            | CONFIG_MAP
            | SECRET
            | SERVICE_ACCOUNT
            | CRD
            | (RBAC, _)
            | ("networking.k8s.io", "Ingress")
    );
    let is_in_reach = id
        .namespace
        .as_ref()
        .is_none_or(|namespace| *namespace == app.owner.namespace);
    // An older model stamps and selects one label. A newer one keeps a `managed-by` that was there.
    let is_of_older_model = !live.labels.contains_key(JUJU_MODEL);
    let is_labelled = live.label(JUJU_CREATED_BY) == Some(&app.owner.app)
        && (is_of_older_model || live.label(MANAGED_BY) == Some("juju"));
    is_swept_kind && is_in_reach && is_labelled
}

/// The labels that Juju's webhook would add to an object. Those of the model are on its namespace.
pub async fn labels_for(app: &Application, live: &Metadata) -> Result<Value> {
    let mut labels = json!({JUJU_CREATED_BY: app.owner.app});
    let namespace = app
        .cluster
        .api_of(NAMESPACE, None)
        .get(&app.owner.namespace)
        .await?;
    let of_model = namespace
        .map(|namespace| namespace.metadata.labels)
        .unwrap_or_default();
    if JUJU_IDS.iter().any(|id| of_model.contains_key(*id)) {
        for key in JUJU_IDS.into_iter().chain([JUJU_MODEL, MANAGED_BY]) {
            if let Some(value) = of_model.get(key)
                && !live.labels.contains_key(key)
            {
                labels[key] = value.as_str().into();
            }
        }
    }
    Ok(labels)
}

fn jujus_labels_on(live: &Metadata) -> Vec<&'static str> {
    let mut labels = JUJU_LABELS.to_vec();
    labels.retain(|label| live.labels.contains_key(*label));
    if live.label(MANAGED_BY) == Some("juju") {
        labels.push(MANAGED_BY);
    }
    labels
}
