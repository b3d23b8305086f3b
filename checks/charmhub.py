"""A mock of Charmhub and of its image registry, with only what publishing a charm needs."""

import base64
import hashlib
import io
import json
import socket
import threading
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import yaml

from support import Object

TOKEN = "mock-token"
TLS_HANDSHAKE = b"\x16"


class Reply(NamedTuple):
    code: int
    body: Object | None = None
    location: str = ""


class Release(NamedTuple):
    channel: str
    revision: int
    resources: dict[str, int]


def refusal(code: int, message: str) -> Reply:
    return Reply(code, {"error-list": [{"code": "refused", "message": message}]})


def resources_of(charm: bytes) -> set[str]:
    with zipfile.ZipFile(io.BytesIO(charm)) as archive:
        return set(yaml.safe_load(archive.read("metadata.yaml")).get("resources", {}))


class Store:
    """Holds one charm."""

    def __init__(self) -> None:
        self.address = ""
        self.name = ""
        self.charms: list[bytes] = []
        self.resources: dict[str, list[bytes]] = defaultdict(list)
        self.releases: list[Release] = []
        self.images: set[str] = set()
        self.objection = ""
        self.refuses_known_images = True
        self.uploads: dict[str, bytes] = {}
        self.reviews: dict[str, Object] = {}

    def environment(self) -> dict[str, str]:
        url = f"http://{self.address}"
        return {
            "CHARMCRAFT_STORE_API_URL": url,
            "CHARMCRAFT_STORE_SSO_URL": url,
            "CHARMCRAFT_UPLOAD_URL": url,
            "CHARMCRAFT_REGISTRY_URL": url,
            "CHARMCRAFT_AUTH": base64.b64encode(TOKEN.encode()).decode(),
            # Charmcraft asks Docker for an image first. Keep it from the machine's own.
            "DOCKER_HOST": f"tcp://{self.address}",
        }

    def answer(self, method: str, target: str, authorization: str, body: bytes) -> Reply:
        url = urlsplit(target)
        match method, url.path.strip("/").split("/"):
            case _, ["v2", *path]:
                return self.registry(method, path, body)
            case "POST", ["v1", "charm", "libraries", "bulk"]:
                return Reply(200, {"libraries": []})
            case _ if authorization != f"Macaroon {TOKEN}":
                return refusal(401, "no valid token")
            case "GET", ["v1", "tokens", "whoami"]:
                return Reply(200, {})
            case "POST", ["unscanned-upload"]:
                boundary, _, part = body.partition(b"\r\n")
                content = part.partition(b"\r\n\r\n")[2].rpartition(b"\r\n" + boundary)[0]
                upload = hashlib.sha3_384(content).hexdigest()
                self.uploads[upload] = content
                return Reply(200, {"successful": True, "upload_id": upload})
            case "GET", ["review"]:
                return Reply(200, {"revisions": [self.reviews[parse_qs(url.query)["id"][0]]]})
            case "POST", ["v1", "charm"] if not self.name:
                self.name = json.loads(body)["name"]
                return Reply(200, {"id": self.name})
            case _, ["v1", "charm", self.name, *path]:
                return self.charm(method, path, body)
        return refusal(404, f"cannot {method} {target}")

    def charm(self, method: str, path: list[str], body: bytes) -> Reply:
        declared = {name for charm in self.charms for name in resources_of(charm)}
        match method, path:
            case "POST", ["revisions"]:
                return self.review(self.charms, body, refuse_known=True)
            case "POST", ["releases"]:
                return self.release(json.loads(body))
            case _, ["resources", name, *_] if name not in declared:
                return refusal(404, f"no revision declares {name}")
            case "GET", ["resources", name, "oci-image", "upload-credentials"]:
                image = f"{self.address}/charm/{name}"
                return Reply(200, {"image-name": image, "username": "u", "password": "p"})
            case "POST", ["resources", _, "oci-image", "blob"]:
                digest = json.loads(body)["image-digest"]
                if digest in self.images:
                    return Reply(200, {"digest": digest})
            case "POST", ["resources", name, "revisions"]:
                return self.review(self.resources[name], body, self.refuses_known_images)
        return refusal(404, f"cannot {method} {path}")

    def review(self, revisions: list[bytes], body: bytes, refuse_known: bool) -> Reply:
        upload = json.loads(body)["upload-id"]
        content, objection = self.uploads.pop(upload), self.objection
        if content in revisions and refuse_known:
            # The page reads the number from the end of this, which is how Charmhub words it.
            objection = (
                f"The digest {upload} is known. "
                f"Revision of the existing package is: {revisions.index(content) + 1}"
            )
        if objection:
            errors = [{"code": "review-error", "message": objection}]
            self.reviews[upload] = {"status": "rejected", "revision": None, "errors": errors}
        else:
            if content not in revisions:
                revisions.append(content)
            revision = revisions.index(content) + 1
            self.reviews[upload] = {"status": "approved", "revision": revision, "errors": None}
        return Reply(200, {"status-url": f"/review?id={upload}"})

    def release(self, requests: list[Object]) -> Reply:
        for request in requests:
            revision = request["revision"]
            attached = {item["name"]: item["revision"] for item in request["resources"]}
            if not 0 < revision <= len(self.charms):
                return refusal(404, "no such revision")
            if set(attached) != resources_of(self.charms[revision - 1]):
                return refusal(400, "a release needs each of the charm's resources")
            if not all(0 < attached[name] <= len(self.resources[name]) for name in attached):
                return refusal(404, "no such revision of a resource")
            self.releases.append(Release(request["channel"], revision, attached))
        return Reply(200, {"released": requests})

    def registry(self, method: str, path: list[str], body: bytes) -> Reply:
        """Takes any push, and keeps only the digests of manifests."""
        match method, path:
            case "GET", []:
                return Reply(200, {})
            case "POST" | "PATCH", [*_, "blobs", "uploads"]:
                return Reply(202, location=f"/v2/{'/'.join(path)}/")
            case "PUT", [*_, "blobs", "uploads"]:
                return Reply(201)
            case "PUT", [*_, "manifests", _]:
                self.images.add(f"sha256:{hashlib.sha256(body).hexdigest()}")
                return Reply(201)
        return Reply(404)


@contextmanager
def serving() -> Iterator[Store]:
    store = Store()

    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            authorization = self.headers.get("Authorization", "")
            reply = store.answer(self.command, self.path, authorization, body)
            content = b"" if reply.body is None else json.dumps(reply.body).encode()
            self.send_response(reply.code)
            self.send_header("Content-Length", str(len(content)))
            if reply.location:
                self.send_header("Location", reply.location)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = respond

        def handle(self) -> None:
            # skopeo tries TLS first, and would wait for an answer to its handshake.
            if self.connection.recv(1, socket.MSG_PEEK) != TLS_HANDSHAKE:
                super().handle()

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        store.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        try:
            yield store
        finally:
            server.shutdown()
