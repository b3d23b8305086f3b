"""The first process's work: it starts every server, and then reaps orphans."""

import json
import os
import ssl
import subprocess
import urllib.request
from collections.abc import Callable
from pathlib import Path

from . import images, settings
from .layout import ADDRESS, API_SERVER, KUBECONFIG, NAME, SERVICES, SETTINGS
from .process import NodeError, run, until

READY = "ready"
CONTAINERD_SOCKET = Path("/run/containerd/containerd.sock")
NODE_PATH = f"/api/v1/nodes/{NAME}"
AS_ADMIN = f"--kubeconfig={KUBECONFIG}"
ALONE = ["--secure-port=0", "--leader-elect=false"]

ETCD = ["etcd", "--data-dir=/var/lib/etcd", "--unsafe-no-fsync"]
KUBE_APISERVER = [
    "kube-apiserver",
    "--etcd-servers=http://127.0.0.1:2379",
    f"--cert-dir={SETTINGS}",
    f"--advertise-address={ADDRESS}",
    f"--service-cluster-ip-range={SERVICES}",
    f"--token-auth-file={settings.TOKENS}",
    "--authorization-mode=RBAC",
    f"--service-account-key-file={settings.ACCOUNT_KEY}",
    f"--service-account-signing-key-file={settings.ACCOUNT_KEY}",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--kubelet-preferred-address-types=InternalIP",
]
CONTROLLER_MANAGER = [
    "kube-controller-manager",
    AS_ADMIN,
    *ALONE,
    f"--root-ca-file={settings.CERTIFICATE}",
    # For the tokens in Secrets, which `juju add-k8s` waits for.
    f"--service-account-private-key-file={settings.ACCOUNT_KEY}",
    "--kube-api-qps=200",
    f"--flex-volume-plugin-dir={settings.VOLUME_PLUGINS}",
]
SCHEDULER = ["kube-scheduler", AS_ADMIN, *ALONE]
COREDNS = ["coredns", f"-conf={settings.COREFILE}"]
KUBELET = ["kubelet", AS_ADMIN, f"--config={settings.KUBELET}", f"--node-ip={ADDRESS}"]
KUBE_PROXY = ["kube-proxy", f"--config={settings.PROXY}"]


class Servers:
    def __init__(self) -> None:
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, *commands: list[str]) -> None:
        for command in commands:
            with log_of(command[0]).open("ab") as log:
                self.running[command[0]] = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )

    def wait_for(self, what: str, check: Callable[[], object]) -> None:
        until(lambda: self.all_run() and check(), what)

    def all_run(self) -> bool:
        for name, server in self.running.items():
            if server.poll() is not None:
                raise NodeError(f"{name} ended: {log_of(name).read_text()[-1500:]}")
        return True


def serve(has_cgroups: bool) -> None:
    settings.write_all(has_cgroups)
    servers = Servers()
    servers.start(["containerd"], ETCD, KUBE_APISERVER)
    servers.wait_for("containerd", CONTAINERD_SOCKET.exists)
    pause = images.archive(settings.PAUSE_IMAGE, ["/bin/sh", "-c", images.IDLE])
    run(*images.IMPORT, "-", stdin=pause)
    servers.wait_for("the API server", lambda: get("/readyz"))
    servers.start(CONTROLLER_MANAGER, SCHEDULER, COREDNS, KUBELET)
    servers.wait_for("the node to register", lambda: get(NODE_PATH))
    servers.start(KUBE_PROXY)
    account = "/api/v1/namespaces/default/serviceaccounts/default"
    servers.wait_for("the controllers", lambda: get(account))
    servers.wait_for("the node to be ready", takes_pods)
    print(READY, flush=True)
    while True:
        os.wait()


def log_of(server: str) -> Path:
    return Path(f"/var/log/{server}.log")


def takes_pods() -> bool:
    node = get(NODE_PATH)
    return bool(node) and not json.loads(node)["spec"].get("taints")


def get(path: str) -> bytes:
    """The API server's answer, or nothing if it has none yet."""
    headers = {"Authorization": f"Bearer {settings.ADMIN_TOKEN}"}
    request = urllib.request.Request(API_SERVER + path, headers=headers)
    try:
        tls = ssl.create_default_context(cafile=settings.CERTIFICATE)
        with urllib.request.urlopen(request, timeout=10, context=tls) as reply:
            return bytes(reply.read())
    except OSError:
        return b""
