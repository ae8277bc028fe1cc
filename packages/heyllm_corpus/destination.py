"""Which file new cases go to, and the shape that its layer gives them."""

import functools
import itertools
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from heyllm_core import kinds
from heyllm_core.cli import lifecycle, programs
from heyllm_core.errors import Refusal, suggest
from heyllm_core.kinds.kind import Kind
from heyllm_core.matchers.match import as_list
from heyllm_core.matchers.paths import lookup
from heyllm_core.model.values import Spec
from heyllm_core.suite import finding
from heyllm_core.suite.finding import DEFAULT_CAPTURE_FILE, find_config
from heyllm_core.suite.templates import as_written, dotted, is_literal, replaced, without_literals
from heyllm_core.text.trees import map_strings
from heyllm_corpus import case_file

SCHEMA_COPY = ".heyllm/schema.json"
_SKIP = "not reviewed; replace each TODO with a check, then remove this line"


@dataclass(frozen=True)
class Destination:
    config: Path
    file: Path
    layer: dict[str, Any]
    defaults: dict[str, Any]

    @property
    def kind(self) -> Kind:
        return kinds.named(self.layer["kind"])

    @property
    def shown(self) -> str:
        return os.path.relpath(self.file)

    def known_cases(self) -> Iterator[dict[str, Any]]:
        """Those of the whole layer, since a reviewed case may have moved to another file."""
        patterns = as_list(self.layer.get("include", []))
        found = (path for p in patterns for path in finding.find_files(self.config.parent, str(p)))
        documents = (case_file.load(path) for path in dict.fromkeys([self.file, *found]))
        for holder in (self.layer, *documents):
            cases = holder.get("cases")
            yield from (c for c in cases if isinstance(c, dict)) if isinstance(cases, list) else ()

    def append(self, cases: list[dict[str, Any]]) -> None:
        case_file.append(self.file, self.kind.name, cases, self.config.parent / SCHEMA_COPY)

    def review(self) -> None:
        """After writing: says why the new cases would not run."""
        if not _includes(self.layer, self.config, self.file):
            path = os.path.relpath(self.file, self.config.parent)
            lifecycle.say(
                f"warning: no layer includes {self.shown} as {self.kind.name} cases, so they "
                f"never run; add {path} to the `include` of layer '{self.layer['name']}'"
            )
        elif programs.lint({"config": self.config}, "--json") is None:
            lifecycle.say(f"warning: {self.shown} was written, but the suite needs the fixes above")


def find(options: dict[str, Any]) -> Destination:
    config = find_config(options["config"])
    content = case_file.load(config)
    try:
        settings = content.get("settings", {}).get("capture", {})
        own = Path(os.path.normpath(config.parent / settings.get("file", DEFAULT_CAPTURE_FILE)))
        layers = {layer["name"]: layer for layer in content["layers"] if layer["kind"]}
        defaults = dict(settings.get("defaults", {}))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        shown = os.path.relpath(config)
        raise Refusal(f"{shown} has no valid layers or settings; see `heyllm validate`") from error
    file = Path(os.path.abspath(options["out"])) if options.get("out") else own
    if file.suffix not in (".yaml", ".yml", ".json") or file == config:
        raise Refusal(f"{os.path.relpath(file)} is no case file; name a .yaml file of its own")
    including = [layer for layer in layers.values() if _includes(layer, config, file)]
    name = options["layer"] or (settings.get("layer") if file == own or not including else None)
    layer = _choose(name, layers, including)
    if other := next((each for each in including if each["kind"] != layer["kind"]), None):
        raise Refusal(
            f"layer '{other['name']}' includes {os.path.relpath(file)} as {other['kind']} cases, "
            f"but '{layer['name']}' is {layer['kind']}; use another file or layer"
        )
    return Destination(config, file, layer, _rebased(defaults, own.parent, file.parent))


def _choose(name: str | None, layers: dict[str, Any], including: list[Any]) -> dict[str, Any]:
    if name is not None and name not in layers:
        raise Refusal(f"no layer is named '{name}'; {suggest(name, layers)}")
    able = [kind.name for kind in kinds.cheapest_first() if kind.message_at]
    fitting = [layer for layer in layers.values() if layer["kind"] in able]
    layer: dict[str, Any] | None = layers[name] if name else next(iter(including or fitting), None)
    if layer is None or layer["kind"] not in able:
        which = f"layer '{layer['name']}' is {layer['kind']}" if layer else "there is none"
        raise Refusal(f"a user's message needs a layer of kind {', '.join(able)}, but {which}")
    return layer


def _includes(layer: dict[str, Any], config: Path, file: Path) -> bool:
    patterns = as_list(layer.get("include", []))
    return any(finding.would_match(config.parent, str(pattern), file) for pattern in patterns)


def _rebased(value: Any, old: Path, new: Path) -> Any:
    """The defaults' `file:` refs start at the capture file, and `--out` may be elsewhere."""

    def rebased(text: str) -> str:
        is_relative = text.startswith("file:") and text[5:6] != "/"
        return f"file:{os.path.relpath(old / text[5:].strip(), new)}" if is_relative else text

    return value if old == new else map_strings(value, rebased)


def build(where: Destination, name: str, text: str, tags: list[str], more: Spec) -> Spec:
    """`more` holds metadata, such as a note."""
    defaults = {k: v for k, v in where.defaults.items() if k not in ("name", "tags")}
    tags = list(dict.fromkeys(["captured", *as_list(where.defaults.get("tags", [])), *tags]))
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    own = where.kind.case_around(as_written(text), defaults)
    return {"name": name, "tags": tags, "capturedAt": now, **more, **own}


def has_check(case: Spec, kind: Kind) -> bool:
    if kind.is_graded:
        return bool(case.get("rubric") or case.get("metrics"))
    return any(block.expect for block in kind.blocks(case))


def park(case: Spec, kind: Kind, expected: str | None = None) -> Spec:
    """Skipped, with a check that a person must finish."""
    if kind.is_graded:
        question = (
            f"Does the reply do this? {expected}" if expected else "TODO: ask what it must do"
        )
        item = {
            "id": "expected",
            "ask": "binary",
            "question": as_written(question),
            "rules": ["TODO: say what counts, and what comes close but does not"],
        }
        others = [each for each in case.get("rubric", ()) if each.get("id") != item["id"]]
        case = case | {"rubric": [*others, item]}
    else:
        assert kind.message_at
        beside_message = kind.message_at[:-1]
        holder = functools.reduce(lambda value, step: value[step], beside_message, cast(Any, case))
        expect = holder.get("expect", {})
        mark = "TODO: text that a good reply holds"
        text = {"$all": [expect["text"], mark]} if "text" in expect else mark
        case = replaced(case, beside_message, holder | {"expect": expect | {"text": text}})
    return {"name": case["name"], "skip": _SKIP} | {k: v for k, v in case.items() if k != "skip"}


def input_of(case: Spec) -> str | None:
    """What the user says in an existing case, if that is one message."""
    places = (dotted(kind.message_at) for kind in kinds.cheapest_first() if kind.message_at)
    for path in ("source.raw", *places):
        text = lookup(case, path)
        if isinstance(text, str) or is_literal(text):
            return str(without_literals(text))
    return None


def slug(text: str, limit: int = 40) -> str:
    words = "-".join(re.findall(r"[^\W_]+", text[: 10 * limit].lower()))
    return words if len(words) <= limit else words[: limit + 1].rsplit("-", 1)[0][:limit]


def free_name(wanted: str, taken: set[str]) -> str:
    """Also takes it."""
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    taken.add(name := next(name for name in names if name not in taken))
    return name
