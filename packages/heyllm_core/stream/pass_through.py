"""The input of a filter that passes a stream on, and so must neither hide nor mend damage."""

from collections.abc import Iterable, Iterator

from heyllm_core.errors import Refusal
from heyllm_core.model.records import Record, is_error
from heyllm_core.stream.reader import Line


class PassThrough:
    def __init__(self, lines: Iterable[Line]) -> None:
        self._lines = lines
        self.upstream_failed = False

    def __iter__(self) -> Iterator[tuple[Record, bytes]]:
        """Each record with its line. Raises Refusal for damage that no earlier tool has owned."""
        empty, is_open = True, False
        for line in self._lines:
            if line.record is None:
                raise Refusal(line.problem)
            empty, kind = False, line.record["type"]
            is_open = kind == "start" or (is_open and kind != "end")
            self.upstream_failed |= is_error(line.record)
            yield line.record, line.raw
        if empty:
            raise Refusal("the input is empty")
        if is_open and not self.upstream_failed:
            raise Refusal("the input stops without its `end`, so records may have been lost")
