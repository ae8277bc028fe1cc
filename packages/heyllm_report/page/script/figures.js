// The figures of a run: its layers, its metrics, and its models or variants side by side.

import { link } from "./address.js";
import { chart } from "./chart.js";
import { attributed, button, counted, el, soft } from "./dom.js";
import { run, STATUSES, toneOf } from "./run.js";
import { firstRowsOf } from "./verdict.js";

const MOST_MOVED = 5;
const DIFFERENCES = 20;

export function pyramid() {
  const halt = run.layers.findIndex((layer) => layer.counts.halted);
  const tiers = run.layers.map(({ name, gate, auto, counts }, index) => {
    const seen = STATUSES.filter((status) => counts[status]);
    const tier = link(
      `a.tier.${toneOf(seen[0])}`,
      { layer: name },
      el("span", el("b", name), !gate && (auto ? " auto" : " warn-only")),
      el("span", seen.map((status) => `${counts[status]} ${status}`).join(", ") || "no results"),
    );
    tier.style.width = `${100 - (25 * index) / Math.max(1, run.layers.length - 1)}%`;
    return [index === halt && el("div.gate", "halted here: a gate closed"), tier];
  });
  return el("section", el("h2", "Layers"), el("div.pyramid", tiers));
}

/** @type {(set: number) => HTMLElement} */
function movedView(set) {
  const { title, ids } = run.sets[set];
  const named = firstRowsOf(set, MOST_MOVED).map((row) => [
    " ",
    link("a", { case: row.key }, row.id),
  ]);
  const all = link("a.strong", { set: String(set) }, `${title.split(": ").at(-1)} (${ids.length})`);
  return el("p.moved", all, ":", named, ids.length > MOST_MOVED && " …");
}

/** @type {(metric: Metric) => HTMLElement} */
function metricView({ name, figure, correction: [corrected, ...remarks], change, moves }) {
  const about = [
    el("p", el("b", name), ` ${figure}`),
    corrected && el("p.corrected", corrected),
    remarks.map(soft),
    change && soft(`baseline: ${change}`),
    moves.map(movedView),
  ];
  return el("div.metric", el("div", about), chart(name));
}

export function metricsView() {
  const offer = run.order.length > 0 && [
    link("a.action", { view: "label" }, "Label a random sample"),
    soft(
      `A judge decided ${counted(run.order.length, "case")}. Your labels measure how often it errs.`,
    ),
  ];
  const metrics = [run.metrics.map(metricView), run.repeats.map(soft), offer];
  return run.metrics.length > 0 && el("section", el("h2", "Metrics"), metrics);
}

/** @type {(comparison: Comparison) => HTMLElement} */
export function comparisonView({ headline, head, figures, cases }) {
  /** @type {(cells: string[]) => HTMLElement} */
  const plainRow = (cells) =>
    el(
      "tr",
      cells.map((cell) => el("td", cell)),
    );
  const table = el(
    "table",
    el(
      "tr",
      head.map((name) => el("th", name)),
    ),
    figures.map(plainRow),
  );
  const more = button("button", "Show more", () => addCases()?.querySelector("a")?.focus());
  let shown = 0;

  function addCases() {
    const rows = cases
      .slice(shown, shown + DIFFERENCES)
      .map(({ of, cells: [name, ...statuses] }) => {
        const opener = link("a", { of }, name);
        const cells = statuses.map((status) => el(`td.toned.${toneOf(status)}`, status));
        const row = el("tr.differs", el("td", opener), cells);
        row.addEventListener("click", ({ target }) => target !== opener && opener.click());
        return row;
      });
    table.append(...rows);
    shown += rows.length;
    more.hidden = shown >= cases.length;
    return rows.at(0);
  }
  addCases();
  const scroller = attributed(el("div.scroll", table), { tabindex: 0 });
  return el("section", el("h2", "Side by side"), el("p", headline), scroller, more);
}
