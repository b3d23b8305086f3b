"""The example DataScienceCluster controller, with the published CRDs and samples."""

from pathlib import Path

import yaml

from sandbox import MODEL, Cluster, Step, cluster_after
from support import ROOT, SAMPLES, Object, eventually, operating

CHARM = ROOT / "examples" / "data-science-cluster"
INSTANCE = "/apis/datasciencecluster.opendatahub.io/v1/datascienceclusters/default"
INITIALIZATIONS = "/apis/dscinitialization.opendatahub.io/v1/dscinitializations"
NAMESPACE = "/api/v1/namespaces/opendatahub"
WORKBENCHES = "/apis/apps/v1/namespaces/opendatahub/deployments/workbenches-workload"
# What the sample manages, besides the shipped `workbenches`.
SUPPLIED_BY_THE_SITE = ["dashboard", "data-science-pipelines-operator", "model-mesh"]
REMOVED = ["codeflare", "kserve", "ray", "training-operator", "trustyai"]


def sample(name: str) -> Object:
    parsed: Object = yaml.safe_load((SAMPLES / f"{name}.yaml").read_text(encoding="utf-8"))
    return parsed


def conditions(cluster: Cluster) -> dict[str, Object]:
    status = cluster.request("GET", INSTANCE)[1].get("status", {})
    return {item["type"]: item for item in status.get("conditions", [])}


def wait_for(cluster: Cluster, kind: str, field: str, text: str) -> None:
    eventually(
        f"{kind} has {text}", lambda: text in conditions(cluster).get(kind, {}).get(field, "")
    )


def test_the_published_samples_are_installed_and_removed(tmp_path: Path) -> None:
    files = ["crd-datascienceclusters", "crd-dscinitializations", "datasciencecluster"]
    steps: list[Step] = [{"apply": {"file": str(SAMPLES / f"{name}.yaml")}} for name in files]
    site = tmp_path / "site"
    with (
        cluster_after(steps, tmp_path) as cluster,
        operating(CHARM, cluster.kubeconfig, "-n", MODEL, f"--set=components-folder={site}"),
    ):
        wait_for(cluster, "Available", "message", "there is no DSCInitialization")
        assert cluster.request("POST", INITIALIZATIONS, sample("dscinitialization"))[0] == 201
        wait_for(cluster, "workbenchesReady", "status", "True")
        for name in SUPPLIED_BY_THE_SITE:
            wait_for(cluster, f"{name}Ready", "message", "no folder supplies it")
        assert conditions(cluster)["Degraded"]["status"] == "True"
        labels = cluster.request("GET", WORKBENCHES)[1]["metadata"]["labels"]
        assert labels["app.opendatahub.io/workbenches"] == "true"

        for name in SUPPLIED_BY_THE_SITE:
            (site / name).mkdir(parents=True)
            template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ app_name }} }}"
            (site / name / "map.yaml").write_text(template, encoding="utf-8")
        wait_for(cluster, "Available", "status", "True")
        instance = cluster.request("GET", INSTANCE)[1]
        assert instance["spec"] == sample("datasciencecluster")["spec"]
        assert instance["status"]["phase"] == "Ready"
        assert instance["status"]["installedComponents"] == {
            **dict.fromkeys(["workbenches", *SUPPLIED_BY_THE_SITE], True),
            **dict.fromkeys(REMOVED, False),
        }

        cluster.request("DELETE", f"{INITIALIZATIONS}/default")
        cluster.request("DELETE", INSTANCE)
        eventually("it is gone", lambda: cluster.request("GET", INSTANCE)[0] == 404)
        assert cluster.request("GET", WORKBENCHES)[0] == 404
        assert cluster.request("GET", f"{NAMESPACE}/configmaps/dashboard")[0] == 404
        assert cluster.request("GET", NAMESPACE)[1]["status"]["phase"] == "Active"
