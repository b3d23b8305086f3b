"""The starter and the examples really run. Each image is a stand-in with the real one's name."""

from .charms import ACTIVE, DEPLOY, named, serving, starter
from node.images import IDLE
from support import ROOT, kubecharm

EXAMPLES = ROOT / "examples"
NGINX = "docker.io/library/nginx:1.27"
# A Service's new pod takes a moment to reach its endpoints.
SOON = "60s"


def answers(service, text, **more):
    return {"expect": {"http": {"service": service, "contains": text, **more}, "within": SOON}}


def test_the_starter_serves(bench):
    bench.image(NGINX, serving("Welcome to nginx", port=80))
    charm = starter(bench)
    bench.kubecharm(charm, "try", "--cluster", "--yes").exits(0)
    bench.play(charm, [DEPLOY, ACTIVE, answers("shop-workload", "Welcome to nginx")]).exits(0)


def test_a_wrong_answer_fails_the_scenario(bench):
    image = bench.own_image("web", serving("Hello", port=80))
    charm = starter(bench)
    deploy = {"deploy": {"trust": True, "config": {"image": image}}}
    # What is wrong comes after what is right, so it does not fail for want of an answer.
    right = [deploy, answers("shop-workload", "Hello")]
    for wrong, found in [({"contains": "Goodbye"}, "Hello"), ({"path": "/missing"}, "404")]:
        expectation = {"http": {"service": "shop-workload", **wrong}, "within": "1s"}
        transcript = bench.play(charm, [*right, {"expect": expectation}]).exits(1)
        met, _, failure = transcript.partition("✓")[2].partition("\n")
        assert "Hello" in met, transcript
        assert found in failure, transcript


def test_the_guestbook_serves_with_its_relation_and_its_secret(bench):
    bench.image("registry.example/guestbook/migrate:1.4", '[ "$DB_PASSWORD" = open-sesame ]')
    bench.image("registry.example/guestbook/web:1.4", serving("$DB_USER@$DB_HOST $API_TOKEN"))
    database = {"host": "db.example", "username": "guest", "password": "open-sesame"}
    steps = [
        {"secret": {"name": "api", "content": {"token": "first-token"}}, "app": "guestbook"},
        {"deploy": {"trust": True, "config": {"api-token": "secret:api"}}},
        {"integrate": {"endpoint": "database", "remote": "postgres", "app-data": database}},
        ACTIVE,
        answers("guestbook-web", "guest@db.example first-token"),
        {"secret": {"name": "api", "content": {"token": "second-token"}}},
        ACTIVE,
        answers("guestbook-web", "guest@db.example second-token"),
        "remove",
        {"expect": {"absent": ["Deployment/guestbook-web"]}},
    ]
    bench.play(EXAMPLES / "guestbook", steps).exits(0)


def test_the_platform_comes_up_in_order(bench):
    scripts = {
        "log-agent": serving("ok", path="healthz"),
        "metrics-agent": serving("ok", path="healthz"),
        "database": serving("rows", port=5432),
        # Its arguments are `--database HOST:PORT`.
        "migration": 'timeout 20 wget -O- "http://$2/"',
        "gateway": serving("the gateway", port=8443),
        "console": serving("$EXTERNAL_URL"),
        "autoscaler": serving("ok", port=8085, path="health-check"),
    }
    for name, script in scripts.items():
        bench.image(f"registry.example.com/platform/{name}:1.0.0", script)

    # Nothing here provisions a volume or a load balancer.
    volume = {
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": "/tmp/$MODEL-database", "type": "DirectoryOrCreate"},
        "claimRef": {"namespace": "$MODEL-system", "name": "database"},
    }
    dns = named("ConfigMap", "cluster-dns-name", data={"cluster-external-dns-name": "ci.example"})
    dns["metadata"]["namespace"] = "$MODEL-system"
    steps = [
        {"apply": named("PersistentVolume", "$MODEL-database", spec=volume)},
        {"apply": named("Namespace", "$MODEL-system")},
        {"apply": dns},
        DEPLOY,
        ACTIVE,
        {"expect": {"objects": {"Job/$MODEL-system/migration": {"status": {"succeeded": 1}}}}},
        answers("gateway", "the gateway", namespace="$MODEL-system", port=443),
        "remove",
        {
            "expect": {
                "absent": ["Deployment/$MODEL-system/database", "Namespace/$MODEL-user"],
                "present": ["PersistentVolumeClaim/$MODEL-system/database"],
            }
        },
    ]
    bench.play(EXAMPLES / "platform", steps).exits(0)


# As much of Jupyter as the controller asks for: no kernels and no terminals.
IDLE_JUPYTER = f"""
api=/tmp/www$NB_PREFIX/api
mkdir -p $api
echo '[]' | tee $api/kernels > $api/terminals
echo "JupyterLab" > /tmp/www$NB_PREFIX/lab
httpd -p 8888 -h /tmp/www
{IDLE}
"""


def test_the_notebook_controller_runs_a_notebook_and_culls_it(bench):
    charm, archive = EXAMPLES / "notebook-controller", bench.folder / "controller.tar"
    controller = f"localhost/{bench.namespace}/controller:1"
    kubecharm("-C", charm, "pack", "--image", "--tag", controller, "-o", archive)
    bench.load(archive)
    server = {"name": "lab", "image": bench.own_image("jupyter", IDLE_JUPYTER)}
    spec = {"template": {"spec": {"containers": [server]}}}

    def holds(**expectation):
        return {"expect": {**expectation, "within": "3m"}}

    stopped = {"status": {"readyReplicas": 0}}
    steps = [
        {"deploy": {"trust": True, "config": {"image": controller}}},
        ACTIVE,
        {"apply": named("Notebook", "lab", "kubeflow.org/v1", spec=spec)},
        holds(objects={"Notebook/lab": {"status": {"readyReplicas": 1}}}),
        answers("lab", "JupyterLab", path="/notebook/$MODEL/lab/lab"),
        # Only now, so that it cannot be culled before it has answered.
        {"config": {"enable-culling": True, "cull-idle-time": 0.05, "idleness-check-period": 0.02}},
        ACTIVE,
        holds(objects={"StatefulSet/lab": {"spec": {"replicas": 0}}}),
        holds(objects={"Notebook/lab": stopped}, absent=["Pod/lab-0"]),
        {"delete": "Notebook/lab"},
        holds(absent=["Notebook/lab", "StatefulSet/lab", "Service/lab"]),
        "remove",
        holds(absent=["CustomResourceDefinition/notebooks.kubeflow.org"]),
    ]
    bench.play(charm, steps).exits(0)
