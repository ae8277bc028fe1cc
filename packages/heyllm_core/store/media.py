"""Holds each image, PDF or sound once, under its hash.

A run copies it to local/media, so that a saved stream outlives an edit to the file. A baseline
moves it to media/, which is committed, so that triage can send the old one on a fresh clone.
"""

import base64
import contextlib
import functools
import hashlib
import os
import re
import threading
import time
from pathlib import Path
from typing import Any

from heyllm_core.errors import Refusal, Unverified
from heyllm_core.model.chat import Attachment, Media, media_in
from heyllm_core.store import files
from heyllm_core.store.local import local_folder

_LARGEST = 20 * 1024 * 1024
_DAYS_KEPT = 30
_TYPES = {
    "image": ("image/png", "image/jpeg", "image/gif", "image/webp"),
    "pdf": ("application/pdf",),
    "audio": ("audio/wav", "audio/mpeg", "audio/flac", "audio/ogg", "audio/aac", "audio/mp4"),
}
_WANTED = {
    "image": "a PNG, JPEG, GIF or WebP image",
    "pdf": "a PDF",
    "audio": "WAV, MP3, FLAC, Ogg or AAC audio",
}
_USUAL_NAMES = {
    "image/apng": "image/png",
    "audio/x-wav": "audio/wav",
    "audio/x-flac": "audio/flac",
    "audio/m4a": "audio/mp4",
}
_lock = threading.Lock()


class MediaStore:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.committed = root / ".heyllm/media"
        self._local = root / ".heyllm/local/media"

    def describe(self, kind: str, path: Path) -> Media:
        """Raises Unverified unless the file is fit to be sent as this kind."""
        name = os.path.relpath(path, self._root) if "\0" not in str(path) else repr(str(path))
        try:
            status = path.stat()
            if not path.is_file():
                raise Unverified(f"{name} is not a file")
            if not status.st_size:
                raise Unverified(f"{name} is empty; restore it")
            if status.st_size > _LARGEST:
                raise Unverified(f"{name} is larger than {_LARGEST >> 20} MiB; make it smaller")
            media_type, digest = _inspected(path, status.st_size, status.st_ctime_ns)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            fix = "paths start at the folder of the YAML file"
            raise Unverified(f"cannot read {name}: {cause}; {fix}") from error
        if media_type not in _TYPES[kind]:
            raise Unverified(f"{name} is not {_WANTED[kind]}; {_fix_for(media_type)}")
        return {"kind": kind, "file": name, "mediaType": media_type, "sha256": digest}

    def read(self, media: Media) -> bytes:
        name = name_of(media)
        for path in (self.committed / name, self._local / name, self._root / media["file"]):
            with contextlib.suppress(OSError, ValueError):
                if path.is_file() and path.stat().st_size <= _LARGEST:
                    data = path.read_bytes()
                    if hashlib.sha256(data).hexdigest() == media["sha256"]:
                        return data
        raise Unverified(
            f"{media['file']} has changed or gone, and its earlier version is not stored; if a "
            "baseline names it, commit .heyllm/media too"
        )

    def attachment(self, media: Media) -> Attachment:
        fields = media["kind"], media["file"], media["mediaType"], media["sha256"]
        return _attachment(self._root, *fields)

    def keep(self, value: Any, source: "MediaStore | None" = None) -> None:
        """Copy all that `value` names. A run can do without the copies."""
        for media in media_in(value):
            path = self._local / name_of(media)
            with _lock, contextlib.suppress(OSError, Refusal, Unverified):
                if path.exists():
                    path.touch()
                elif not (self.committed / path.name).exists():
                    self._make_room()
                    files.replace(path, (source or self).read(media))

    def freeze(self, value: Any) -> None:
        """Move all that `value` names to the committed folder."""
        for media in media_in(value):
            if not (path := self.committed / name_of(media)).exists():
                try:
                    files.replace(path, self.read(media))
                except Unverified as error:
                    raise Refusal(f"cannot freeze a baseline: {error.message}") from error
                (self._local / path.name).unlink(missing_ok=True)

    def _make_room(self) -> None:
        local_folder(self._root)
        self._local.mkdir(exist_ok=True)
        for old in self._local.iterdir():
            if old.stat().st_mtime < time.time() - _DAYS_KEPT * 86400:
                old.unlink(missing_ok=True)


def name_of(media: Media) -> str:
    """Only letters and digits get into it, since a stream may have been edited."""
    parts = media["sha256"], str(media["mediaType"]).rpartition("/")[2].replace("mpeg", "mp3")
    return ".".join(re.sub(r"[^a-z0-9]", "", str(part)) for part in parts)


@functools.lru_cache(maxsize=1024)
def _inspected(path: Path, _size: int, _changed: int) -> tuple[str, str]:
    import filetype

    data = path.read_bytes()
    found = "git-lfs" if data.startswith(b"version https://git-lfs") else filetype.guess_mime(data)
    return _USUAL_NAMES.get(found, found or ""), hashlib.sha256(data).hexdigest()


@functools.lru_cache(maxsize=8)
def _attachment(root: Path, kind: str, file: str, media_type: str, digest: str) -> Attachment:
    data = MediaStore(root).read(Media(kind=kind, file=file, mediaType=media_type, sha256=digest))
    return Attachment(kind, os.path.basename(file), media_type, base64.b64encode(data).decode())


def _fix_for(media_type: str) -> str:
    if media_type == "git-lfs":
        return "it is a Git LFS pointer, so run `git lfs pull`"
    if kind := next((kind for kind, types in _TYPES.items() if media_type in types), None):
        return f"it is {media_type}, so write `{kind}`"
    return f"it is {media_type}, so convert it" if media_type else "its first bytes say otherwise"
