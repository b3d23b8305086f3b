"""skopeo and umoci accept what `pack --image` writes, and it runs with no other file."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from sandbox import Cluster
from support import ROOT, Object, assert_same, kubecharm, output_of, read_json, render

CHARM = ROOT / "examples" / "notebook-controller"


@pytest.fixture(scope="module")
def image(tmp_path_factory: pytest.TempPathFactory) -> str:
    archive = tmp_path_factory.mktemp("image") / "image.tar"
    options = ("--tag", "registry.example/notebooks:1.2")
    kubecharm("-C", CHARM, "pack", "--image", *options, "-o", archive)
    return f"oci-archive:{archive}:1.2"


@pytest.fixture(scope="module")
def bundle(image: str, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """What a container runtime is given. Both tools check the digests on the way."""
    folder = tmp_path_factory.mktemp("unpacked")
    # The image is unsigned, and the machine may have no policy on signatures.
    output_of("skopeo", "--insecure-policy", "copy", image, f"oci:{folder}/layout:copy")
    output_of(
        "umoci", "unpack", "--rootless", "--image", f"{folder}/layout:copy", folder / "bundle"
    )
    return folder / "bundle"


def in_chroot(bundle: Path) -> list[str]:
    """The words that run a command in the image, as its user."""
    root, user = bundle / "rootfs", "65532"
    if os.geteuid() == 0:
        return [shutil.which("chroot") or "chroot", f"--userspec={user}:{user}", str(root)]
    return ["unshare", f"--map-user={user}", f"--map-group={user}", f"--root={root}"]


def test_skopeo_reads_the_configuration(image: str) -> None:
    config = json.loads(output_of("skopeo", "inspect", "--config", image))
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
    assert (config["os"], config["architecture"]) == ("linux", architecture)
    assert config["config"]["User"] == "65532:65532"


def test_the_unpacked_charm_renders_as_its_folder_does(bundle: Path) -> None:
    assert sorted(path.name for path in (bundle / "rootfs").iterdir()) == ["charm", "kubecharm"]
    *entrypoint, _ = read_json(bundle / "config.json")["process"]["args"]
    arguments = ("render", "-o", "json", "-n", "kubeflow", "--app", "notebooks")
    rendered = output_of(*in_chroot(bundle), *entrypoint, *arguments)
    assert_same(render(CHARM, app="notebooks"), json.loads(rendered))


def test_the_image_runs_a_notebook_with_a_pods_credentials(
    bundle: Path, cluster: Cluster, tmp_path: Path
) -> None:
    def create(path: str, body: Object) -> None:
        code, reply = cluster.request("POST", path, body)
        assert code == 201, reply

    definition = next(item for item in render(CHARM) if item["kind"] == "CustomResourceDefinition")
    create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    create("/api/v1/namespaces", {"metadata": {"name": "image"}})

    shutil.copytree(bundle / "rootfs", tmp_path / "rootfs")
    account = tmp_path / "rootfs/var/run/secrets/kubernetes.io/serviceaccount"
    account.mkdir(parents=True)
    files = {"token": cluster.token, "ca.crt": cluster.authority, "namespace": "image"}
    for name, text in files.items():
        (account / name).write_text(text, encoding="utf-8")
    host, port = cluster.address.split(":")
    env = {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
    process = read_json(bundle / "config.json")["process"]["args"]
    command = [*in_chroot(tmp_path), *process, "--listen=127.0.0.1:0", "--app=notebooks"]

    with subprocess.Popen(command, env=env) as controller:

        def wait_for(path: str) -> None:
            deadline = time.monotonic() + 60
            while cluster.request("GET", path)[0] != 200:
                assert controller.poll() is None
                assert time.monotonic() < deadline, f"{path} never appeared"
                time.sleep(0.1)

        try:
            # It takes its Lease once the kind is served.
            wait_for("/apis/coordination.k8s.io/v1/namespaces/image/leases/kubecharm.notebooks")
            pod = {"containers": [{"name": "lab", "image": "registry.example/jupyter:1"}]}
            notebook = {"apiVersion": "kubeflow.org/v1", "kind": "Notebook"}
            rest = {"metadata": {"name": "lab"}, "spec": {"template": {"spec": pod}}}
            create("/apis/kubeflow.org/v1/namespaces/image/notebooks", notebook | rest)
            wait_for("/apis/apps/v1/namespaces/image/statefulsets/lab")
            wait_for("/api/v1/namespaces/image/services/lab")
        finally:
            controller.terminate()
    assert controller.returncode == 0
