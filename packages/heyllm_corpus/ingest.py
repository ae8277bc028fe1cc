"""`heyllm capture` and `heyllm ingest`: one complaint, or a file of them, becomes cases."""

import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal, suggest
from heyllm_core.matchers.paths import MISSING, lookup
from heyllm_core.model.values import Spec
from heyllm_core.tables import formats
from heyllm_core.tables.rows import NotANumber, Row, TableError
from heyllm_core.text import encoding, jsontext
from heyllm_core.text.display import count, show
from heyllm_corpus import case_file, destination
from heyllm_corpus.similarity import NearIndex

_FIELDS = ("input", "expected", "id", "url")
_THRESHOLD = 0.8
_MOST_PROBLEMS = 20


def capture_one(text: str, options: dict[str, Any]) -> None:
    if text == "-":
        text = encoding.decode(sys.stdin.buffer.read(), strict=False).removesuffix("\n")
    if not text.strip():
        raise Refusal("the input is empty; give what the user said")
    where = destination.find(options)
    tags = [tag.strip() for value in options["tags"] for tag in value.split(",") if tag.strip()]
    with case_file.locked(where.config):
        known = list(where.known_cases())
        taken = {str(case.get("name")) for case in known}
        if options["name"] in taken:
            raise Refusal(f"a case is named '{options['name']}' already; choose another --name")
        name = options["name"] or destination.free_name(destination.slug(text) or "captured", taken)
        note = {"note": options["note"]} if options["note"] else {}
        case = destination.build(where, name, text, tags, note)
        is_stub = not destination.has_check(case, where.kind)
        where.append([destination.park(case, where.kind) if is_stub else case])
    lifecycle.tell(f"Captured {where.layer['name']}/{name} in {where.shown}.")
    if is_stub:
        lifecycle.tell(
            "It checks nothing yet, so it is skipped: fill in its TODO, and remove `skip`."
        )
    if twin := next((case for case in known if destination.input_of(case) == text), None):
        lifecycle.say(f"warning: the case '{twin.get('name')}' has the same input")
    where.review()


@dataclass(frozen=True)
class Complaint:
    where: str
    text: str
    facts: dict[str, str]  # whichever of id, url and expected its row has


def digest(text: str) -> str:
    """Equal for texts that differ only in line endings, accents' encoding or outer space."""
    plain = normalize("NFC", text.replace("\r\n", "\n").strip())
    return hashlib.sha256(encoding.encode(plain)).hexdigest()[:16]


def read(file: str, maps: Sequence[str], limit: int | None) -> tuple[list[Complaint], list[str]]:
    """The sound rows, and what is wrong with each of the others."""
    given, name = _paths(maps), "stdin" if file == "-" else file
    paths = {field: field for field in _FIELDS} | given
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    try:
        table = formats.read(data, name, paths.values())
    except TableError as error:
        raise Refusal(f"{name}:{error.line}: {error}") from error
    for wanted in ("input", *given) if table.rows else ():
        if not table.has(paths[wanted]):
            fix = f"for --map {wanted}=PATH, {table.lacking(paths[wanted], list(paths.values()))}"
            raise Refusal(f"{name}:{table.rows[0].line}: no row has '{paths[wanted]}'; {fix}")
    for doubt in table.doubts:
        lifecycle.say(f"warning: {name}:{doubt.line}: {doubt}")
    rows: list[Row | TableError] = [*filter(_is_a_message, table.rows), *table.bad_rows]
    if not rows:
        raise Refusal(f"{name} has no rows")
    complaints, problems = [], []
    for row in sorted(rows, key=lambda row: row.line)[:limit]:
        try:
            if isinstance(row, TableError):
                raise row
            complaints.append(_complaint(row, name, paths))
        except TableError as error:
            problems.append(f"{name}:{error.line}: {error}")
    return complaints, problems


def _is_a_message(row: Row) -> bool:
    """heyllm-tap also prints requests in which no user speaks, such as those for embeddings."""
    is_from_the_tap = row.fields.get("type") in ("call", "relay") and "provider" in row.fields
    is_from_the_tap |= row.fields.get("type") == "service" and "sentHeaders" in row.fields
    is_from_the_tap |= row.fields.get("type") == "tunnel" and "origin" in row.fields
    return not is_from_the_tap or bool(row.fields.get("input"))


def _paths(maps: Sequence[str]) -> dict[str, str]:
    paths = {}
    for pair in (pair for value in maps for pair in re.split(r",(?= *\w+=)", value)):
        field, _, path = (part.strip() for part in pair.partition("="))
        if field not in _FIELDS or not path:
            fix = "write it as FIELD=PATH" if not path else suggest(field, _FIELDS)
            raise Refusal(f"--map {pair}: {fix}")
        paths[field] = path
    return paths


def _complaint(row: Row, file: str, paths: dict[str, str]) -> Complaint:
    found = {field: row.get(path) for field, path in paths.items()}
    if isinstance(found["input"], dict | list):
        kind = jsontext.type_name(found["input"])
        raise TableError(f"'{paths['input']}' is an {kind}; --map the path of its text", row.line)
    texts = {
        k: jsontext.as_text(v)
        for k, v in found.items()
        if v not in (MISSING, None) and not isinstance(v, NotANumber)
    }
    if not (text := texts.pop("input", "")).strip():
        raise TableError(f"the row has no text at '{paths['input']}'", row.line)
    facts = {key: value.strip() for key, value in texts.items() if value.strip()}
    return Complaint(f"{file}:{row.line}", text, facts)


def run(file: str, options: dict[str, Any]) -> None:
    threshold = options["dedup_threshold"]
    if threshold and options["dedup"] == "exact":
        raise Refusal("--dedup-threshold has no effect with --dedup exact; use --dedup near")
    where = destination.find(options)
    rows, problems = read(file, options["map"], options["limit"])
    _judge_problems(problems, skip=options["skip_invalid"] and bool(rows))
    source = options["source_name"] or ("stdin" if file == "-" else Path(file).stem)
    index = NearIndex(threshold or _THRESHOLD) if threshold or options["dedup"] == "near" else None
    with case_file.locked(where.config):
        known = list(where.known_cases())
        groups = _sort(rows, known, index)
        taken = {str(case.get("name")) for case in known}
        cases = [_stub(where, source, group, taken) for group in groups]
        if cases and not options["dry_run"]:
            where.append(cases)
    unknown = sum(map(len, groups))
    invalid = f", {len(problems):,} invalid" if problems else ""
    lifecycle.tell(
        f"{count(len(rows) + len(problems), 'row')}: {len(cases):,} new, "
        f"{unknown - len(cases):,} duplicate, {len(rows) - unknown:,} already known{invalid}"
    )
    if not cases or options["dry_run"]:
        lifecycle.tell(f"Nothing was written{', since this is a dry run' if cases else ''}.")
        return
    lifecycle.tell(
        f"{where.shown} has {count(len(cases), 'more stub')} for layer '{where.layer['name']}'. "
        "To make one run, fill in its TODO and remove `skip`."
    )
    where.review()


def _judge_problems(problems: list[str], *, skip: bool) -> None:
    for problem in problems if skip else problems[:_MOST_PROBLEMS]:
        lifecycle.say(f"warning: skipped {problem}" if skip else problem)
    if problems and not skip:
        bad = count(len(problems), "bad row")
        raise Refusal(f"{bad}, so nothing was written; mend that, or pass --skip-invalid")


def _sort(
    rows: list[Complaint], cases: list[Spec], index: NearIndex | None
) -> list[list[Complaint]]:
    """The rows that the suite lacks, in groups of duplicates."""
    groups: dict[str, list[Complaint]] = {}  # by the first one's digest
    # The digest that a case was imported under outlives edits to its prompt.
    leaders = {str(lookup(case, "source.digest")): "" for case in cases}
    for case in cases:
        leaders |= {digest(text): "" for text in _merged_texts(case)}
        if (text := destination.input_of(case)) and text.strip():
            leaders[digest(text)] = ""
            if index:
                index.match_or_add(f"/{case.get('name')}", text, always_add=True)
    for row in rows:
        if (key := digest(row.text)) not in leaders:
            near = index.match_or_add(key, row.text) if index else None
            leaders[key] = near or key
            if near and near[0] == "/":  # a case of the suite, which is not ours to edit
                leaders[key] = ""
                lifecycle.say(f"{row.where}: left out, being like '{near[1:]}': {show(row.text)}")
        if leaders[key]:
            groups.setdefault(leaders[key], []).append(row)
    return list(groups.values())


def _merged_texts(case: Spec) -> Iterator[str]:
    merged = lookup(case, "source.merged")
    texts = (lookup(entry, "input") for entry in (merged if isinstance(merged, list) else ()))
    return (text for text in texts if isinstance(text, str))


def _stub(
    where: destination.Destination, source: str, group: list[Complaint], taken: set[str]
) -> Spec:
    first, *others = group
    provenance: dict[str, Any] = {"system": source, **first.facts, "digest": digest(first.text)}
    if others:
        entries = (({"input": o.text} if o.text != first.text else {}) | o.facts for o in others)
        merged = [entry for entry in entries if entry]
        provenance |= {"count": len(group)} | ({"merged": merged} if merged else {})
    label = destination.slug(first.facts.get("id", "")) or provenance["digest"][:8]
    name = destination.free_name(f"{destination.slug(source) or 'ingested'}-{label}", taken)
    case = destination.build(where, name, first.text, ["ingested"], {})
    expected = next((row.facts["expected"] for row in group if "expected" in row.facts), None)
    return destination.park(case, where.kind, expected) | {"source": provenance}
