"""Bytes to text, the same way in every locale."""

import json


class NotText(ValueError):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


def announced(data: bytes) -> str:
    """The encoding that a byte order mark announces, else UTF-8."""
    name = json.detect_encoding(data)
    # Its other answers are guesses from NUL bytes, which a command may well print.
    return name if name in ("utf-16", "utf-32") else "utf-8-sig"


def decode(data: bytes, *, strict: bool = True) -> str:
    """Text without its byte order mark, and with CRLF as LF."""
    encoding = announced(data)
    try:
        text = data.decode(encoding, "strict" if strict else "replace")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        name = encoding.removesuffix("-sig").upper()
        byte = error.object[error.start]
        raise NotText(f"byte 0x{byte:02x} is not {name}; save the file as UTF-8", line) from error
    return text.replace("\r\n", "\n")


def encode(text: str) -> bytes:
    """UTF-8 for a child process or a server, which has no way to spell a lone surrogate."""
    return text.encode(errors="backslashreplace")
