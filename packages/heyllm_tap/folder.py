"""The folder of `--record` and `--replay`."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from heyllm_core.errors import Refusal, Unverified
from heyllm_core.exchange.cassette import Asked, ByRequest
from heyllm_core.exchange.exchange import Exchange
from heyllm_core.identity.requests import call_key
from heyllm_core.model.calls import Recording
from heyllm_core.runtime.env_vars import EnvVars
from heyllm_core.store import files, personal
from heyllm_core.store.masking import public_among
from heyllm_core.text import secrets


class FolderCassette(ByRequest):
    """It has a file for each distinct request, so that memory stays flat."""

    def __init__(
        self, folder: Path, env_vars: EnvVars, patterns: Sequence[str], *, is_frozen: bool
    ) -> None:
        """`patterns` are those of `settings.redact`."""
        super().__init__({}, env_vars, f"record it with --record {folder}" if is_frozen else "")
        self._folder, self._patterns = folder, patterns
        self._is_public: dict[str, bool] = {}

    def _find(self, exchange: Exchange) -> Recording | None:
        sent = secrets.mask([exchange.path, exchange.request])
        stand_ins = self._stand_ins_for(sent)
        if not stand_ins or self._file(call_key(exchange.method, sent[0], sent[1], {})).exists():
            return super()._find(exchange)
        path, request = personal.replaced(
            [exchange.path, exchange.request], stand_ins, self._patterns
        )
        found = super()._find(Exchange(exchange.method, path, request))
        return found and personal.replaced(found, {new: old for old, new in stand_ins.items()})

    def _stand_ins_for(self, sent: list[Any]) -> personal.Bindings:
        """Only for what a request holds. The command's tests could not see past any other."""
        found = personal.found_in(sent, self._patterns)
        if new := [each for each in found if each.identity not in self._is_public]:
            public = public_among(new, self._folder, ())
            self._is_public |= {each.identity: each.identity in public for each in new}
        return personal.stand_ins_for(
            found, {each for each, is_so in self._is_public.items() if is_so}
        )

    def _under(self, asked: Asked) -> Sequence[Recording]:
        return _read(self._file(asked.key))

    def _candidates(self, path: str, request: Any) -> Iterable[Recording]:
        return (each for file in sorted(self._folder.glob("*.json")) for each in _read(file))

    def _keep(self, masked: Recording, exchange: Exchange) -> None:
        stand_ins = self._stand_ins_for([masked["path"], masked["request"]])
        masked = personal.replaced(masked, stand_ins, self._patterns)
        file = self._file(call_key(masked["method"], masked["path"], masked["request"], {}))
        files.write(file, {"calls": [*_read(file), masked]}, sort=False)

    def _file(self, key: str) -> Path:
        file = self._folder / f"{key[:20]}.json"
        return file if file.exists() else self._under_other_names.get(key, file)

    @cached_property
    def _under_other_names(self) -> dict[str, Path]:
        """The files that were named on a machine with other secrets, by their key here."""
        firsts = ((each, file) for file in self._folder.glob("*.json") for each in _read(file)[:1])
        keys = ((self._key_of(each), file) for each, file in firsts)
        return {key: file for key, file in keys if key[:20] != file.stem}


def _read(file: Path) -> list[Recording]:
    try:
        return files.recordings_in(file) if file.exists() else []
    except Refusal as error:
        raise Unverified(str(error)) from error
