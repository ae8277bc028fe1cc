"""Where a call goes once it is moved to another provider, in each wire format."""

import pytest

from heyllm_core.providers.model import Model
from heyllm_core.runtime.listener import Incoming
from heyllm_core.tap.upstreams import Upstreams

OLD, NEW = "http://old.test", "http://new.test"
AZURE = {"baseUrl": f"{OLD}/openai/deployments/big", "apiVersion": "1"}
VERTEX = "/v1/projects/p/locations/l/publishers/google/models/{}:generateContent"


class Keys:
    get = {"NEW_KEY": "key-of-new"}.get


@pytest.mark.parametrize(
    ("kind", "old", "new", "origin", "target", "url"),
    [
        (
            "openai-compatible",
            {},
            {"baseUrl": f"{NEW}/api/v2"},
            "",
            "/v1/chat/completions",
            "/api/v2/chat/completions",
        ),
        (
            "openai-compatible",
            {"baseUrl": f"{OLD}/gw/v1"},
            {"baseUrl": f"{NEW}/v1"},
            OLD,
            "/gw/v1/responses",
            "/v1/responses",
        ),
        (
            "openai-compatible",
            AZURE,
            {"baseUrl": f"{NEW}/openai/deployments/small", "apiVersion": "2"},
            "",
            "/openai/deployments/big/chat/completions?api-version=1",
            "/openai/deployments/small/chat/completions?api-version=2",
        ),
        (
            "openai-compatible",
            AZURE,
            {"baseUrl": f"{NEW}/v1"},
            OLD,
            "/openai/deployments/big/chat/completions?api-version=1",
            "/v1/chat/completions",
        ),
        ("anthropic", {}, {}, "", "/v1/messages?beta=true", "/v1/messages?beta=true"),
        (
            "gemini",
            {},
            {},
            OLD,
            "/v1beta/models/big:streamGenerateContent?alt=sse&key=key-of-old",
            "/v1beta/models/small:streamGenerateContent?alt=sse",
        ),
        ("vertex", {}, {}, OLD, VERTEX.format("big"), VERTEX.format("small")),
        ("bedrock", {}, {"model": "a.b:0"}, OLD, "/model/big/converse", "/model/a.b%3A0/converse"),
        ("ollama", {}, {}, OLD, "/api/chat", "/api/chat"),
    ],
)
def test_its_address_and_key(kind, old, new, origin, target, url):
    before = Model({"kind": kind, "baseUrl": OLD, "model": "big"} | old, Keys(), None)
    own = {"kind": kind, "baseUrl": NEW, "model": "small", "apiKeyEnv": "NEW_KEY"}
    headers = {"authorization": "Bearer key-of-old", "cookie": "key-of-old", "accept": "*/*"}
    incoming = Incoming("POST", target, headers, b"{}", origin)
    upstreams = Upstreams([before], adds_keys=True)
    call = upstreams.moved_call(before, Model(own | new, Keys(), None), incoming, b"[]")
    assert (call.url, call.body) == (NEW + url, b"[]")
    assert "key-of-new" in str(call.headers) and "key-of-old" not in str(call.headers)
