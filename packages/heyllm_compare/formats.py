"""A conclusion for a terminal, a pull request or a browser. Foreign text stays text in each."""

from collections.abc import Iterator

from heyllm_compare.wording import Rows, Worded, worded
from heyllm_core.model.values import JsonObject
from heyllm_core.text import jsontext, markdown, page
from heyllm_core.text.display import excerpt, in_columns, one_line

REPORTS = ("json", "html", "markdown")
_FLIPS_IN_A_TERMINAL, _FLIPS_IN_A_COMMENT = 5, 20
_TONES = {0: "pass", 1: "fail", 2: "unverified"}
_STYLES = """
.wide { overflow-x: auto; }
table { margin: 0 0 12px; border-collapse: collapse; overflow-wrap: normal; }
th, td { padding: 4px 18px 4px 0; border-bottom: 1px solid var(--line); text-align: left; }
dl { margin: 0 0 20px; }
dt { margin: 6px 0 2px; color: var(--soft); }
dd { margin: 0; }
"""


def render(form: str, found: JsonObject) -> str:
    if form == "json":
        return jsontext.as_text(found) + "\n"
    if form == "html":
        return "".join(_html(worded(found), _TONES[found["exitCode"]]))
    if form == "markdown":
        return "".join(_markdown(worded(found)))
    return "".join(f"{one_line(line)}\n" for line in _console(worded(found)))


def _console(words: Worded) -> Iterator[str]:
    yield from (words.title, *words.cases)
    for table in words.tables:
        yield from ("", *in_columns(table))
    shown = words.flips[:_FLIPS_IN_A_TERMINAL]
    yield from ("", "Flipped:") if shown else ()
    for flip in shown:
        yield f"  {flip.id}  {flip.facts}"
        rows = [[f"{label}:", excerpt(text, 160)] for label, text in flip.rows]
        yield from (f"  {line}" for line in in_columns(rows))
    if len(shown) < len(words.flips):
        yield "  and more; --report html shows them"
    if moved := _only_moved(words, len(shown)):
        yield from ("", "Moved most:", *in_columns(moved))
    yield from ("", *words.notes, f"{words.headline}: {words.reason}")


def _only_moved(words: Worded, flips: int) -> Rows:
    """Without the cases that are shown among so many flips."""
    shown = {flip.id for flip in words.flips[:flips]}
    return [row for row in words.moved if row[0] not in shown]


def _markdown(words: Worded) -> Iterator[str]:
    yield f"## heyllm compare: {words.headline}\n\n"
    for line in (words.title, words.reason, *words.cases, *words.notes):
        yield f"- {markdown.code(line, 600)}\n"
    for table in words.tables:
        yield f"\n{markdown.table(table)}"
    yield "\n### Flipped\n" if words.flips else ""
    for flip in words.flips[:_FLIPS_IN_A_COMMENT]:
        rows = [[f"{label}:", one_line(excerpt(text, 600))] for label, text in flip.rows]
        lines = "\n".join(line[2:] for line in in_columns(rows))
        yield f"\n{markdown.code(flip.id)}: {markdown.code(flip.facts)}\n\n{markdown.block(lines)}"
    if len(words.flips) > _FLIPS_IN_A_COMMENT:
        yield "\nThe HTML report has more.\n"
    if moved := _only_moved(words, _FLIPS_IN_A_COMMENT):
        yield f"\n### Moved most\n\n{markdown.table([['case', 'change', 'row'], *moved])}"


def _html(words: Worded, tone: str) -> Iterator[str]:
    yield page.head(f"heyllm compare: {words.headline}", _STYLES)
    yield f'<body><main><section class="{tone}"><h1>{words.headline}</h1>\n'
    yield f'<p class="strong">{page.text(words.reason)}</p>\n'
    for line in (words.title, *words.cases, *words.notes):
        yield f'<p class="soft">{page.text(line)}</p>\n'
    yield "</section>\n"
    if words.tables:
        yield f"<section><h2>Figures</h2>{''.join(map(_table, words.tables))}</section>\n"
    yield "<section><h2>Flipped</h2>\n" if words.flips else ""
    for flip in words.flips:
        yield f"<p><b>{page.text(flip.id)}</b>: {page.text(flip.facts)}</p><dl>"
        for label, text in flip.rows:
            yield f"<dt>{page.text(label)}</dt><dd><pre>{page.text(text)}</pre></dd>"
        yield "</dl>\n"
    yield "</section>\n" if words.flips else ""
    if moved := _only_moved(words, len(words.flips)):
        table = _table([["case", "change", "row"], *moved])
        yield f"<section><h2>Moved most</h2>{table}</section>\n"
    yield "</main></body></html>\n"


def _table(rows: Rows) -> str:
    def row(cells: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{page.text(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row(cells, "td") for cells in rows[1:])
    return f'<div class="wide" tabindex="0"><table>{row(rows[0], "th")}{body}</table></div>\n'
