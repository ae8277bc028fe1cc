"""Makes one HTTP request."""

from typing import Any

from heyllm_core.matchers.polarity import demands
from heyllm_exec import bodies, web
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
    if not failures and "status" not in expect:
        bodies.refuse_empty(expect, answer.text)
    return Outcome.of(browser.explain(failures), **web.observed(answer))
