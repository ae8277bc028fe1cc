"""One offline page. The data goes in as JSON, and the script shows it only ever as text."""

import base64
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from heyllm_core.text import page
from heyllm_core.text.jsontext import as_text
from heyllm_report.finished import Finished
from heyllm_report.page import overview
from heyllm_report.page.cases import Cases

_PAGE = Path(__file__).parents[1] / "page"
_STYLES = ("overview.css", "cases.css", "labelling.css")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([a-z_]+\.js)";\n', re.MULTILINE)


def render(run: Finished) -> Iterator[str]:
    script_hash = base64.b64encode(hashlib.sha256(script().encode()).digest()).decode()
    yield page.head(f"heyllm: {run.headline}", styles(), script_hash)
    yield (
        f"<body><noscript>{run.headline}. The rest of this report needs JavaScript.</noscript>\n"
        # Each body is a line of its own, so that the script need parse only those that it shows.
        '<script type="application/jsonl" id="bodies">'
    )
    cases = Cases(run.tally)
    for result in run.results():
        yield _embedded(cases.body_of(result)) + "\n"
    data = overview.of(run) | cases.rest()
    yield f'</script>\n<script type="application/json" id="data">{_embedded(data)}</script>\n'
    yield f'<script type="module">{script()}</script></body></html>\n'


def _embedded(value: Any) -> str:
    return as_text(value).replace("<", "\\u003c")


@cache
def script() -> str:
    """Each module follows those that it imports. They share one scope, so names must differ."""
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in modules:
            source = (_PAGE / "script" / name).read_text("utf-8")
            for imported in _IMPORT.findall(source):
                add(imported)
            modules[name] = _IMPORT.sub("", source)

    add("main.js")
    return "\n".join(modules.values())


@cache
def styles() -> str:
    return "\n".join((_PAGE / "styles" / name).read_text("utf-8") for name in _STYLES)
