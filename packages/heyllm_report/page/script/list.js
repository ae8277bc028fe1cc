// The list of cases. It is drawn a page at a time, so that 10,000 cases stay quick.

import { address, remember } from "./address.js";
import { caseBody, columnBody } from "./case_body.js";
import { attributed, button, el, soft } from "./dom.js";
import { activeFilters, filterBar, filteredRows } from "./filters.js";
import { run, toneOf } from "./run.js";
import { search } from "./search.js";

const PAGE = 50;

/** @type {(row: Row) => Child} */
function rowSummary(row) {
  const notes = [row.notes, ...(row.tags ?? []).map((tag) => `#${tag}`)].filter(Boolean);
  return [
    el(`span.badge.${toneOf(row.status)}`, row.status),
    el(
      "span.title",
      el("span.heading", el("b.id", row.id), el("span.soft.notes", notes.join(" · "))),
      row.question && el("span.question", row.question),
      row.failure && el(`span.failure.toned.${toneOf(row.status)}`, row.failure),
    ),
  ];
}

/** @type {(row: Row, isOpen: boolean) => HTMLElement} */
function caseRow(row, isOpen) {
  const node = /** @type {HTMLDetailsElement} */ (
    el("details.case", el("summary", rowSummary(row)))
  );
  /** @type {(willOpen: boolean) => void} */
  const fill = (willOpen) => {
    if (willOpen && node.children.length === 1) node.append(caseBody(row));
  };
  node.open = isOpen;
  fill(isOpen);
  node.addEventListener("toggle", () => fill(node.open));
  node.children[0].addEventListener("click", () => {
    const others = address()
      .getAll("open")
      .filter((key) => key !== row.key);
    remember("open", ...others, node.open ? "" : row.key);
    fill(!node.open);
  });
  return node;
}

/** @type {(rows: Row[]) => HTMLElement} */
function inColumns(rows) {
  const columns = rows.map((row) =>
    el("div.case", el("div.top", rowSummary(row)), columnBody(row)),
  );
  return el("div.columns", columns);
}

export function caseList() {
  const heading = attributed(el("h2", "Cases"), { tabindex: -1 });
  const tally = attributed(soft(""), { id: "tally", role: "status" });
  const [list, filters] = [attributed(el("div"), { id: "list" }), filterBar(refresh)];
  const more = attributed(button("button", "Show more", showMore), { id: "more" });
  const node = el("section.cases", heading, filters.node, tally, list, more);
  /** @type {Row[]} */
  let matching = [];

  /** @type {(end: number) => void} */
  function drawUpTo(end) {
    const view = address();
    const open = new Set([...view.getAll("open"), view.get("case")]);
    const rows = matching.slice(list.children.length, end);
    for (const row of rows) list.append(caseRow(row, open.has(row.key)));
    more.hidden = list.children.length >= matching.length;
  }

  function showMore() {
    const first = list.children.length;
    drawUpTo(first + PAGE);
    remember("rows", String(first + PAGE));
    list.children[first].querySelector("summary")?.focus();
  }

  /** @type {(isTyping?: boolean) => Promise<void>} */
  async function refresh(isTyping = true) {
    if (isTyping) remember("rows");
    filters.show();
    list.ariaBusy = "true";
    tally.textContent = "Searching…";
    const view = address();
    const found = await search(filteredRows(), view.get("q") ?? "");
    if (!found) return;
    matching = found;
    tally.textContent = [found, run.rows]
      .map((rows) => rows.length.toLocaleString("en"))
      .join(" of ");
    list.replaceChildren();
    if (view.has("of")) {
      list.append(inColumns([...found].sort((a, b) => a.id.localeCompare(b.id))));
      more.hidden = true;
    } else {
      const open = new Set(isTyping ? [] : view.getAll("open"));
      const lastOpen = found.findLastIndex((row) => open.has(row.key));
      drawUpTo(Math.max(PAGE, lastOpen + 1, Number(view.get("rows")) || 0));
    }
    list.ariaBusy = "false";
  }

  /** Shows what the address asks for, and goes there if it asks for anything. */
  async function show() {
    await refresh(false);
    const opened = address().has("open") ? [...list.querySelectorAll(".case[open] > summary")] : [];
    const target = opened.at(-1) ?? (activeFilters().length > 0 && heading);
    if (target instanceof HTMLElement) {
      target.scrollIntoView();
      target.focus({ preventScroll: true });
    }
  }
  return { node, show };
}
