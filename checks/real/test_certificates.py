"""A Deployment serves a webhook on a generated certificate, and no call fails at its renewal."""

import base64
import json
import re
import threading
import time
from pathlib import Path

from .bench import until
from .charms import charm_of, mounting, named, workload
from node.layout import DEBIAN, ENVIRONMENT
from support import output_of

# One answer for each connection. The review's first `uid` is the request's own.
ANSWER = r"""#!/bin/sh
while read -r line && [ ${#line} -gt 1 ]; do
    case $line in Content-Length:*) length=$(echo "$line" | tr -dc 0-9) ;; esac
done
uid=$(head -c "${length:-0}" | grep -o '"uid":"[^"]*"' | head -n 1)
body='{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",'
body=$body'"response":{'$uid',"allowed":true,"warnings":["vetted"]}}'
printf 'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n'
printf 'Content-Length: %s\r\n\r\n%s' ${#body} "$body"
"""
# It goes on answering while its address leaves the Service, as any server has to.
SERVE = (
    "/socat/loader --library-path /socat /socat/socat "
    "OPENSSL-LISTEN:8443,fork,reuseaddr,verify=0,cert=/volume/tls.crt,key=/volume/tls.key "
    "EXEC:/answer & trap 'sleep 5; exit' TERM; wait"
)


def socat_with_its_libraries():
    program = DEBIAN / "usr" / "bin" / "socat"
    needed = output_of("ldd", program, env=ENVIRONMENT)
    files = {"socat/socat": program.read_bytes()}
    for name, path in re.findall(r"(\S+) => (/\S+)", needed):
        files[f"socat/{name}"] = Path(path).read_bytes()
    loader = re.search(r"^\s*(/\S+ld-linux\S+) \(", needed, re.MULTILINE)
    return files | {"socat/loader": Path(loader.group(1)).read_bytes()}


def webhook_charm(bench):
    files = socat_with_its_libraries() | {"answer": ANSWER.encode()}
    image = bench.own_image("webhook", SERVE, files)
    probe = {"readinessProbe": {"tcpSocket": {"port": 8443}, "periodSeconds": 1}}
    deployment = workload("web", mounting({"secret": {"secretName": "tls"}}, image, probe))
    deployment["spec"]["template"]["metadata"]["annotations"] = {
        "certificate": "{{ generated.tls.crt | sha256 }}"
    }
    pem = {f"tls.{part}": f"{{{{ generated.tls.{part} | b64encode }}}}" for part in ("crt", "key")}
    ports = [{"port": 443, "targetPort": 8443}]
    backend = [
        named("Secret", "tls", data=pem),
        named("Service", "web", spec={"selector": {"app": "web"}, "ports": ports}),
        deployment,
    ]
    webhook = {
        "name": "vet.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": bench.namespace}},
        "objectSelector": {"matchLabels": {"vet": "me"}},
        "clientConfig": {
            "caBundle": "{{ generated.tls.ca | b64encode }}",
            "service": {"namespace": bench.namespace, "name": "web"},
        },
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": ["CREATE"],
                "resources": ["configmaps"],
            }
        ],
    }
    version = "admissionregistration.k8s.io/v1"
    configuration = named(
        "ValidatingWebhookConfiguration", bench.namespace, version, webhooks=[webhook]
    )
    return charm_of(bench, backend, [configuration])


def with_certificate(charm, **certificate):
    # Its templates are written as YAML, which puts each expression in quotes.
    spec = json.loads((charm / "charm.yaml").read_text()) | {"autoescape": False}
    spec["generated"] = {"tls": {"certificate": {"service": "'web'", **certificate}}}
    (charm / "charm.yaml").write_text(json.dumps(spec))


def age_the_authority(bench, due):
    """Has the next `up` sign the authority anew, as one that needs a successor at `due`."""
    name = "kubecharm.shop.generated"
    (vault,) = bench.get("secrets", f"--field-selector=metadata.name={name}")
    issued = json.loads(base64.b64decode(vault["data"]["tls.certificate"]))
    (authority,) = issued["authorities"]
    # It lasts ten lifetimes, and gets a successor after seven.
    authority |= {"made": due - 7 * 3600, "expires": due + 3600}
    patch = json.dumps({"stringData": {"tls.certificate": json.dumps(issued)}})
    bench.run("kubectl", "-n", bench.namespace, "patch", "secret", name, "-p", patch).exits(0)


def served_and_trusted(bench):
    (secret,) = bench.get("secrets", "--field-selector=metadata.name=tls")
    (configuration,) = bench.get(
        "validatingwebhookconfigurations", f"--field-selector=metadata.name={bench.namespace}"
    )
    bundle = base64.b64decode(configuration["webhooks"][0]["clientConfig"]["caBundle"])
    return secret["data"]["tls.crt"], bundle.count(b"BEGIN CERTIFICATE")


def test_no_call_fails_across_a_renewal_and_a_new_authority(bench):
    charm = webhook_charm(bench)
    vetted = named("ConfigMap", "vetted")
    vetted["metadata"]["labels"] = {"vet": "me"}
    create = ["kubectl", "-n", bench.namespace, "create", "--dry-run=server", "-f"]
    create.append(bench.write(json.dumps(vetted).encode()))
    calls = []
    is_over = threading.Event()

    def keep_calling():
        while not is_over.wait(0.5):
            calls.append(bench.run(*create))

    with_certificate(charm, lifetime="1h")
    try:
        bench.kubecharm(charm, "up").exits(0)
        due = int(time.time()) + 30
        age_the_authority(bench, due)
        with_certificate(charm, lifetime="1h", names=["'aged.example'"])
        bench.kubecharm(charm, "up").exits(0)
        until("the old pod has gone", lambda: len(bench.get("pods")) == 1)
        first, authorities = served_and_trusted(bench)
        assert authorities == 1
        # The first call may come before the node has routed the new Service.
        until("the webhook answers", lambda: "Warning: vetted" in bench.run(*create).output)
        caller = threading.Thread(target=keep_calling)
        caller.start()
        # Other names make the certificate due, and its age the authority.
        for is_old, names in [(False, ["'other.example'"]), (True, [])]:
            with_certificate(charm, lifetime="1h", names=names)
            if is_old:
                until("the authority is due", lambda: time.time() > due + 1)
            bench.kubecharm(charm, "up").exits(0)
            until("the old pod has gone", lambda: len(bench.get("pods")) == 1)
        is_over.set()
        caller.join()
        last, authorities = served_and_trusted(bench)
    finally:
        is_over.set()
        bench.kubecharm(charm, "down", "--yes")
    assert (last != first, authorities) == (True, 2)
    assert len(calls) > 5
    assert [call for call in calls if call.code != 0 or "Warning: vetted" not in call.output] == []
