// The view lives in the address, so that a reload or a link shows the same thing.

import { attributed, el } from "./dom.js";
import { rowOf } from "./run.js";

export const address = () => new URLSearchParams(location.hash.slice(1));

/**
 * Records a change that is on the screen already. It adds nothing to the browser's history.
 * @type {(name: string, ...values: string[]) => void}
 */
export function remember(name, ...values) {
  const view = address();
  view.delete(name);
  for (const value of values) if (value) view.append(name, value);
  history.replaceState(null, "", `#${view}`);
}

/** @type {(spec: string, view: Record<string, string>, ...children: Child[]) => HTMLElement} */
export function link(spec, view, ...children) {
  return attributed(el(spec, children), { href: `#${new URLSearchParams(view)}` });
}

/** @type {(id: string) => Child} */
export function caseLink(id) {
  const row = rowOf(id);
  return row ? link("a", { case: row.key }, id) : id;
}

/**
 * Calls `show` whenever a link is followed, even one to the view that is shown already.
 * @type {(show: () => void) => void}
 */
export function onNavigation(show) {
  addEventListener("hashchange", show);
  addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("a")?.href === location.href) show();
  });
}
