"""The root charm's hooks need nothing but what a unit's pod has."""

import json
from pathlib import Path

from .charms import DEPLOY, named, pod
from node.images import IDLE
from support import ROOT

OPERATOR = "docker.io/charmedkubeflow/training-operator:1.9.3-9e9ea13"
MANAGER = f"""#!/bin/sh
mkdir /tmp/www
echo "ok, as $(id -u)" | tee /tmp/www/healthz /tmp/www/readyz > /tmp/www/metrics
httpd -p 8080 -h /tmp/www
httpd -p 8081 -h /tmp/www
{IDLE}
"""
JUJU_USER = 170
IN_POD = f"running as {JUJU_USER}:{JUJU_USER} in the pod charm"
OBJECTS = [
    "Deployment/training-operator",
    "CustomResourceDefinition/tfjobs.kubeflow.org",
    "ValidatingWebhookConfiguration/validator.training-operator.kubeflow.org",
    "Secret/kubecharm.training-operator",
]


def unit_pod(image: str, shared: list[str]):
    volumes = [{"name": f"v{n}", "hostPath": {"path": path}} for n, path in enumerate(shared)]
    mounts = [
        {"name": f"v{n}", "mountPath": path, "readOnly": True} for n, path in enumerate(shared)
    ]
    spec = pod(
        image,
        {"volumeMounts": mounts},
        volumes=volumes,
        serviceAccountName="training-operator",
        securityContext={"runAsUser": JUJU_USER, "runAsGroup": JUJU_USER},
    )
    return named("Pod", "charm", spec=spec)


def test_it_is_deployed_and_removed_from_a_pod(bench):
    bench.image(OPERATOR, "exit 1", {"manager": MANAGER})
    base = bench.own_image("charm-base", IDLE)
    metrics = {"service": "training-operator-workload", "port": 8080, "path": "/metrics"}
    steps = [
        DEPLOY,
        {"expect": {"status": "active", "log": IN_POD, "present": OBJECTS}},
        {"expect": {"http": metrics | {"contains": "ok, as 584792"}, "within": "60s"}},
        {"integrate": "dashboard-links"},
        {"expect": {"status": "active", "log": IN_POD}},
        "refresh",
        {"expect": {"status": "active", "log": IN_POD, "same-uid": OBJECTS}},
        "remove",
        {"expect": {"log": IN_POD, "absent": OBJECTS}},
    ]
    with bench.temporary_folder() as shared:
        # The hook tools are links to the executable.
        manifest = bench.write(json.dumps(unit_pod(base, [shared, bench.executable])).encode())
        kubeconfig = bench.run("printenv", "KUBECONFIG").exits(0).strip()
        script = Path(__file__).with_name("hook-in-pod")
        wrapper = [str(script), bench.kubectl_path(), kubeconfig, str(manifest), shared]
        scenario = bench.scenario(steps, {"wrapper": wrapper})
        arguments = ("-C", ROOT, "try", scenario, "--cluster", "--yes", "-n", bench.namespace)
        bench.run("env", f"TMPDIR={shared}", bench.executable, *arguments).exits(0)
