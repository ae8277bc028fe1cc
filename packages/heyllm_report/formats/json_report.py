"""One JSON document: the summary, the notices and every result."""

from collections.abc import Iterator

from heyllm_core.text.jsontext import as_text
from heyllm_report.finished import Finished


def render(run: Finished) -> Iterator[str]:
    notices = [
        {"level": k[0], "message": k[1], "cases": ids} for k, ids in run.tally.notices.items()
    ]
    head = {
        "version": 1,
        "summary": run.summary,
        "notices": notices,
        "calibrations": run.tally.calibrations,
        "prompts": run.tally.coverage.prompts,
        "mutants": run.tally.coverage.mutants,
    }
    yield as_text(head)[:-1] + ',"results":['
    for number, result in enumerate(run.results()):
        yield (",\n" if number else "\n") + as_text(result)
    yield "\n]}\n"
