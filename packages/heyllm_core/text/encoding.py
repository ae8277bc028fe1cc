"""Bytes to text, the same way in every locale."""

import codecs

# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class NotText(ValueError):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


def announced(data: bytes) -> str:
    """The encoding that a byte order mark announces, else UTF-8."""
    return next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")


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
