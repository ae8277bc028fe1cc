"""The images of an HTML report. Each is embedded once, and those of reds come first."""

import re
from pathlib import Path

from heyllm_core.errors import Unverified
from heyllm_core.model.media import Media, media_in
from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of
from heyllm_core.store.media import MediaStore
from heyllm_core.text.display import count

_ROOM = 40_000_000  # characters


class Gallery:
    def __init__(self) -> None:
        self._wanted: dict[str, tuple[bool, Path, Media]] = {}
        self._left_out = 0

    def add(self, result: Result, shown: object, is_favoured: bool) -> None:
        root = Path(case_of(result).get("root", "."))
        for media in media_in(shown):
            is_image = re.fullmatch(r"image/[a-z]+", str(media["mediaType"]))
            if is_image and (is_favoured or str(media["sha256"]) not in self._wanted):
                self._wanted[str(media["sha256"])] = is_favoured, root, media

    def urls(self) -> dict[str, str]:
        """By hash."""
        urls, room = {}, _ROOM
        for _, root, media in sorted(self._wanted.values(), key=lambda each: not each[0]):
            try:
                url = MediaStore(root).attachment(media).url if room > 0 else ""
            except Unverified:
                url = ""
            room -= len(url)
            self._left_out += not url
            urls[media["sha256"]] = url
        return urls

    def notes(self) -> list[str]:
        said = f"{count(self._left_out, 'image')} could not be found, or did not fit on this page."
        return [said] if self._left_out else []
