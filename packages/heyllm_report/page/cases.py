"""The cases of a page. Bodies are written as they come, and only the rows are kept."""

from collections.abc import Iterator
from typing import Any

from heyllm_core.model.records import Result
from heyllm_core.model.results import case_of, layer_of
from heyllm_core.model.status import RED
from heyllm_core.model.values import JsonObject
from heyllm_core.text.jsontext import digest
from heyllm_report.attention import NEEDS_ATTENTION, rank_of
from heyllm_report.correction.judged import judged_in
from heyllm_report.page import case, labelling
from heyllm_report.page.baseline import BaselineLines
from heyllm_report.page.gallery import Gallery
from heyllm_report.page.trimming import Trimmer
from heyllm_report.tally import Tally
from heyllm_report.wording import natural

_LIKELY_LABELLED = 300  # The first cases of the sample get as much room as reds do.


class Cases:
    def __init__(self, tally: Tally) -> None:
        self._population = tally.population
        self._drawn_first = set(tally.population.order[:_LIKELY_LABELLED])
        favoured = sum(tally.statuses[status] for status in NEEDS_ATTENTION)
        self._trimmer = Trimmer(tally.statuses.total(), favoured + len(self._drawn_first))
        self._gallery, self._baselines = Gallery(), BaselineLines()
        self._rows: list[tuple[Any, JsonObject]] = []
        self._shared: dict[str, int] = {}  # Thousands of cases may have one system prompt.
        self._texts: list[str] = []
        self._roots: set[str] = set()

    def body_of(self, result: Result) -> JsonObject:
        body, judged = case.body(result), judged_in(result)
        if result["status"] in RED:
            body["baseline"] = self._baselines.of(result)
        if judged:
            body["card"] = labelling.card(result)
        is_favoured = result["status"] in NEEDS_ATTENTION or result["id"] in self._drawn_first
        self._gallery.add(result, body, is_favoured)
        for line in _lines_of(body):
            if line.get("shared"):
                self._share(line, is_favoured)
        fitted = self._trimmer.fitted(body, is_favoured)
        if judged:
            fitted["card"]["isCut"] = fitted["card"] != body["card"]
            fitted["label"] = labelling.label(result, judged)
        place = rank_of(result), layer_of(result)["position"], natural(result["id"])
        row = case.row(result) | {"body": len(self._rows)}
        self._rows.append((place, row | ({"isJudged": True} if judged else {})))
        self._roots.add(case_of(result).get("root", "."))
        return fitted

    def rest(self) -> JsonObject:
        """Ask once every body has been made."""
        return {
            "rows": [row for _, row in sorted(self._rows, key=lambda each: each[0])],
            "texts": self._texts,
            "images": self._gallery.urls(),
            "project": digest(sorted(self._roots))[:16],
            "sample": self._population.sample,
            "order": self._population.order,
            "limits": [*self._trimmer.notes(), *self._gallery.notes()],
        }

    def _share(self, line: JsonObject, is_favoured: bool) -> None:
        key = digest(line["text"])
        if key not in self._shared:
            self._shared[key] = len(self._texts)
            self._texts.append(self._trimmer.shared(line["text"], is_favoured))
        line |= {"text": "", "shared": self._shared[key]}


def _lines_of(body: JsonObject) -> Iterator[JsonObject]:
    yield from body["before"]
    yield from body.get("baseline", ())
    for attempt in body["attempts"]:
        yield from attempt["lines"]
