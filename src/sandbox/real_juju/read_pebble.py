"""Prints what the Pebble at a socket has, with the files of a JSON list. If it is down, `null`."""

import email.message
import json
import socket
import sys
from typing import Any
from urllib.parse import quote


def get(path: str, accept: str = "*/*") -> email.message.Message:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        connection.sendall(f"GET /v1/{path} HTTP/1.0\r\nAccept: {accept}\r\n\r\n".encode())
        with connection.makefile("rb") as answer:
            answer.readline()
            return email.message_from_bytes(answer.read())


def text_of(message: Any) -> str:  # noqa: ANN401
    return bytes(message.get_payload(decode=True)).decode(errors="replace")


def result(path: str) -> object:
    return json.loads(text_of(get(path)))["result"]


def files() -> dict[str, object]:
    found: dict[str, object] = {}
    for path in json.loads(sys.argv[2]):
        listed = result(f"files?action=list&itself=true&path={quote(path)}")
        if isinstance(listed, list):
            parts = get(f"files?action=read&path={quote(path)}", "multipart/form-data")
            found[path] = {"text": text_of(parts.get_payload(0)), "info": listed[0]}
    return found


try:
    lists = {name: result(name) or [] for name in ("services", "checks")}
    print(json.dumps({"plan": result("plan?format=yaml"), "files": files(), **lists}))
except OSError:
    print("null")
