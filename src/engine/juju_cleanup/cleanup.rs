//! One object's labels and owner reference, decided together.

use super::{
    labels::{Subject, SweepLabels},
    owner_ref::{JujuOwnerRef, JujuOwners, untie},
};
use crate::{
    cluster::{Api, Live, Metadata},
    engine::model::{Application, RemovalPolicy, Result},
};

/// Prepares an application's objects for Juju's clean-up, under one removal policy.
pub struct JujuCleanup<'a> {
    app: &'a Application,
    policy: RemovalPolicy,
    owners: JujuOwners<'a>,
}

impl<'a> JujuCleanup<'a> {
    pub fn new(app: &'a Application, policy: RemovalPolicy) -> Self {
        Self {
            app,
            policy,
            owners: JujuOwners::new(app),
        }
    }

    /// Whether Juju and the garbage collector would already do with the object what they should.
    pub fn is_right(&self, subject: Subject, live: &Metadata) -> bool {
        let labels = SweepLabels::of(self.app, subject, self.policy, live);
        labels.is_met_by(live, &self.app.owner.manager)
            && JujuOwnerRef::of(self.app, subject, labels, live).is_met_by(live)
    }

    /// Corrects the object's labels and owner reference, and returns it as it then is.
    pub async fn correct(&self, api: &Api, subject: Subject<'_>, live: Live) -> Result<Live> {
        let labels = SweepLabels::of(self.app, subject, self.policy, &live.metadata);
        let live = relabel(self.app, api, labels, live).await?;
        // Whether it needs a reference depends on the labels that it has now.
        let owner_ref = JujuOwnerRef::of(self.app, subject, labels, &live.metadata);
        owner_ref.enforce(&self.owners, api, live).await
    }
}

/// Gives an object `labels`. One that is to be shielded first loses its reference, which would take it too.
pub async fn relabel(
    app: &Application,
    api: &Api,
    labels: SweepLabels,
    mut live: Live,
) -> Result<Live> {
    if labels == SweepLabels::Shielded {
        live = untie(api, live).await?;
    }
    labels.enforce(api, live, &app.owner.manager).await
}
