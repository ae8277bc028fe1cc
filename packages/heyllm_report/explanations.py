"""The explanations that end a report: what matters most is first, and repeats are folded."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from heyllm_core.model.records import Result
from heyllm_core.model.results import layer_of, telling_attempt
from heyllm_core.model.status import Status
from heyllm_core.text.display import excerpt
from heyllm_core.text.jsontext import digest
from heyllm_report.attention import Rank, cause_of, rank_of
from heyllm_report.blocks import Block, Blocks
from heyllm_report.details import first_failure, location
from heyllm_report.findings import Finding, culprit_key
from heyllm_report.tally import Tally
from heyllm_report.terminal import Style

MOST_ALIKE = 10
_IN_FULL = 5  # reds of one layer, cause and check; the others get a line each
_EFFORT = re.compile(r" \((tried|not asked)[^)]*\)")  # one outage, however often each case tried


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
