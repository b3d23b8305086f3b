"""Requests to a Pebble's socket, as plain data."""

import email.parser
import json
import socket
from email.message import Message
from http.client import HTTPConnection
from pathlib import Path

from support import Object


def send(path: Path, request: Object) -> Object:
    connection = HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(str(path))
    headers = request.get("headers", {})
    body = None
    if "json" in request:
        body, headers = json.dumps(request["json"]), {"Content-Type": "application/json"}
    if "parts" in request:
        boundary = request.get("boundary", "b" * 32)
        body = "".join(encode(part, boundary) for part in request["parts"]) + f"--{boundary}--\r\n"
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    connection.request(request["method"], request["path"], body, headers)
    reply = connection.getresponse()
    content = reply.read()
    connection.close()
    answer: Object = {"status": reply.status, "content_type": reply.headers.get_content_type()}
    if answer["content_type"] == "application/json":
        return answer | {"json": json.loads(content)}
    head = f"Content-Type: {reply.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.parser.BytesParser().parsebytes(head + content).walk()
    return answer | {"parts": [decode(part) for part in parts if not part.is_multipart()]}


def encode(part: Object, boundary: str) -> str:
    filename = f'; filename="{part["filename"]}"' if "filename" in part else ""
    disposition = f'Content-Disposition: form-data; name="{part["name"]}"{filename}'
    content = part["text"] if "text" in part else json.dumps(part["json"])
    return f"--{boundary}\r\n{disposition}\r\n\r\n{content}\r\n"


def decode(part: Message) -> Object:
    name = part.get_param("name", header="Content-Disposition")
    if name == "files":
        return {"name": name, "filename": part.get_filename(), "text": part.get_payload()}
    return {"name": name, "json": json.loads(str(part.get_payload()))}
