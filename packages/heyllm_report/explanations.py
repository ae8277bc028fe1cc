"""The explanations that end a report: what matters most is first, and repeats are folded."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from heyllm_core.model.records import Result
from heyllm_core.model.results import layer_of, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.text import jsontext
from heyllm_core.text.display import excerpt
from heyllm_core.text.jsontext import digest
from heyllm_report.attention import Rank, rank_of
from heyllm_report.details import first_failure, location
from heyllm_report.findings import Finding, culprit_key
from heyllm_report.standing import cause_of
from heyllm_report.tally import Tally
from heyllm_report.terminal import Style

_PACKED_TOGETHER = 200
MOST_ALIKE = 10
_IN_FULL = 5  # reds of one layer, cause and check; the others get a line each
_EFFORT = re.compile(r" \((tried|not asked)[^)]*\)")  # one outage, however often each case tried


class Block(NamedTuple):
    text: str
    alike: list[str]  # lines about the cases that are folded under it
    cases: int


class Blocks:
    """They are compressed rather than spooled, so that a full disk still gets its report."""

    def __init__(self, most_alike: int | None) -> None:
        self._most_alike = most_alike
        self._packed: list[bytes] = []
        self._latest: list[tuple[str, str]] = []
        self._alike: dict[str, list[str]] = {}
        self._unshown: Counter[str] = Counter()

    def has(self, key: str) -> bool:
        return key in self._alike

    def add(self, block: str, key: str = "") -> None:
        """Further cases with the same `key` are only listed under it."""
        if key:
            self._alike[key] = []
        self._latest.append((block, key))
        if len(self._latest) >= _PACKED_TOGETHER:
            self._packed.append(zlib.compress(jsontext.dumps(self._latest), 1))
            self._latest = []

    def add_alike(self, key: str, line: str) -> None:
        if len(self._alike[key]) == self._most_alike:
            self._unshown[key] += 1
        else:
            self._alike[key].append(line)

    def __iter__(self) -> Iterator[Block]:
        packs = (jsontext.loads(zlib.decompress(pack)) for pack in self._packed)
        for block, key in chain(chain.from_iterable(packs), self._latest):
            more = [f"    and {self._unshown[key]:,} more"] if key in self._unshown else []
            alike = self._alike.get(key, [])
            yield Block(block, alike + more, 1 + len(alike) + self._unshown[key])


class Explanations:
    def __init__(self, explain: Callable[[Result], str], style: Style, *, verbose: bool) -> None:
        self._explain = explain
        self._style = style
        self._verbose = verbose
        self._blocks: dict[Rank, Blocks] = {}
        self._seen: Counter[str] = Counter()

    def add(self, result: Result) -> None:
        blocks = self._blocks_of(rank_of(result))
        also = "    " + self._style(f"likewise {result['id']}  {location(result)}")
        if result["status"] == Status.UNVERIFIED and not telling_attempt(result).get("text"):
            key = digest([_EFFORT.sub("", f["message"]) for f in result.get("failures", ())])[:16]
        else:
            key = self._key_of_red(result)
            also += f"  {self._style(excerpt(first_failure(result)), 'dim')}"
        if key and blocks.has(key):
            blocks.add_alike(key, also)
        else:
            blocks.add(self._explain(result), key)

    def in_order(self, tally: Tally) -> Iterator[Finding | Block]:
        """Of equal rank, a finding comes before the reds that stand alone."""
        findings: dict[Rank, list[Finding]] = {}
        for finding in tally.findings:
            rank = tally.attention.rank_of_finding(finding.group["id"])
            findings.setdefault(rank, []).append(finding)
        for rank in sorted({*findings, *self._blocks}):
            yield from findings.get(rank, ())
            yield from self._blocks.get(rank, ())

    def _blocks_of(self, rank: Rank) -> Blocks:
        if rank not in self._blocks:
            self._blocks[rank] = Blocks(most_alike=None if self._verbose else MOST_ALIKE)
        return self._blocks[rank]

    def _key_of_red(self, result: Result) -> str:
        """Empty for the first few of a kind, which need no key since nothing folds under them."""
        if self._verbose:
            return ""
        checks = [failure["path"] for failure in result.get("failures", ())][:1]
        kind = [layer_of(result)["name"], result["status"], *_blame(result), checks]
        key = digest(kind)[:16]
        self._seen[key] += 1
        return key if self._seen[key] >= _IN_FULL else ""


def _blame(result: Result) -> list[object]:
    """What triage or a chain concluded. "Likewise" must not pass one case's cause to another."""
    culprit = culprit_key(result["triage"]) if "triage" in result else ""
    is_a_chain = "rerun" in telling_attempt(result)
    conclusion = [failure["message"] for failure in result.get("failures", ())[-1:] if is_a_chain]
    return [cause_of(result), culprit, conclusion]
