"""Makes one HTTP request."""

from typing import Any

from heyllm_core.matchers.polarity import demands
from heyllm_core.stream.records import Record
from heyllm_core.text.jsontext import as_text
from heyllm_exec import bodies, briefs, web
from heyllm_exec.context import Context
from heyllm_exec.outcome import Outcome


def run(spec: dict[str, Any], context: Context) -> Outcome:
    browser, expect = web.Browser(context), spec.get("expect", {})
    answer = browser.send(spec["request"])
    unsaved = web.save(spec.get("save", {}), answer, context.saves)
    # An error page lacks whatever a case forbids, so only a check for presence can accept one.
    only_headers = expect.keys() == {"headers"} and demands(expect["headers"])
    any_status = only_headers or bodies.demands_content(expect)
    failures = web.check(expect, answer, any_status=any_status) + unsaved
    failures = browser.explain(failures, expect)
    if not failures and "status" not in expect:
        bodies.refuse_empty(expect, answer.text)
    wanted = (
        []
        if failures
        else briefs.brief(expect, _asked(spec["request"]), bodies.readable(answer.text))
    )
    return Outcome.of(failures, wanted, **web.observed(answer))


def _asked(request: Record) -> list[Record]:
    """What was sent, without the URL and headers, which may hold credentials."""
    sent = request.get("json", request.get("body"))
    return [] if sent is None else [{"role": "user", "content": as_text(sent)}]
