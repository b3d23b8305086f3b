"""The files that the node's servers read. They are written inside the node, after it is sealed."""

import json
from pathlib import Path

from .layout import ADDRESS, API_SERVER, DEBIAN, KUBECONFIG, NAME, PODS, SETTINGS
from .process import run

# It need not be secret: only what is inside the node can reach the API server.
ADMIN_TOKEN = "admin"
PAUSE_IMAGE = "localhost/pause:1"
# The default is below /usr, which is read-only.
VOLUME_PLUGINS = "/var/lib/plugins"

TOKENS = SETTINGS / "tokens"
ACCOUNT_KEY = SETTINGS / "sa.key"
# The API server makes it, and signs it itself.
CERTIFICATE = SETTINGS / "apiserver.crt"
COREFILE = SETTINGS / "Corefile"
KUBELET = SETTINGS / "kubelet.json"
PROXY = SETTINGS / "proxy.json"


def write_all(has_cgroups: bool) -> None:
    write_system()
    write_credentials()
    write_runtime(has_cgroups)
    write_kubelet(has_cgroups)
    write_network()


def write(path: str | Path, content: str | dict[str, object]) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))


def write_system() -> None:
    write("/etc/passwd", "root:x:0:0::/tmp:/bin/sh\n")
    write("/etc/group", "root:x:0:\n")
    write("/etc/hosts", f"127.0.0.1 localhost\n{ADDRESS} {NAME}\n")
    write("/etc/resolv.conf", f"nameserver {ADDRESS}\n")
    write("/etc/machine-id", "0" * 32)


def write_credentials() -> None:
    write(TOKENS, f"{ADMIN_TOKEN},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", ACCOUNT_KEY, 2048)
    cluster = {"server": API_SERVER, "certificate-authority": str(CERTIFICATE)}
    kubeconfig: dict[str, object] = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": NAME,
        "clusters": [{"name": NAME, "cluster": cluster}],
        "users": [{"name": NAME, "user": {"token": ADMIN_TOKEN}}],
        "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
    }
    write(KUBECONFIG, kubeconfig)


def write_runtime(has_cgroups: bool) -> None:
    lines = [
        "version = 2",
        '[plugins."io.containerd.grpc.v1.cri"]',
        f'sandbox_image = "{PAUSE_IMAGE}"',
        # A user namespace allows none of these three.
        "restrict_oom_score_adj = true",
        "disable_apparmor = true",
        "disable_hugetlb_controller = true",
        f"disable_cgroup = {json.dumps(not has_cgroups)}",
        f'cni = {{bin_dir = "{DEBIAN}/usr/lib/cni", conf_dir = "/etc/cni/net.d"}}',
    ]
    write("/etc/containerd/config.toml", "\n".join(lines))


def write_kubelet(has_cgroups: bool) -> None:
    kubelet: dict[str, object] = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "featureGates": {"KubeletInUserNamespace": True},
        "oomScoreAdj": 0,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": has_cgroups,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "localStorageCapacityIsolation": False,
        # The machine's own load must evict no pod, and an image cannot be pulled again.
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "volumePluginDir": VOLUME_PLUGINS,
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
    }
    write(KUBELET, kubelet)


def write_network() -> None:
    # Unlike a bridge, `ptp` needs no iptables, br_netfilter or hairpin mode.
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": PODS}]],
        "routes": [{"dst": "0.0.0.0/0"}],
    }
    plugins = [{"type": "ptp", "ipam": addresses}]
    write(
        "/etc/cni/net.d/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": plugins}
    )

    proxy: dict[str, object] = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": "nftables",
        "clientConnection": {"kubeconfig": str(KUBECONFIG)},
        "clusterCIDR": PODS,
        # Zero leaves the machine's settings alone.
        "conntrack": {
            "maxPerCore": 0,
            "min": 0,
            "tcpEstablishedTimeout": "0s",
            "tcpCloseWaitTimeout": "0s",
        },
        "oomScoreAdj": 0,
    }
    write(PROXY, proxy)

    # Only the cluster's own zone: nothing is forwarded.
    write(
        COREFILE, f"cluster.local {{\n kubernetes {{\n  kubeconfig {KUBECONFIG} {NAME}\n }}\n}}\n"
    )
