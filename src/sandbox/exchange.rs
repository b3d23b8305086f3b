//! Sends the sandbox's own requests to the API server, and interprets the answers.

use anyhow::{Context, Result, bail};
use http::Request;
use serde_json::Value;

use super::poll::PATIENCE;
use crate::json;

/// Turns a 404 into `None`, and any other refusal into an error with the server's message.
pub(super) fn unless_absent(answer: kube::Result<Value>) -> Result<Option<Value>> {
    match answer {
        Ok(value) => Ok(Some(value)),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        Err(kube::Error::Api(status)) => bail!("{}", status.message),
        Err(error) => Err(error).context("cannot reach the API server"),
    }
}

/// Sends a request and decodes its JSON. The outer error is a timeout; the inner result is the answer.
pub(super) async fn ask(
    client: &kube::Client,
    request: Request<Vec<u8>>,
) -> Result<kube::Result<Value>> {
    let answer = tokio::time::timeout(PATIENCE, client.request_text(request)).await;
    let text = answer.context("the API server did not answer")?;
    Ok(text.and_then(|text| json::decode(text.as_bytes()).map_err(kube::Error::SerdeError)))
}
