"""What every provider takes and returns, whatever its wire format."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypedDict

from heyllm_core.model.provider_error import ProviderError
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Tokens
from heyllm_core.text import jsontext
from heyllm_core.text.trees import nodes

KINDS = ("image", "pdf", "audio")
Settings = Mapping[str, Any]  # a provider's keys from heyllm.yaml, and its `name`


class Chunk(NamedTuple):
    seconds: float  # since the request was sent
    data: bytes


class Arrival(NamedTuple):
    chunks: Sequence[Chunk]
    content_type: str = ""
    charset: str | None = None
    broken: str = ""  # how it broke off, if it did
    is_framed: bool = True  # HTTP marked its end; otherwise only the socket closed

    @property
    def body(self) -> bytes:
        return b"".join(chunk.data for chunk in self.chunks)


class Media(TypedDict):
    kind: str
    file: str  # from the project root
    mediaType: str
    sha256: str


Content = str | list[str | Media]  # a message of a resolved case


def is_media(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == Media.__annotations__.keys()


def text_in(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part for part in content if isinstance(part, str))


def media_in(value: Any) -> Iterator[Media]:
    """All that a message or any part of a record names, in order."""
    return filter(is_media, nodes(value))


@dataclass
class ToolCall:
    id: str | None
    name: str
    args: Any
    malformed: bool = False  # `args` is what the model sent in place of a JSON object
    acted: bool = False  # an agent has carried it out itself
    result: Any = None  # what it got, if it says so

    @classmethod
    def parse(cls, call_id: Any, name: Any, arguments: Any) -> Self:
        if not isinstance(name, str) or not name:
            raise ProviderError("the reply holds a tool call without a name")
        args = {} if arguments in (None, "") else arguments
        if isinstance(args, str):
            args = {} if args.strip() in ("", "null") else jsontext.loads_or(args, None)
        malformed = not isinstance(args, dict)
        return cls(call_id, name, arguments if malformed else args, malformed)


@dataclass(frozen=True)
class Attachment:
    kind: str  # image, pdf or audio
    name: str
    media_type: str
    data: str = field(repr=False)  # in Base64

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


@dataclass
class Message:
    role: str  # system, user or assistant
    content: str
    name: str | None = None  # of who speaks; only some formats carry it
    parts: Sequence[str | Attachment] = ()  # in order, if it has more than the text of `content`


@dataclass
class Reply:
    text: str
    calls: Sequence[ToolCall] = ()
    finish: Finish = Finish.STOP
    reason: str | None = None  # the provider's own word for how it ended
    model: str | None = None  # the version that was served
    raw: Any = None  # the turn as it came, with the signatures that must be sent back
    paused: bool = False  # the provider wants it sent back so that it can go on
    seconds: float = 0.0
    acted: bool = False  # an agent carried out all of its calls, and this is its answer
    reasoning: str = ""
    first_text_seconds: float | None = None  # if it was streamed
    doubt: str = ""  # why it may not be all there, though nothing says so
    context: Any = None  # what an app retrieved for it
    tokens: Tokens | None = None
    data: Any = None  # what else a function tells its checks
    hosted: Sequence[ToolCall] = ()  # calls that are no function calls, and get no result from us
    listed_tools: Sequence[str] = ()  # those that an MCP server offered it through the provider
    commentary: str = ""  # what it told the user on the way to its answer
    unread: Sequence[str] = ()  # what else it holds, or hides, that may be a call

    def add_hosted_call(self, name: str, args: Any, result: Any = None) -> None:
        call = ToolCall.parse(None, name, args)
        call.result = result
        self.hosted = [*self.hosted, call]

    def add_listed_tools(self, tools: Sequence[Mapping[str, Any]] | None) -> None:
        self.listed_tools = [*self.listed_tools, *(tool["name"] for tool in tools or ())]

    def add_unread(self, what: str) -> None:
        self.unread = list(dict.fromkeys([*self.unread, what]))


@dataclass
class ToolResults:
    results: Sequence[tuple[ToolCall, Any]]


Entry = Message | Reply | ToolResults


@dataclass
class Session:
    """What lasts for one attempt at the user's endpoint."""

    client: Any = None  # that of `providers.client`, once a request has been sent
    needs_calls: bool = False  # the case checks tool calls


@dataclass
class Request:
    turns: Sequence[Entry]
    system: str | None = None
    tools: Sequence[Mapping[str, Any]] = ()
    temperature: float | None = None
    max_tokens: int | None = None
    json: bool = False
    schema: Mapping[str, Any] | None = None
    session: Session = field(default_factory=Session)
    data: Mapping[str, Any] | None = None  # only for a function or an endpoint

    def split_system(self) -> tuple[str, list[Entry]]:
        """All system text and the other turns, for formats that keep the two apart."""
        inline = [t for t in self.turns if isinstance(t, Message) and t.role == "system"]
        texts = filter(None, [self.system, *(turn.content for turn in inline)])
        return "\n\n".join(texts), [turn for turn in self.turns if turn not in inline]
