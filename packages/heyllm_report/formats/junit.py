"""JUnit XML. Whatever makes the run NOT VERIFIED is an error there, never a silent zero."""

from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from heyllm_core.model.records import Result
from heyllm_core.model.results import layer_of, place_of
from heyllm_core.model.status import Status
from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import printable
from heyllm_report import findings, plain
from heyllm_report.answer import without_a_red
from heyllm_report.attention import NEEDS_ATTENTION
from heyllm_report.finished import Finished
from heyllm_report.standing import Weight, weight_of

_COUNTED = {
    "tests": "testcase",
    "failures": "testcase/failure",
    "errors": "testcase/error",
    "skipped": "testcase/skipped",
}


def render(run: Finished) -> Iterator[str]:
    root, suites = Element("testsuites", name="heyllm"), {}

    def case(suite: str, name: str, **attributes: object) -> Element:
        if suite not in suites:
            suites[suite] = _add(root, "testsuite", name=suite)
        return _add(suites[suite], "testcase", name=name, classname=suite, **attributes)

    # A viewer shows only failures, so the first red of each finding tells it.
    untold = {each["id"]: each["finding"] for each in run.summary["findings"]}
    for result in run.results():
        group = findings.group_of(result)
        source = dict(place_of(result) or {})
        seconds = result.get("durationMs", 0) / 1000
        name = result.get("name") or result["id"]
        element = case(layer_of(result)["name"], name, time=seconds, **source)
        _fill(element, result, untold.pop(group["id"], "") if group else "")
    for breach in run.evaluation.breaches:
        message = f"eval-gate: {breach['name']} {breach['message']}"
        element = case("eval-gates", breach["name"])
        _add(element, "failure", message, message=message, type="eval-gate")
    for cause in without_a_red(run.tally):
        element = case("heyllm", "no layer is worse than its record")
        _add(element, "failure", cause.text, message=cause.text, type="gate")
    for weakness in run.tally.coverage.faults.findings():
        element = case("faults", f"{weakness.place}: {weakness.outcome}")
        text = "\n".join([weakness.sentence, weakness.scope, weakness.yaml])
        _add(element, "failure", text, message=weakness.sentence, type=weakness.outcome)
    doubts = [
        *run.audit.faults,
        *run.audit.losses,
        *run.evaluation.doubts,
        *run.tally.coverage.doubts(),
    ]
    if run.verdict.exit_code == 2 and (doubts or not root.findall("*/testcase/error")):
        message = "; ".join(run.verdict.reasons)
        element = case("heyllm", "the run was verified")
        _add(element, "error", message, message=message, type="NOT VERIFIED")
    for layer, suite in suites.items():
        compared = [each for each in run.summary["comparisons"] if each["layer"] == layer]
        if compared:
            _add(suite, "system-out", "\n\n".join(map(plain.side_by_side, compared)))
    if len(root):  # A viewer shows a suite's properties above its cases.
        root[0].insert(0, properties := Element("properties"))
        _add(properties, "property", name="headline", value=run.headline)
        _add(properties, "property", name="answer", value="\n".join(run.answer.lines(plain.STYLE)))
    for name, path in _COUNTED.items():
        root.set(name, str(len(root.findall(f"*/{path}"))))
        for suite in root:
            suite.set(name, str(len(suite.findall(path))))
    ElementTree.indent(root)
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: object) -> Element:
    element = SubElement(parent, tag, {key: printable(str(v)) for key, v in attributes.items()})
    element.text = text and printable(text)
    return element


def _fill(case: Element, result: Result, finding: str) -> None:
    status = result["status"]
    facts: JsonObject = {
        key: value
        for key in ("score", "cached", "replayed", "excused")
        if (value := result.get(key))
    }
    if "triage" in result:
        facts |= {
            "triage": result["triage"]["verdict"],
            "confidence": result["triage"]["confidence"],
        }
    if group := findings.group_of(result):
        facts["group"] = group["id"]
    weight = weight_of(result)
    if weight in (Weight.WARN_ONLY, Weight.UNRECORDED):
        facts["warn-only"] = True
    if facts:
        properties = _add(case, "properties")
        for name, value in facts.items():
            _add(properties, "property", name=name, value=value)
    if weight is Weight.EXCUSED:
        _add(case, "skipped", plain.explanation(result), message=plain.one_line(result))
    elif status in NEEDS_ATTENTION:
        tag = "error" if weight in (Weight.UNVERIFIED, Weight.UNWEIGHED) else "failure"
        text = f"{finding}\n\n{plain.explanation(result)}".lstrip("\n")
        _add(case, tag, text, message=plain.one_line(result), type=status)
    elif status != Status.PASS:
        _add(case, "skipped", message=f"{status}: {result.get('reason', '')}".removesuffix(": "))
