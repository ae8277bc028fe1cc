"""Images, PDFs and audio in messages. Records name them by hash, and never hold their bytes."""

from collections.abc import Iterator
from typing import Any, TypedDict, cast

KINDS = ("image", "pdf", "audio")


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
    if is_media(value):
        yield cast(Media, value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from media_in(item)
