"""kubecharm connects wherever kubectl does, and as the same user. Everything is on loopback."""

import json
import os
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from node import packages
from node.layout import CONDA
from support import output_of

PLUGIN_VERSION = "client.authentication.k8s.io/v1"
NAMES = "subjectAltName=IP:127.0.0.1,DNS:cluster.invalid"
CURVE = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]


class Server(BaseHTTPRequestHandler):
    """Notes who asks, and refuses them."""

    def do_GET(self):
        certificate = self.connection.getpeercert()
        user = certificate["subject"][0][0][1] if certificate else self.headers["Authorization"]
        self.server.seen.add(user)
        self.send_error(403)

    def log_message(self, *_):
        pass


class Proxy(Server):
    """Leads every tunnel to the server."""

    def do_CONNECT(self):
        self.server.seen.add(f"proxy {self.headers['Proxy-Authorization']}")
        self.send_response(200)
        self.end_headers()
        with socket.create_connection(self.server.target) as upstream:
            threading.Thread(target=relay, args=(upstream, self.connection), daemon=True).start()
            relay(self.connection, upstream)


def relay(source, sink):
    with suppress(OSError):
        while chunk := source.recv(65536):
            sink.sendall(chunk)


@contextmanager
def serving(handler, seen, tls=None, target=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.seen, server.target = seen, target
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def kubectl():
    packages.install_from_conda()
    return CONDA / "bin" / "kubectl"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")

    def request(name, *options):
        files = ["-keyout", folder / f"{name}.key", "-nodes", "-subj", f"/CN={name}"]
        return output_of("openssl", "req", *files, *options)

    def issue(name, *options):
        (folder / "request").write_text(request(name, "-newkey", "rsa:2048"))
        signer = ["-CA", folder / "ca.crt", "-CAkey", folder / "ca.key", "-set_serial", "1"]
        files = ["-in", folder / "request", "-out", folder / f"{name}.crt"]
        output_of("openssl", "x509", "-req", *signer, *files, *options)

    for name in ("ca", "own"):
        request(name, "-x509", *CURVE, "-addext", NAMES, "-out", folder / f"{name}.crt")
    (folder / "names").write_text(NAMES)
    issue("server", "-extfile", folder / "names")
    issue("client", "-extfile", folder / "names")
    # From 3.2 on, OpenSSL has to be told.
    version = output_of("openssl", "version").split()[1].split(".")
    if [int(part) for part in version[:2]] >= [3, 2]:
        signer = ["-CA", folder / "ca.crt", "-CAkey", folder / "ca.key"]
        request("old", "-x509v1", "-newkey", "rsa:2048", *signer, "-out", folder / "old.crt")
    else:
        issue("old")
    assert "Version: 1 " in output_of("openssl", "x509", "-text", "-in", folder / "old.crt")

    (folder / "token").write_text("filed\n")
    identity = {
        "clientCertificateData": (folder / "old.crt").read_text(),
        "clientKeyData": (folder / "old.key").read_text(),
    }
    for name, status in {"by-token": {"token": "run"}, "by-certificate": identity}.items():
        credential = {"apiVersion": PLUGIN_VERSION, "kind": "ExecCredential", "status": status}
        (folder / name).write_text(json.dumps(credential))
    return folder


TOKEN = {"token": "plain"}
REMOTE = {"server": "https://cluster.invalid:6443"}
PLAIN = {"Bearer plain"}


def certificate(name):
    return {"client-certificate": f"{name}.crt", "client-key": f"{name}.key"}


def plugin(command, *args):
    settings = {"apiVersion": PLUGIN_VERSION, "interactiveMode": "Never"}
    return {"exec": settings | {"command": command, "args": list(args)}}


# What differs in the cluster, the user, the environment, and who the server and the proxy then see.
FORMS = {
    "token": ({}, TOKEN, {}, PLAIN),
    "token file": ({}, {"tokenFile": "token"}, {}, {"Bearer filed"}),
    "certificate": ({}, certificate("client"), {}, {"client"}),
    "version 1 certificate": ({}, certificate("old"), {}, {"old"}),
    "own certificate as authority": ({"certificate-authority": "server.crt"}, TOKEN, {}, PLAIN),
    "self-signed server": ({"certificate-authority": "own.crt"}, TOKEN, {}, PLAIN),
    "wrong authority": ({"certificate-authority": "client.crt"}, TOKEN, {}, set()),
    "wrong name": ({"tls-server-name": "other.invalid"}, TOKEN, {}, set()),
    "unverified": (
        {"certificate-authority": None, "insecure-skip-tls-verify": True},
        TOKEN,
        {},
        PLAIN,
    ),
    "missing file in the list": ({}, TOKEN, {"KUBECONFIG": "/no/such/file:kubeconfig"}, PLAIN),
    "proxy-url": ({"proxy-url": "http://a:b@$PROXY"}, TOKEN, {}, PLAIN | {"proxy Basic YTpi"}),
    "HTTPS_PROXY": (REMOTE, TOKEN, {"HTTPS_PROXY": "http://$PROXY"}, PLAIN | {"proxy None"}),
    "HTTPS_PROXY on loopback": ({}, TOKEN, {"https_proxy": "$PROXY"}, PLAIN),
    "plugin with a token": ({}, plugin("cat", "by-token"), {}, {"Bearer run"}),
    "plugin with a certificate": ({}, plugin("cat", "by-certificate"), {}, {"old"}),
    "failing plugin": ({}, plugin("false"), {}, set()),
}


@pytest.mark.parametrize("form", FORMS)
def test_it_connects_as_kubectl_does(form, keys, kubectl):
    cluster, user, variables, expected = FORMS[form]
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=keys / "ca.crt")
    name = "own" if form == "self-signed server" else "server"
    tls.load_cert_chain(keys / f"{name}.crt", keys / f"{name}.key")
    tls.verify_mode = ssl.CERT_OPTIONAL
    seen = set()
    with serving(Server, seen, tls) as server, serving(Proxy, seen, target=server) as proxy:
        address = f"127.0.0.1:{proxy[1]}"
        usual = {"server": f"https://127.0.0.1:{server[1]}", "certificate-authority": "ca.crt"}
        kubeconfig = {
            "current-context": "x",
            "clusters": [{"name": "c", "cluster": usual | cluster}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        }
        (keys / "kubeconfig").write_text(json.dumps(kubeconfig).replace("$PROXY", address))
        env = {"PATH": os.environ["PATH"], "HOME": str(keys), "KUBECONFIG": "kubeconfig"}
        env |= {key: value.replace("$PROXY", address) for key, value in variables.items()}
        for command in (
            [kubectl, "get", "--raw", "/api"],
            [os.environ["KUBECHARM"], "status", "--app", "a"],
        ):
            seen.clear()
            result = subprocess.run(
                command, cwd=keys, env=env, capture_output=True, text=True, timeout=60, check=False
            )
            assert seen == expected, result
            assert "unavailable" not in result.stderr
