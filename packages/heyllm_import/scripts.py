"""The code that an imported suite needs: checks and providers, in Python and JavaScript."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from heyllm_core.text.display import printable
from heyllm_import.keys import Keys
from heyllm_import.source import At, NotCarried

_SUPPORT = Path(__file__).with_name("support")


class Script(NamedTuple):
    file: str
    head: str
    needs: tuple[str, ...]  # the files of `support/` that are copied beside it


PYTHON_CHECKS = Script(
    "checks.py",
    '"""Assertions from promptfoo that are code."""\n\nimport json\n\n'
    "from imported import check_support as support\nfrom imported import measures\n",
    ("calling.py", "check_support.py", "measures.py"),
)
JAVASCRIPT_CHECKS = Script(
    "checks.cjs",
    '// Assertions from promptfoo that are code.\nconst support = require("./support.cjs");\n',
    ("support.cjs",),
)
PYTHON_PROVIDERS = Script(
    "providers.py",
    '"""Providers from promptfoo that are code."""\n\n'
    "from imported import provider_support as support\n",
    ("calling.py", "provider_support.py"),
)
JAVASCRIPT_PROVIDERS = Script(
    "providers.cjs",
    "// Providers and prompts that need Node.js. provider_support.py calls them.\n"
    'const support = require("./support.cjs");\n',
    ("support.cjs",),
)


class Scripts:
    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._functions: dict[Script, dict[str, tuple[str, str]]] = {}
        self._numbers: Counter[tuple[Script, str]] = Counter()

    def need(self, script: Script) -> None:
        self._functions.setdefault(script, {})

    def add(self, script: Script, stem: str, after: str, origin: At, above: str = "") -> str:
        """Adds a function unless it is there, and gives its name, which goes between the parts."""
        functions = self._functions.setdefault(script, {})
        before = above + ("def " if script.file.endswith(".py") else "exports.")
        if (key := before + after) not in functions:
            if self._keys.are_in(key):
                raise NotCarried(origin, "a key is written in it; read that from the environment")
            self._numbers[script, stem] += 1
            name = f"{stem}_{self._numbers[script, stem]}"
            mark = "#" if script.file.endswith(".py") else "//"
            place = printable(" ".join(f"{origin.file.name}:{origin.line}".split()))
            functions[key] = name, f"{mark} From {place}\n{before}{name}{after}\n"
        return functions[key][0]

    def files(self) -> Iterator[tuple[str, str]]:
        for script, functions in self._functions.items():
            gap = "\n\n" if script.file.endswith(".py") else "\n"
            if functions:
                codes = (code for _, code in functions.values())
                yield script.file, gap.join([script.head, *codes])
            for name in script.needs:
                yield name, (_SUPPORT / name).read_text("utf-8")
