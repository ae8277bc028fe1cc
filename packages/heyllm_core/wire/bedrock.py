"""Amazon Bedrock's Converse format."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote

from heyllm_core.model.calls import SentMessage
from heyllm_core.model.chat import Attachment, Entry, Message, Reply, Request, Settings, ToolCall
from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext, reasoning
from heyllm_core.text.jsontext import as_text
from heyllm_core.wire import framing
from heyllm_core.wire.contract import (
    Payload,
    ServedReply,
    Vendor,
    endpoint,
    finish_of,
    has_reached,
    present,
    region_of,
    served,
    system_asking_for_json,
)
from heyllm_core.wire.schemas import for_anthropic
from heyllm_core.wire.streams import Event, ModelReader, parts_of, raise_if_error
from heyllm_core.wire.views import call_made, role_of, said, text_of, tool_result

NAME = "bedrock"
PATH = r"/model/.+/converse(-stream)?$"
STREAM_TYPE = framing.FRAMES
TOOLS_WITHIN = "toolConfig"
# A base URL would void an app's signature, and botocore sends no bearer key over plain HTTP.
VENDOR = Vendor("bedrock", "", {}, "AWS_BEARER_TOKEN_BEDROCK", "^/model/| x-amz-date", is_rare=True)
_FINISHES = {
    **dict.fromkeys(("end_turn", "stop_sequence", "tool_use"), Finish.STOP),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), Finish.LENGTH),
    **dict.fromkeys(("guardrail_intervened", "content_filtered"), Finish.REFUSED),
}
_PLAIN_BLOCKS = ("text", "citationsContent", "reasoningContent", "toolUse", "toolResult", "image")
_NO_PARAMETERS = {"type": "object", "properties": {}}


# Asking a provider.


def url(settings: Settings, path: str) -> str:
    if "baseUrl" in settings:
        return endpoint(settings["baseUrl"], path)
    region = region_of(settings)
    domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
    return f"https://bedrock-runtime.{region}.{domain}{path}"


def key_headers(url: str, key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def path_to(settings: Settings, action: str) -> str:
    return f"/model/{quote(settings['model'], safe='')}/{action}"


def build(settings: Settings, request: Request) -> Payload:
    system, turns = system_asking_for_json(request), request.split_system()[1]
    said = [each for each in map(_message, turns, range(len(turns))) if each["content"]]
    form = None
    if request.schema:
        schema = {"name": "response", "schema": as_text(for_anthropic(request.schema))}
        form = {"type": "json_schema", "structure": {"jsonSchema": schema}}
    body = present(
        system=[{"text": system}] if system else None,
        messages=[  # Many of its models insist that the roles take turns.
            {"role": role, "content": [block for each in own for block in each["content"]]}
            for role, own in groupby(said, key=lambda message: message["role"])
        ],
        inferenceConfig=present(maxTokens=request.max_tokens, temperature=request.temperature),
        toolConfig=present(tools=list_tools([dict(tool) for tool in request.tools], [])),
        outputConfig=present(textFormat=form),
    )
    action = "converse-stream" if settings.get("stream") else "converse"
    return Payload(path_to(settings, action), body)


def _message(turn: Entry, number: int) -> JsonObject:
    if isinstance(turn, Message):
        parts = enumerate(turn.parts or [turn.content], 1)
        return {"role": turn.role, "content": [_block(p, f"{number + 1}-{n}") for n, p in parts]}
    if isinstance(turn, Reply):  # It refuses a blank text, even one of its own.
        kept = [block for block in turn.raw if block.get("text", "none").strip()]
        return {"role": "assistant", "content": kept}
    blocks = [
        {"toolResult": {"toolUseId": call.id, "content": [{"text": as_text(result)}]}}
        for call, result in turn.results
    ]
    return {"role": "user", "content": blocks}


def _block(part: str | Attachment, place: str) -> JsonObject:
    if isinstance(part, str):
        return {"text": part}
    media = {"format": part.media_type.partition("/")[2], "source": {"bytes": part.data}}
    if part.kind != "pdf":
        return {part.kind: media}
    # No two documents may have the same name, and a name may hold no dot.
    words = re.findall(r"[A-Za-z0-9-]+", part.name)
    return {"document": media | {"name": " ".join([*words, f"({place})"])}}


def build_embedding(settings: Settings, texts: Sequence[str]) -> Payload:
    """Each family of models has a request of its own."""
    if "titan-embed" in settings["model"]:
        (text,) = texts
        return Payload(path_to(settings, "invoke"), {"inputText": text})
    if "cohere.embed" in settings["model"]:
        body = {"texts": list(texts), "input_type": "search_document"}
        return Payload(path_to(settings, "invoke"), body)
    raise ProviderError("on Bedrock, only Titan's and Cohere's embedding models can be an embedder")


# Reading its reply, whole or streamed.


def parse(body: JsonObject, settings: Settings) -> Reply:
    reason, blocks = body["stopReason"], body["output"]["message"]["content"]
    finish = finish_of(as_text(reason), _FINISHES, settings)
    texts = (
        t for block in blocks for t in block.get("citationsContent", {}).get("content", [block])
    )
    model = served(body.get("trace", {}).get("promptRouter", {}).get("invokedModelId"))
    reply = Reply(
        "".join(each.get("text", "") for each in texts), (), finish, reason, model, blocks
    )
    thoughts = (each.get("reasoningText", {}) for each in _all("reasoningContent", blocks))
    reply.reasoning = reasoning.joined(*(each.get("text") for each in thoughts))
    results = {each["toolUseId"]: each.get("content") for each in _all("toolResult", blocks)}
    for use in _all("toolUse", blocks):
        if use.get("type") == "server_tool_use" or use["toolUseId"] in results:
            reply.add_hosted_call(use["name"], use.get("input"), results.get(use["toolUseId"]))
        else:
            call = ToolCall.parse(use["toolUseId"], use.get("name"), use.get("input"))
            reply.calls = [*reply.calls, call]
    for key in (key for block in blocks for key in block if key not in _PLAIN_BLOCKS):
        reply.add_unread(f"a block with {key}")
    return reply


def _all(key: str, blocks: list[JsonObject]) -> list[JsonObject]:
    return [block[key] for block in blocks if key in block]


def usage(body: JsonObject) -> Usage:
    inputs = ["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"]
    return Usage.of_call(body.get("usage"), inputs, ["outputTokens"])


def is_at_cap(sent: JsonObject, body: JsonObject) -> bool:
    cap = (sent.get("inferenceConfig") or {}).get("maxTokens")
    return has_reached(cap, body.get("usage"), "outputTokens")


def vectors(body: JsonObject) -> list[Any]:
    found = body["embeddings"] if "embeddings" in body else [body["embedding"]]
    return list(found["float"] if isinstance(found, dict) else found)


class Reader(ModelReader):
    def start(self) -> None:
        self._top: JsonObject = {}
        self._blocks: dict[object, JsonObject] = defaultdict(dict)
        self._ending = {"messageStop", "metadata"}  # what is yet to come

    def take(self, event: Event) -> str:
        raise_if_error(event)
        data = event.data
        if event.name in ("messageStop", "metadata"):
            self._top |= data
            self._ending.discard(event.name)
        elif event.name == "contentBlockStart":
            self._blocks[data["contentBlockIndex"]] |= data["start"]
        elif event.name == "contentBlockDelta":
            self._ending.add("messageStop")  # More after an ending shows that it was none.
            for key, piece in data["delta"].items():
                _add(self._blocks[data["contentBlockIndex"]], key, piece)
            return str(data["delta"].get("text", ""))
        elif event.name not in ("messageStart", "contentBlockStop"):
            self._blocks[event.name] = {event.name: data}  # The parser marks it as unread.
        return ""

    def missing_ending(self) -> str | None:
        return " and ".join(sorted(self._ending)) or None

    def body(self) -> JsonObject:
        blocks = [dict(block) for block in self._blocks.values() if block]
        for block in (block for block in blocks if "toolUse" in block):
            text = block["toolUse"].get("input") or "{}"
            block["toolUse"] = block["toolUse"] | {"input": jsontext.loads_or(text, text)}
        return {"output": {"message": {"role": "assistant", "content": blocks}}} | self._top


def _add(block: JsonObject, key: str, piece: Any) -> None:
    if key == "text":
        _append(block, {key: piece})
    elif key == "toolUse":
        _append(block[key], {"input": piece["input"]})
    elif key == "toolResult":
        block[key]["content"] = [*block[key].get("content", ()), *piece]
    elif key == "reasoningContent":
        thought = block.setdefault(key, {})
        is_hidden = "redactedContent" in piece
        _append(thought if is_hidden else thought.setdefault("reasoningText", {"text": ""}), piece)
    elif key != "citation":
        block[key] = piece


def _append(whole: JsonObject, pieces: JsonObject) -> None:
    for key, piece in pieces.items():
        whole[key] = whole.get(key, "") + piece


# Viewing and editing a request.


def read_messages(body: JsonObject) -> Iterator[SentMessage]:
    for message in body["messages"]:
        blocks = message["content"]
        for result in _all("toolResult", blocks):
            parts = [as_text(p["json"]) if "json" in p else p for p in result["content"]]
            yield tool_result(result["toolUseId"], None, text_of(parts))
        calls = [call_made(c["toolUseId"], c["name"], c["input"]) for c in _all("toolUse", blocks)]
        yield from said(role_of(message), blocks, calls)


def add_system(body: JsonObject, text: str) -> None:
    body["system"] = [{"text": text}]


def list_tools(functions: list[JsonObject], built_in: list[JsonObject]) -> list[Any]:
    specs = (
        present(**{key: value for key, value in each.items() if key != "parameters"})
        | {"inputSchema": {"json": each.get("parameters") or _NO_PARAMETERS}}
        for each in functions
    )
    own = ({"systemTool": {"name": each["name"]}} if "name" in each else each for each in built_in)
    return [*({"toolSpec": spec} for spec in specs), *own]


# Answering as a server.


def write_reply(reply: ServedReply) -> JsonObject:
    blocks: list[JsonObject] = [{"text": reply.text}] if reply.text else []
    for call in reply.calls:
        blocks.append({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.args}})
    return {
        "output": {"message": {"role": "assistant", "content": blocks}},
        "stopReason": reply.reason("end_turn", "tool_use", "max_tokens", "content_filtered"),
        **reply.figures("usage", "inputTokens", "outputTokens", "totalTokens"),
        "metrics": {"latencyMs": 0},
        "trace": {"promptRouter": {"invokedModelId": reply.model}},  # No other field names it.
    }


def write_stream(
    body: JsonObject, request: JsonObject, lengths: Sequence[int] = ()
) -> Iterator[tuple[str, Any]]:
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(body["output"]["message"]["content"]):
        place = {"contentBlockIndex": index}
        deltas: list[JsonObject]
        if "text" in block:
            deltas = [{"text": text} for text in parts_of(block["text"], lengths)]
        else:
            use = dict(block["toolUse"])
            deltas = [{"toolUse": {"input": text}} for text in parts_of(as_text(use.pop("input")))]
            yield "contentBlockStart", place | {"start": {"toolUse": use}}
        yield from (("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
        yield "contentBlockStop", place
    yield "messageStop", {"stopReason": body["stopReason"]}
    yield "metadata", {key: body[key] for key in ("usage", "metrics", "trace") if key in body}


def write_error(error: JsonObject) -> tuple[str, Any]:
    return "error", {"type": "internalServerException", "message": error["message"]}
