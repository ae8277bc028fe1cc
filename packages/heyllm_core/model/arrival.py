"""The body of a response, as it arrived."""

from collections.abc import Sequence
from typing import NamedTuple


class Chunk(NamedTuple):
    seconds: float  # since the request was sent
    data: bytes


class Arrival(NamedTuple):
    chunks: Sequence[Chunk]
    content_type: str = ""
    charset: str | None = None
    broken: str = ""  # how it broke off, if it did
    is_framed: bool = True  # HTTP marked its end; otherwise only the socket closed
