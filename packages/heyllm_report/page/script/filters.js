// The controls above the list, and which rows they let through.

import { address, remember } from "./address.js";
import { attributed, button, el, nodesOf } from "./dom.js";
import { addressable, NEEDS_ATTENTION, run, STATUSES } from "./run.js";

export const ATTENTION = "needs attention";
const EXCEPT = "not ";

/** @typedef {(value: string) => (row: Row) => boolean} Filter */

/** @type {Record<string, Filter>} */
const FILTERS = {
  status: (value) => (row) =>
    value === ATTENTION ? NEEDS_ATTENTION.includes(row.status) : row.status === value,
  layer: (value) => (row) => addressable(row.layer) === value,
  tag: (value) => (row) => (row.tags ?? []).some((tag) => addressable(tag) === value),
  cause: (value) => (row) =>
    value.startsWith(EXCEPT) ? EXCEPT + row.cause !== value : row.cause === value,
  case: (value) => (row) => row.key === value,
  of: (value) => (row) => addressable(row.of ?? "") === value,
  set: (value) => {
    const ids = new Set(run.sets[Number(value)]?.ids);
    return (row) => ids.has(row.id);
  },
};

export const activeFilters = () =>
  [...address()].filter(([name, value]) => value && (name === "q" || Object.hasOwn(FILTERS, name)));

/** The rows that pass every filter but the search. */
export function filteredRows() {
  const active = activeFilters().filter(([name]) => name !== "q");
  const tests = active.map(([name, value]) => FILTERS[name](value));
  return run.rows.filter((row) => tests.every((test) => test(row)));
}

/** @type {(name: string, value: string) => string} */
function chipText(name, value) {
  if (name === "set") return run.sets[Number(value)]?.title ?? "cases of another report";
  return `${{ q: "search", of: "variants of" }[name] ?? name}: ${value}`;
}

/**
 * @param {string} name
 * @param {string[]} values
 * @param {(value: string) => string} worded
 */
function select(name, values, worded = (value) => value) {
  const options = [...new Set(values)].map(
    (value) => new Option(worded(value), addressable(value)),
  );
  const node = el("select", new Option(`Any ${name}`, ""), options);
  node.hidden = options.length === 0;
  return attributed(node, { id: name, name, "aria-label": `Filter by ${name}` });
}

function controls() {
  const seen = new Set(run.rows.map((row) => row.status));
  const causes = [...new Set(run.rows.flatMap((row) => row.cause ?? []))];
  const hint = 'Search: words, "a phrase" or #tag';
  const field = { id: "search", name: "q", type: "search", placeholder: hint, "aria-label": hint };
  const all = [
    attributed(el("input"), field),
    select("status", [ATTENTION, ...STATUSES.filter((status) => seen.has(status))]),
    select("cause", [...causes, ...causes.map((cause) => EXCEPT + cause)], (value) =>
      value.toUpperCase().replace(/^NOT /, "All but "),
    ),
    select(
      "layer",
      run.layers.map((layer) => layer.name),
    ),
    select("tag", run.rows.flatMap((row) => row.tags ?? []).sort()),
  ];
  return /** @type {(HTMLInputElement | HTMLSelectElement)[]} */ (all);
}

/** @type {(changed: () => void) => {node: Child, show: () => void}} */
export function filterBar(changed) {
  const [inputs, chips] = [controls(), el("div.chips")];
  for (const input of inputs) {
    input.addEventListener("input", () => {
      remember(input.name, input.value);
      changed();
    });
  }

  /** @type {(...names: string[]) => void} */
  function clear(...names) {
    for (const name of names) remember(name);
    changed();
    inputs[0].focus({ preventScroll: true });
  }

  function show() {
    const [view, active] = [address(), activeFilters()];
    for (const input of inputs) {
      const value = view.get(input.name) ?? "";
      if (input.value !== value) input.value = value;
    }
    const each = active.map(([name, value]) =>
      attributed(
        button("button.chip", `${chipText(name, value)} ✕`, () => clear(name)),
        { title: "Remove this filter" },
      ),
    );
    const all = button("button", "Clear all", () => clear(...active.map(([name]) => name)));
    chips.replaceChildren(...nodesOf([each, active.length > 1 && all]));
  }
  return { node: [el("div.filters", inputs), chips], show };
}
