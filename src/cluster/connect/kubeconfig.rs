//! Finding and merging kubeconfig files, by kubectl's rules.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use secrecy::ExposeSecret;

pub struct Chosen {
    pub context: String,
    pub config: Config,
    /// The cluster's own. kube does not tell it from the environment's.
    pub proxy_url: Option<String>,
}

/// The existing kubeconfig files that `KUBECONFIG` lists, or else the one in the home folder.
pub fn default_files() -> Vec<PathBuf> {
    let mut files: Vec<_> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    files.retain(|file| file.exists());
    files
}

/// Reads `path` or else the default files, and picks `context` or else the current one.
pub async fn choose(path: Option<&Path>, context: Option<String>) -> Result<Chosen> {
    let mut merged = read(path).context("cannot read the kubeconfig")?;
    let name = context
        .clone()
        .or(merged.current_context.clone())
        .unwrap_or_default();
    let chosen = merged.contexts.iter().find(|named| named.name == name);
    let cluster = chosen.and_then(|named| Some(named.context.as_ref()?.cluster.clone()));
    let cluster = merged
        .clusters
        .iter_mut()
        .find(|named| Some(&named.name) == cluster.as_ref());
    let proxy_url = cluster.and_then(|named| named.cluster.as_mut()?.proxy_url.take());
    let options = KubeConfigOptions {
        context,
        ..KubeConfigOptions::default()
    };
    let config = Config::from_custom_kubeconfig(merged, &options).await;
    Ok(Chosen {
        context: name,
        config: config.context("cannot use the kubeconfig")?,
        proxy_url: proxy_url.filter(|url| !url.is_empty()),
    })
}

fn read(path: Option<&Path>) -> Result<Kubeconfig> {
    let files = match path {
        Some(path) => vec![path.to_owned()],
        None => default_files(),
    };
    let looked_for = env::var("KUBECONFIG").unwrap_or("~/.kube/config".into());
    ensure!(!files.is_empty(), "there is no file {looked_for}");
    let mut merged = Kubeconfig::default();
    for file in files {
        merged = merged
            .merge(Kubeconfig::read_from(&file).with_context(|| file.display().to_string())?)?;
    }
    unwrap_base64(&mut merged);
    Ok(merged)
}

/// Joins base64 that was saved in lines, as `base64` prints it. kubectl takes that, and kube does not.
fn unwrap_base64(kubeconfig: &mut Kubeconfig) {
    let joined = |text: &str| text.split_whitespace().collect::<String>();
    for cluster in kubeconfig
        .clusters
        .iter_mut()
        .flat_map(|named| &mut named.cluster)
    {
        cluster.certificate_authority_data =
            cluster.certificate_authority_data.as_deref().map(joined);
    }
    for user in kubeconfig
        .auth_infos
        .iter_mut()
        .flat_map(|named| &mut named.auth_info)
    {
        user.client_certificate_data = user.client_certificate_data.as_deref().map(joined);
        let key = user.client_key_data.as_ref();
        user.client_key_data = key.map(|key| joined(key.expose_secret()).into());
    }
}
