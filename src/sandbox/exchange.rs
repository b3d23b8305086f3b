//! One request of the sandbox's own to the API server.

use anyhow::{Context, Result, bail};
use http::Request;
use serde_json::Value;

use super::poll::PATIENCE;
use crate::json;

pub(super) fn unless_absent(answer: kube::Result<Value>) -> Result<Option<Value>> {
    match answer {
        Ok(value) => Ok(Some(value)),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        Err(kube::Error::Api(status)) => bail!("{}", status.message),
        Err(error) => Err(error).context("cannot reach the API server"),
    }
}

/// The inner result is the server's answer.
pub(super) async fn ask(
    client: &kube::Client,
    request: Request<Vec<u8>>,
) -> Result<kube::Result<Value>> {
    let answer = tokio::time::timeout(PATIENCE, client.request_text(request)).await;
    let text = answer.context("the API server did not answer")?;
    Ok(text.and_then(|text| json::decode(text.as_bytes()).map_err(kube::Error::SerdeError)))
}
