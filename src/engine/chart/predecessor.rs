//! The release of the same name that Helm itself installed.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::{Value, json};

use super::record::{Record, decode};
use crate::{
    cluster::{Api, Live, Query, View, kinds::SECRET},
    engine::model::{Application, Problem, Result, marks},
};

/// What Helm stores, as far as we read it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HelmRelease {
    /// The values that its user gave.
    pub config: Option<Value>,
    pub manifest: String,
}

/// The revision that is in force, unless Helm has no release of this name or has uninstalled it.
pub async fn find(app: &Application, name: &str) -> Result<Option<HelmRelease>> {
    let mut revisions = revisions(app, name).await?;
    revisions.sort_by_key(|secret| {
        secret
            .metadata
            .label("version")
            .and_then(|number| number.parse::<u64>().ok())
    });
    let has_status = |secret: &Live, status| secret.metadata.label("status") == Some(status);
    let Some(newest) = revisions
        .last()
        .filter(|newest| !has_status(newest, "uninstalled"))
    else {
        return Ok(None);
    };
    let deployed = revisions
        .iter()
        .rfind(|secret| has_status(secret, "deployed"));
    let name = &deployed.unwrap_or(newest).metadata.name;
    let secret = secrets(app).view(View::Whole).get(name).await?;
    let read = || {
        let once = BASE64_STANDARD
            .decode(secret?["data"]["release"].as_str()?)
            .ok()?;
        decode(&BASE64_STANDARD.decode(once).ok()?)
    };
    read()
        .map(Some)
        .ok_or_else(|| Problem::blocked(format!("cannot read Helm's release in Secret/{name}")))
}

/// Has Helm forget the release that was taken over, so that `helm uninstall` deletes nothing. Its history
/// stays, under another label.
pub async fn supersede(app: &Application, record: &mut Record) -> Result<()> {
    if record.is_known_to_helm {
        let patch = json!({"metadata": {"labels": {"owner": marks::PLAIN_MANAGER}}});
        for secret in revisions(app, &record.naming.release).await? {
            secrets(app)
                .merge(&secret.metadata.name, &patch, marks::LABELS_MANAGER)
                .await?;
        }
        record.is_known_to_helm = false;
    }
    Ok(())
}

async fn revisions(app: &Application, name: &str) -> Result<Vec<Live>> {
    Ok(secrets(app)
        .list(&Query::labels(format!("owner=helm,name={name}")))
        .await?)
}

fn secrets(app: &Application) -> Api {
    app.cluster.api_of(SECRET, Some(&app.owner.namespace))
}
