//! Credentials that a kubeconfig only points to: an `exec` plugin's, or a token file's. They are fetched
//! once, and again only when the token has expired.

use std::{
    fs,
    io::{ErrorKind, IsTerminal, stdin},
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderValue, header};
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::yaml;

/// Whoever writes a token file may replace it at any time.
const FILE_LIFETIME: Duration = Duration::from_secs(60);

pub struct Renewal {
    source: Source,
    credential: Mutex<Credential>,
}

enum Source {
    Plugin(Box<ExecConfig>),
    File(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    expiration_timestamp: Option<Timestamp>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

impl Renewal {
    /// Takes the source out of `user`, if it has one, and puts a certificate that it gives in its place.
    pub fn start(user: &mut AuthInfo) -> Result<Option<Self>> {
        user.token.take_if(|token| token.expose_secret().is_empty());
        let has_credentials = user.token.is_some()
            || user.client_certificate.is_some()
            || user.client_certificate_data.is_some();
        let source = match (user.token_file.take(), user.exec.take()) {
            (Some(file), _) => Source::File(file),
            (None, Some(plugin)) if !has_credentials => Source::Plugin(Box::new(plugin)),
            _ => return Ok(None),
        };
        let credential = source.fetch()?;
        if let (Some(certificate), Some(key)) = (
            &credential.client_certificate_data,
            &credential.client_key_data,
        ) {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        Ok(Some(Self {
            source,
            credential: Mutex::new(credential),
        }))
    }

    /// Sets the bearer token, if there is one. Renewing an expired one blocks on its file or plugin.
    pub fn authorize(&self, headers: &mut HeaderMap) {
        let mut credential = self
            .credential
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let has_expired = credential
            .expiration_timestamp
            .is_some_and(|end| end <= Timestamp::now());
        if has_expired && credential.token.is_some() {
            // If it fails, the server refuses the old token, and that is reported.
            match self.source.fetch() {
                Ok(fresh) => *credential = fresh,
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
        if let Some(token) = &credential.token
            && let Ok(mut value) = HeaderValue::from_str(&format!("Bearer {}", token.trim()))
        {
            value.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, value);
        }
    }
}

impl Source {
    fn fetch(&self) -> Result<Credential> {
        match self {
            Self::Plugin(config) => run(config),
            Self::File(path) => Ok(Credential {
                token: Some(
                    fs::read_to_string(path)
                        .with_context(|| format!("cannot read the token file {path}"))?,
                ),
                expiration_timestamp: Some(Timestamp::now() + FILE_LIFETIME),
                ..Credential::default()
            }),
        }
    }
}

fn run(config: &ExecConfig) -> Result<Credential> {
    let program = config
        .command
        .as_deref()
        .context("the kubeconfig's `exec` has no command")?;
    let plugin = format!("the kubeconfig's plugin `{program}`");
    let is_interactive =
        stdin().is_terminal() && config.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut spec = json!({"interactive": is_interactive});
    if config.provide_cluster_info {
        spec["cluster"] = json!(config.cluster);
    }
    let request = json!({"apiVersion": config.api_version, "kind": "ExecCredential", "spec": spec});

    let mut command = Command::new(program);
    command.args(config.args.iter().flatten());
    for variable in config.env.iter().flatten() {
        command.envs(variable.get("name").zip(variable.get("value")));
    }
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    // It may ask the user to log in.
    command.stderr(Stdio::inherit());
    if is_interactive {
        command.stdin(Stdio::inherit());
    }
    let output = match command.output() {
        Err(error) if error.kind() == ErrorKind::NotFound => match &config.install_hint {
            Some(hint) => bail!("{plugin} is not installed\n{}", hint.trim()),
            None => bail!("{plugin} is not installed"),
        },
        output => output.with_context(|| format!("cannot run {plugin}"))?,
    };
    ensure!(
        output.status.success(),
        "{plugin} failed with {}",
        output.status
    );
    // A parser's message could quote the token.
    let printed =
        yaml::from_str::<Value>(&String::from_utf8_lossy(&output.stdout)).unwrap_or_default();
    let credential = Credential::deserialize(&printed["status"]).unwrap_or_default();
    ensure!(
        credential.token.is_some() || credential.client_certificate_data.is_some(),
        "{plugin} printed no ExecCredential with a token or a certificate"
    );
    Ok(credential)
}
