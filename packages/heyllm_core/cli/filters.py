"""What the tools between lint and the report have in common: their flags, and how they run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from heyllm_core.cli import lifecycle, usage
from heyllm_core.stream.reader import PassThrough, read_lines


@dataclass
class FilterOptions:
    """A tool that does not take one of these flags keeps its default."""

    root: str | None = None
    concurrency: int | None = None
    max_spend: int | None = None
    judgments: str | None = None  # None is "live", and likewise for `calls`
    calls: str | None = None
    resume: bool = False
    probe: bool = False
    changed_only: bool = False
    always: Sequence[str] = ()
    for_record: bool = False
    freeze: str | None = None  # a folder, into which probes too freeze under `update`


def run_filter(files: Sequence[str], consume: Callable[[PassThrough], None]) -> int:
    """The exit code, which is 0 unless an earlier tool said in the stream that it had failed."""
    usage.require_input(files)
    incoming = PassThrough(read_lines(files))
    consume(incoming)
    return lifecycle.NOT_VERIFIED if incoming.upstream_failed else 0
