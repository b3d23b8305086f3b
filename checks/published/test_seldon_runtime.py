"""The Seldon runtime example, with Seldon's own default config and runtime."""

from collections.abc import Iterator

import pytest
import yaml

from sandbox import MODEL, Cluster, Step, cluster_after
from support import ROOT, SAMPLES, Object, eventually, operating

EXAMPLE = ROOT / "examples" / "seldon-runtime"
CONFIG = SAMPLES / "seldonconfig-default.yaml"
RUNTIME = f"/apis/mlops.seldon.io/v1alpha1/namespaces/{MODEL}/seldonruntimes/seldon"
COMPONENTS = yaml.safe_load(CONFIG.read_text(encoding="utf-8"))["spec"]["components"]


def conditions(cluster: Cluster) -> dict[str, str]:
    status = cluster.request("GET", RUNTIME)[1].get("status", {})
    return {item["type"]: item["status"] for item in status.get("conditions", [])}


def get(cluster: Cluster, plural: str, name: str) -> Object:
    group = "apis/apps" if plural in {"deployments", "statefulsets"} else "api"
    code, found = cluster.request("GET", f"/{group}/v1/namespaces/{MODEL}/{plural}/{name}")
    assert code == 200, found
    return found


@pytest.fixture(scope="module")
def seldon(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """A control plane on which the controller has made the sample runtime ready."""
    folder = tmp_path_factory.mktemp("seldon")
    steps: list[Step] = [
        {"deploy": {"trust": True}},
        {"apply": {"file": str(CONFIG)}},
        {"apply": {"file": str(SAMPLES / "seldonruntime.yaml")}},
    ]
    with (
        cluster_after(steps, folder, EXAMPLE) as cluster,
        operating(EXAMPLE, cluster.kubeconfig, f"--namespace={MODEL}"),
    ):
        eventually("the runtime is ready", lambda: conditions(cluster).get("Ready") == "True")
        yield cluster


def test_every_component_has_its_condition(seldon: Cluster) -> None:
    names = [
        "",
        "Scheduler",
        "Envoy",
        "DataflowEngine",
        "ModelGateway",
        "PipelineGateway",
        "Hodometer",
    ]
    assert conditions(seldon) == {f"{name}Ready": "True" for name in names}


@pytest.mark.parametrize("component", COMPONENTS, ids=lambda component: component["name"])
def test_a_component_runs_with_all_that_its_pods_refer_to(
    seldon: Cluster, component: Object
) -> None:
    plural = "statefulsets" if "volumeClaimTemplates" in component else "deployments"
    pod = get(seldon, plural, component["name"])["spec"]["template"]["spec"]
    container, wanted = pod["containers"][0], component["podSpec"]["containers"][0]
    for field in ("image", "args", "resources", "volumeMounts"):
        assert container.get(field) == wanted.get(field)
    get(seldon, "serviceaccounts", component["podSpec"].get("serviceAccountName", "default"))

    for variable in wanted.get("env", []):
        if reference := variable.get("valueFrom", {}).get("configMapKeyRef"):
            assert reference["key"] in get(seldon, "configmaps", reference["name"])["data"]
    mounts = {mount["name"]: mount["mountPath"] for mount in wanted.get("volumeMounts", [])}
    files = {
        f"{mounts[volume['name']]}/{key}"
        for volume in pod.get("volumes", [])
        for key in get(seldon, "configmaps", volume["configMap"]["name"])["data"]
    }
    paths = {arg.partition("=")[2] for arg in wanted.get("args", []) if "-config-path=" in arg}
    assert paths <= files


@pytest.mark.parametrize(
    ("name", "kind", "ports"),
    [
        ("seldon-scheduler", "LoadBalancer", {9002, 9004, 9005, 9008, 9044, 9055}),
        ("seldon-mesh", "LoadBalancer", {80}),
        ("seldon-pipelinegateway", "ClusterIP", {9006, 9010, 9011}),
    ],
)
def test_the_hosts_that_components_call_are_services(
    seldon: Cluster, name: str, kind: str, ports: set[int]
) -> None:
    spec = get(seldon, "services", name)["spec"]
    assert (spec["clusterIP"] == "None") == (name == "seldon-pipelinegateway")
    assert (spec["type"], {port["port"] for port in spec["ports"]}) == (kind, ports)
