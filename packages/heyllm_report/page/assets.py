"""The page's script and styles, each joined into one text, since the page is one file."""

import re
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent
_STYLES = ("base.css", "overview.css", "cases.css", "labelling.css")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([a-z_]+\.js)";\n', re.MULTILINE)


@cache
def script() -> str:
    """Each module follows those that it imports. They share one scope, so names must differ."""
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in modules:
            source = (_HERE / "script" / name).read_text("utf-8")
            for imported in _IMPORT.findall(source):
                add(imported)
            modules[name] = _IMPORT.sub("", source)

    add("main.js")
    return "\n".join(modules.values())


@cache
def styles() -> str:
    return "\n".join((_HERE / "styles" / name).read_text("utf-8") for name in _STYLES)
