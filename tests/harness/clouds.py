"""Stands in for Bedrock, Vertex and Ollama on loopback, with made-up credentials."""

import functools
import hashlib
import hmac
import json
import re
from urllib.parse import quote

from harness.servers import Response
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.model.chat import ToolCall
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.wire.contract import ServedReply
from heyllm_mock.handlers import Script

REGION = "eu-west-3"
CLAUDE = "eu.anthropic.claude-test-v1:0"
KEY_ID, SECRET, SESSION = (
    "MADEUP7Q2X9K4ZR8W1TN",
    "m4deUp9x2Lq7Vz1Rk8Tw3Yb6",
    "s3ss10n7Hq2Zx9Wk4Lm8/Tv+1==",
)
AWS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SESSION_TOKEN": SESSION}
TOKEN = "ya29.made9Up4Tk7Zq2Xw8Lr5Vn1"
_OF_THIS_MACHINE = (
    *AWS,
    *"""AWS_PROFILE AWS_DEFAULT_PROFILE AWS_BEARER_TOKEN_BEDROCK AWS_WEB_IDENTITY_TOKEN_FILE
    AWS_CONTAINER_CREDENTIALS_RELATIVE_URI AWS_CONTAINER_CREDENTIALS_FULL_URI
    GOOGLE_APPLICATION_CREDENTIALS""".split(),
)


def go_offline(monkeypatch, folder):
    """No library finds real credentials, or asks a metadata address for any."""
    for name in _OF_THIS_MACHINE:
        monkeypatch.delenv(name, raising=False)
    for name in (
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "BOTO_CONFIG",
        "CLOUDSDK_CONFIG",
    ):
        monkeypatch.setenv(name, str(folder / name))
    for name in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"):
        monkeypatch.setenv(name, "true")


def is_signed(request, secret=SECRET):
    """Checks a Signature Version 4 as a server does, with none of botocore's code."""
    found = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)",
        request.headers.get("authorization", ""),
    )
    if not found or not found[1].endswith(f"/{REGION}/bedrock/aws4_request"):
        return False
    scope, names, signature = found.groups()
    headers = "".join(f"{name}:{request.headers.get(name)}\n" for name in names.split(";"))
    lines = [request.method, quote(request.path), "", headers, names, _hash(request.text)]
    text = ["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, _hash("\n".join(lines))]
    key = f"AWS4{secret}".encode()
    for step in [*scope.split("/"), "\n".join(text)]:
        key = hmac.digest(key, step.encode(), "sha256")
    return "host" in names.split(";") and key.hex() == signature


def _hash(text):
    return hashlib.sha256(text.encode()).hexdigest()


def reply_to(request, text="", calls=()):
    """In the format of the request, whole or streamed."""
    exchange = Exchange.from_client("POST", request.path, {}, request.text.encode())
    made = [ToolCall(f"call_{n}", *call) for n, call in enumerate(calls)]
    Script(ServedReply(text, made, Finish.STOP, "m-1", Usage(10, 5)))(exchange)
    body = b"".join(chunk.data for chunk in exchange.answer.arrival.chunks)
    return Response(body, headers=exchange.answer.headers | {"content-length": str(len(body))})


def view_of(request):
    return Exchange.from_client("POST", request.path, {}, request.text.encode()).view


def agent(request):
    """A model that looks an order up, and then tells what it found."""
    if request.path.startswith("/model/") and not is_signed(request):
        return Response({"message": f"The signature is wrong: {request.headers}"}, 403)
    last = view_of(request)["messages"][-1]
    if last["role"] == "tool":
        return reply_to(request, f"It is {json.loads(last['content'])['status']}.")
    return reply_to(request, calls=[("find", {"order": last["content"]})])


@functools.cache
def _private_key():
    import trustme

    return trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()


def service_account(token_url):
    account = {"client_email": "tests@made-up.example", "private_key": _private_key()}
    return json.dumps({"type": "service_account", "token_uri": token_url, **account})


def all_written(project, *runs):
    """All output of the runs, and every file that heyllm keeps."""
    files = [path for path in (project.path / ".heyllm").rglob("*") if path.is_file()]
    kept = [path.read_bytes().decode(errors="replace") for path in files]
    return "".join([*kept, *(ran.out + ran.err + ran.stream for ran in runs)])
