//! Running another tool's charm, which looks for its containers and its token at the paths of a pod.

use std::{ffi::OsString, path::Path};

use super::{Model, tools::address};

const SCRIPT: &str = include_str!("pod_paths.sh");
const UNSHARE: [&str; 8] = [
    "unshare",
    "--map-root-user",
    "--mount",
    "--uts",
    "sh",
    "-c",
    SCRIPT,
    "pod",
];

impl Model {
    /// The words that go before the unit's `dispatch` to give it those paths. `dir` holds the hook's credentials.
    pub(super) fn pod_wrapper(&self, app: &str, unit: u32, dir: &Path) -> Vec<OsString> {
        if !self.settings.pod_paths || self.charm_dir(app, unit).join("charm.yaml").exists() {
            return Vec::new();
        }
        let variables = [
            format!("KUBECHARM_POD_ROOT={}", dir.join("root").display()),
            format!("KUBECHARM_POD_ACCOUNT={}", dir.display()),
            format!("KUBECHARM_POD_ADDRESS={}", address(unit)),
            format!(
                "KUBECHARM_POD_FQDN={app}-{unit}.{app}-endpoints.{}.svc.cluster.local",
                self.namespace()
            ),
        ];
        let words = ["env"]
            .into_iter()
            .chain(variables.iter().map(String::as_str));
        words.chain(UNSHARE).map(OsString::from).collect()
    }
}
