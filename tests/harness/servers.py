"""Loopback servers whose every byte a test decides."""

import contextlib
import json
import socket
import ssl
import struct
import subprocess
import sys
import threading
import urllib.request
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from harness.project import BIN


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@dataclass
class Response:
    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Reset:
    """As an answer: the connection is reset."""


class Server(ThreadingHTTPServer):
    """`answer` takes a Request and returns a Response or a body. An iterator is sent in drips."""

    request_queue_size = 256

    def __init__(self, answer, authority=None):
        """With a trustme CA, it speaks TLS as localhost."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("localhost").configure_cert(context)
            self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
            self.url = f"https://localhost:{self.server_port}"

    def handle_error(self, *details):
        if not isinstance(sys.exception(), OSError):  # A client may refuse the certificate.
            super().handle_error(*details)

    def stop(self):
        self.shutdown()
        self.server_close()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def provider(self, kind="openai-compatible", **keys):
        return {"kind": kind, "baseUrl": self.url, "model": "m", "retries": 0, **keys}

    def seen(self, text):
        return [request for request in self.requests if text in request.path + request.text]


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode(errors="replace")
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body)
        self.server.requests.append(request)
        response = self.server.answer(request)
        if response is Reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
            return
        if not isinstance(response, Response):
            response = Response(response)
        content = response.body
        content = json.dumps(content) if isinstance(content, dict | list) else content
        content = content.encode() if isinstance(content, str) else content
        with contextlib.suppress(OSError):
            self.send_response(response.status)
            for name, values in response.headers.items():
                for value in values if isinstance(values, list) else [values]:
                    self.send_header(name, value)
            self.end_headers()
            for chunk in [content] if isinstance(content, bytes) else content:
                self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def log_message(self, *_):
        pass


def trusted_by(project):
    """A new CA, which the project's clients trust as they would a company's own."""
    authority = trustme.CA()
    file = str(project.write("ca.pem", authority.cert_pem.bytes()))
    names = "SSL_CERT_FILE REQUESTS_CA_BUNDLE AWS_CA_BUNDLE NODE_EXTRA_CA_CERTS"
    project.env |= dict.fromkeys(names.split(), file)
    return authority


def chat(text="", finish="stop", calls=(), **message):
    """A Chat Completions reply that costs 15 tokens. `calls` are names with their arguments."""
    tool_calls = [
        {
            "id": f"c{index}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for index, (name, a) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls, **message}
    return {
        "model": "m-1",
        "choices": [{"message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5},
    }


def echo(request):
    return chat(request.json["messages"][-1]["content"])


@dataclass
class Mock:
    url: str

    def call(self, path, body=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.url + path, body and body.encode(), timeout=30) as response:
            return json.load(response)

    def provider(self, kind="openai-compatible", **keys):
        return {"kind": kind, "baseUrl": self.url, "model": "m", "retries": 0, **keys}


@contextlib.contextmanager
def mock(script, *flags):
    """The real heyllm-mock."""
    with subprocess.Popen([BIN / "heyllm-mock", script, *flags], stdout=subprocess.PIPE) as child:
        try:
            yield Mock(child.stdout.readline().decode().strip())
        finally:
            child.terminate()
