"""Where things are: folders on the machine, and paths and addresses inside the node."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubecharm"
# Where `kubecharm try` installs its servers, and the kubelet with them.
KUBERNETES = Path(os.environ.get("KUBEBUILDER_ASSETS", CACHE / "kubernetes-1.34" / "bin"))
TOOLS = Path(os.environ.get("NODE_TOOLS", CACHE / "node-tools"))
DEBIAN = TOOLS / "debian"
CONDA = TOOLS / "conda"
BUSYBOX = DEBIAN / "bin" / "busybox"

NAME = "node"
ADDRESS = "10.200.0.1"
API_SERVER = f"https://{ADDRESS}:6443"
SERVICES = "10.96.0.0/16"
PODS = "10.244.0.0/24"

SETTINGS = Path("/run/node")
KUBECONFIG = SETTINGS / "kubeconfig"
# For commands that are added to a running node.
COMMANDS = SETTINGS / "bin"

OWN_PATH = f"{COMMANDS}:{KUBERNETES}:{DEBIAN}/usr/bin:{DEBIAN}/usr/sbin:{CONDA}/bin"
ENVIRONMENT = {
    "PATH": f"{OWN_PATH}:/usr/bin:/usr/sbin:/bin:/sbin",
    "LD_LIBRARY_PATH": f"{DEBIAN}/usr/lib/{os.uname().machine}-linux-gnu",
    "KUBECONFIG": str(KUBECONFIG),
    "CONTAINERD_NAMESPACE": "k8s.io",
    "HOME": "/tmp",
    "USER": "root",
}
