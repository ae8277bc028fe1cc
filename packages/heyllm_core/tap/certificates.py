"""The CA that lets the tap read TLS. It is made in memory, and only our children trust it."""

import functools
import os
import shutil
import ssl
import tempfile
import threading
from pathlib import Path

import certifi
import trustme

from heyllm_core.cli import lifecycle
from heyllm_core.runtime.network import CA_VARIABLES, NODES_CA_VARIABLE, Network

_lock = threading.Lock()


def variables(network: Network) -> dict[str, str]:
    """Each names a file with our CA, and with those that its clients would have trusted."""
    own = dict(network.ca_files)
    # requests falls back on curl's variable, and botocore on that of requests.
    fallbacks = {
        "REQUESTS_CA_BUNDLE": own.get("CURL_CA_BUNDLE"),
        "AWS_CA_BUNDLE": own.get("REQUESTS_CA_BUNDLE"),
        "CURL_CA_BUNDLE": own.get("SSL_CERT_FILE"),
    }
    usual = tuple(filter(None, [certifi.where(), ssl.get_default_verify_paths().cafile]))
    with _lock:
        found = {}
        for name in CA_VARIABLES:
            file = own.get(name) or fallbacks.get(name)
            found[name] = _bundle((file,) if file else usual)
        extra = own.get(NODES_CA_VARIABLE)
        return found | {NODES_CA_VARIABLE: _bundle((extra,) if extra else ())}


def context_for(host: str) -> ssl.SSLContext:
    with _lock:
        return _context_for(host)


@functools.cache
def _authority() -> trustme.CA:
    return trustme.CA(organization_name="heyllm tap")


@functools.cache
def _context_for(host: str) -> ssl.SSLContext:
    issued = _authority().issue_cert(host)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    context.num_tickets = 0  # They cost more to make than the few clients that use them save.
    # `ssl` takes a key only from a path, and that of a pipe keeps it off the disk.
    pipes = [_piped(each.bytes()) for each in (issued.cert_chain_pems[0], issued.private_key_pem)]
    try:
        context.load_cert_chain(f"/dev/fd/{pipes[0]}", f"/dev/fd/{pipes[1]}")
    finally:
        for pipe in pipes:
            os.close(pipe)
    return context


def _piped(data: bytes) -> int:
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(data)
    return reading


@functools.cache
def _bundle(files: tuple[str, ...]) -> str:
    parts = [*(Path(file).read_bytes() for file in files), _authority().cert_pem.bytes()]
    with tempfile.NamedTemporaryFile(suffix=".pem", dir=_folder(), delete=False) as bundle:
        bundle.write(b"\n".join(parts))
    return bundle.name


@functools.cache
def _folder() -> str:
    folder = tempfile.mkdtemp(prefix="heyllm-ca-")
    lifecycle.at_exit(lambda: shutil.rmtree(folder, ignore_errors=True))
    return folder
