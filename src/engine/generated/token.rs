//! Tokens of the application's service account.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    cluster::kinds::{NAMESPACE, SERVICE_ACCOUNT},
    engine::{
        inventory::create_namespace,
        model::{Application, Problem, Result},
    },
    time::Backoff,
};

/// A token as it is stored.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Granted {
    pub token: String,
    audiences: Vec<String>,
    /// A token dies with its account, although another of that name may follow.
    account_uid: String,
    /// In seconds since 1970.
    renew_at: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<i64>,
}

/// Returns `known`, or requests a new token if it is half spent or its audiences or account have changed.
pub async fn renew(
    app: &Application,
    known: Option<Granted>,
    audiences: Vec<String>,
    lifetime: Duration,
) -> Result<Granted> {
    // Outside Juju the application has no account of its own.
    let name = if app.host.is_juju() {
        &app.owner.app
    } else {
        "default"
    };
    let accounts = app
        .cluster
        .api_of(SERVICE_ACCOUNT, Some(&app.owner.namespace));
    let mut account = accounts.get(name).await?;
    if account.is_none() && !app.host.is_juju() {
        let namespaces = app.cluster.api_of(NAMESPACE, None);
        if namespaces.get(&app.owner.namespace).await?.is_none() {
            create_namespace(app).await?;
        }
        // Kubernetes gives a namespace its account a moment later.
        let give_up = Instant::now() + Duration::from_secs(10);
        let mut backoff = Backoff::from_millis(50, 500);
        while account.is_none() && Instant::now() < give_up {
            backoff.sleep().await;
            account = accounts.get(name).await?;
        }
    }
    let Some(account) = account else {
        return Err(Problem::pending(format!(
            "ServiceAccount/{name} does not exist in {}",
            app.owner.namespace
        )));
    };
    let account_uid = account.metadata.uid;
    let now = Timestamp::now().as_second();
    if let Some(known) = known
        && known.audiences == audiences
        && known.account_uid == account_uid
        && now < known.renew_at
    {
        return Ok(known);
    }
    let request =
        json!({"spec": {"audiences": audiences, "expirationSeconds": lifetime.as_secs()}});
    let status = accounts.post_to(name, "token", &request).await?["status"].take();
    // The server may grant less time than was asked for.
    let expiry = status["expirationTimestamp"].as_str().unwrap_or_default();
    let (Some(token), Ok(expiry)) = (status["token"].as_str(), expiry.parse::<Timestamp>()) else {
        return Err(Problem::pending("the Kubernetes API gave no token"));
    };
    Ok(Granted {
        token: token.to_owned(),
        audiences,
        account_uid,
        renew_at: now + (expiry.as_second() - now) / 2,
        expires: Some(expiry.as_second()),
    })
}
