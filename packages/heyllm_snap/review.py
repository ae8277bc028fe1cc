"""The difference between two records, for a person: in a terminal, or in a pull request."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from heyllm_core.model.calls import START_UP
from heyllm_core.model.values import JsonObject
from heyllm_core.text import markdown
from heyllm_core.text.display import count, excerpt, one_line, some

_MOST = 15  # of each sort; --json has all
_LONGEST = 400
_THE_SAME = "The records say the same"


class Item(NamedTuple):
    text: str
    quoted: str = ""  # beneath it


class Section(NamedTuple):
    title: str
    items: Sequence[Item] = ()
    left_out: int = 0
    names: str = ""  # of cases, after the title


def sections(found: JsonObject, *, with_replies: bool) -> list[Section]:
    flips = [_flip(each) for each in found["flipped"]]
    worse = [*map(_move, found.get("worse", ())), *(text for text, is_up in flips if not is_up)]
    better = [*map(_move, found.get("better", ())), *(text for text, is_up in flips if is_up)]
    replies = [Item(each["case"], each["change"]) for each in found.get("replies", ())]
    listed = [
        _section("Edits", [_edit(each) for each in found.get("edits", ())]),
        _section("Worse", worse),
        _section("Better", better),
        Section(f"Replies that only changed: {len(replies):,}", replies) if with_replies else None,
    ]
    shown = [each for each in listed if each and each.items]
    return [*shown, *_counts(found, with_replies=with_replies)]


def _section(title: str, items: Sequence[Item]) -> Section:
    return Section(f"{title}: {len(items):,}", items[:_MOST], max(0, len(items) - _MOST))


def _edit(edit: JsonObject) -> Item:
    cases = edit["cases"]
    where = some(cases) if len(cases) < 3 else count(len(cases), "case")
    how = ", with other figures in each" if edit.get("varies") else ""
    return Item(f"{edit['part']}, in {where}{how}", edit["change"])


def _move(move: JsonObject) -> Item:
    return Item(f"{move['case']}: {move['change']}")


def _flip(flip: JsonObject) -> tuple[Item, bool]:
    about = "  ".join(flip[part] for part in ("case", "criterion") if part in flip)
    text = f"FLIPPED  {about}  ({flip['model']}): {flip['from']} -> {flip['to']}"
    return Item(text), flip["to"] == "pass"


def _counts(found: JsonObject, *, with_replies: bool) -> Iterator[Section]:
    if (replies := found.get("replies")) and not with_replies:
        changed = count(len(replies), "reply", "replies")
        yield Section(f"{changed} only changed; --replies shows how")
    for change in ("added", "removed"):
        if cases := found.get("cases", {}).get(change):
            yield Section(f"{count(len(cases), 'case')} {change}:", names=some(cases))
    if frozen := {each["case"] for each in found.get("calls", ()) if START_UP not in each["case"]}:
        yield Section(f"The frozen calls of {count(len(frozen), 'case')} differ")
    verdicts = ", ".join(f"{len(found[key]):,} {key}" for key in ("flipped", "added", "removed"))
    if any(found[key] for key in ("flipped", "added", "removed")) or "edits" not in found:
        yield Section(f"Verdicts: {verdicts}")


def as_text(listed: Sequence[Section]) -> Iterator[str]:
    if not listed:
        yield _THE_SAME
    for section in listed:
        yield f"{section.title} {section.names}".rstrip()
        for item in section.items:
            yield f"  {excerpt(item.text, _LONGEST)}"
            if item.quoted:
                yield f"    {item.quoted}"
        if section.left_out:
            yield f"  and {section.left_out:,} more; --json has all"
        if section.items:
            yield ""


def as_markdown(listed: Sequence[Section]) -> Iterator[str]:
    yield "## heyllm: what the record says"
    for section in listed or [Section(_THE_SAME)]:
        yield ""
        if not section.items:
            names = markdown.code(section.names, _LONGEST) if section.names else ""
            yield f"{section.title} {names}".rstrip()
            continue
        yield from (f"### {section.title}", "")
        for item in section.items:
            yield f"- {markdown.code(item.text, _LONGEST)}"
            if item.quoted:
                yield f"  - {markdown.code(item.quoted, len(one_line(item.quoted)))}"
        if section.left_out:
            yield f"- and {section.left_out:,} more"
