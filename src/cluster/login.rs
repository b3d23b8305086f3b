//! What another program needs to reach a cluster as we do.

use std::path::PathBuf;

#[derive(Clone)]
pub struct Login {
    pub credentials: Credentials,
    /// Whether the environment's proxy is not to be used.
    pub is_direct: bool,
}

#[derive(Clone)]
pub enum Credentials {
    /// Without a `path`, the default files.
    Kubeconfig {
        path: Option<PathBuf>,
        context: String,
    },
    /// The `folder` has `token` and `ca.crt`.
    ServiceAccount { server: String, folder: PathBuf },
}
