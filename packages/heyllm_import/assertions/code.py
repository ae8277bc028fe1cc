"""Assertions that are code, or that need code here. Each becomes a `$check`."""

import ast
import json
import re
import textwrap
import warnings
from typing import Any

from heyllm_core.model.values import JsonObject
from heyllm_core.text.display import show
from heyllm_import import javascript, scripts
from heyllm_import.assertions.assertion import Assertion, CannotFail, Check
from heyllm_import.source import At, NotCarried, script_in

TYPES = ("javascript", "python")
_ONLY_IN_PROMPTFOO = re.compile(
    r"""\bcontext(?:\??\.|\[['"]|\.get\(['"])(provider|providerResponse|logProbs|metadata|trace)\b"""
)
_READS_THE_TEST = re.compile(r"""\bcontext\??\.test\b|['"]test['"]|[{,]\s*test\s*[,}]""")
_ALWAYS_TRUE = re.compile(r"(return\s+)?(true|True|1|1\.0);?")


def translate(assertion: Assertion) -> Check:
    written, workspace = assertion.at.get("value"), assertion.setting.workspace
    script = script_in(written.value) if written.is_file else None
    file = written.files(script[0])[0] if script else None
    source = written.text_of(file) if file else assertion.text()
    _refuse_other_fields(assertion, source, written)
    is_true = _ALWAYS_TRUE.fullmatch(source.strip()) and assertion.threshold(0) <= 1
    if is_true and not assertion.is_negated:
        raise CannotFail("its code is always true")
    options = _own_options(assertion, source)
    if script and file and file.suffix == ".py":
        found = f"support.from_file({workspace.from_root(file)!r}, {script[1] or 'get_assert'!r})"
        return in_python(assertion, f"return {found}(output, context)", options)
    if script or assertion.type == "javascript":
        function = javascript.function_of(written.value if script else source, written, workspace)
        return in_javascript(assertion, function, options)
    return in_python(assertion, source if "\n" in source else f"return {source}", options)


def in_javascript(assertion: Assertion, function: str, own: JsonObject | None = None) -> Check:
    options = _options(assertion) | (own or {})
    fields = [f"{key}: {json.dumps(value)}" for key, value in options.items()]
    if names := _transforms(assertion):
        fields.append(f"transforms: [{', '.join(f'exports.{name}' for name in names)}]")
    given = f", {{ {', '.join(fields)} }}" if fields else ""
    after = f" = support.assertion({function}{given});"
    return _added(assertion, scripts.JAVASCRIPT_CHECKS, after)


def in_python(assertion: Assertion, body: str, own: JsonObject | None = None) -> Check:
    options = _options(assertion) | (own or {})
    if names := _transforms(assertion):
        options["transforms"] = names
    above = f"@support.assertion({', '.join(f'{k}={v!r}' for k, v in options.items())})\n"
    after = f"(output, context):\n{textwrap.indent(body.rstrip(), '    ')}"
    try:
        with warnings.catch_warnings(action="ignore"):
            # Unlike parsing alone, this finds all that would stop the whole file from loading.
            compile(ast.parse(f"{above}def _{after}"), "", "exec")
    except (SyntaxError, ValueError) as error:
        raise assertion.refusal("is not valid Python") from error
    return _added(assertion, scripts.PYTHON_CHECKS, after, above)


def _added(assertion: Assertion, script: scripts.Script, after: str, above: str = "") -> Check:
    stem = assertion.at.get("type").value.replace("-", "_")
    name = assertion.setting.workspace.scripts.add(script, stem, after, assertion.at, above)
    # A reply that only calls tools has no text to check.
    key = "toolCalls" if assertion.setting.subject.tools else "text"
    return Check({key: {"$check": f"{script.file}:{name}"}})


def wanted(assertion: Assertion) -> JsonObject:
    """The option that tells what was asked for, where the code itself gives no reason."""
    value = assertion.value()
    return {"wanted": assertion.at.get("type").value + ("" if value is None else f" {show(value)}")}


def _options(assertion: Assertion) -> JsonObject:
    subject = assertion.setting.subject
    options = {
        "negated": assertion.is_negated,
        "tools": bool(subject.tools),
        "parses": subject.parses,
        "response": subject.is_own_code,
    }
    return {key: value for key, value in options.items() if value}


def _own_options(assertion: Assertion, source: str) -> JsonObject:
    options: dict[str, Any] = {}
    if assertion.at.get("threshold").value is not None:
        options["threshold"] = assertion.threshold()
    if assertion.least:
        options["least"] = assertion.least
    if config := assertion.at.get("config").plain():
        options["config"] = config
    if _READS_THE_TEST.search(source):
        test = assertion.setting.test
        options["test"] = {
            "description": test.get("description").plain(),
            "vars": assertion.setting.values,
            "metadata": {name: each.plain() for name, each in test.metadata.items()},
        }
    return options


def _transforms(assertion: Assertion) -> list[str]:
    names, workspace = [], assertion.setting.workspace
    for at in assertion.transforms:
        _refuse_other_fields(assertion, at.text("a transform"), at)
        after = f" = {javascript.function_of(at.value, at, workspace)};"
        names.append(workspace.scripts.add(scripts.JAVASCRIPT_CHECKS, "transform", after, at))
    return names


def _refuse_other_fields(assertion: Assertion, source: str, at: At) -> None:
    given = ("providerResponse", "metadata") if assertion.setting.subject.is_own_code else ()
    for name in _ONLY_IN_PROMPTFOO.findall(source):
        if name not in given:
            raise NotCarried(at, f"its code reads context.{name}, which only promptfoo has")
