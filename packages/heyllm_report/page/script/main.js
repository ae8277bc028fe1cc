// Shows the report or the view for labelling, as the address says.

import { address, onNavigation } from "./address.js";
import { coverageView } from "./coverage.js";
import { el } from "./dom.js";
import { faultsView } from "./faults.js";
import { comparisonView, metricsView, pyramid } from "./figures.js";
import { labellingView } from "./labelling.js";
import { caseList } from "./list.js";
import { run } from "./run.js";
import { prepareSearch } from "./search.js";
import { verdictView } from "./verdict.js";

function reportView() {
  const cases = caseList();
  const node = el(
    "main",
    verdictView(),
    faultsView(),
    el("div.pair", pyramid(), metricsView()),
    run.comparisons.map(comparisonView),
    coverageView(),
    cases.node,
  );
  setTimeout(prepareSearch, 100);
  return { node, show: cases.show };
}

/** @type {Record<string, {node: HTMLElement, show: () => void}>} */
const views = {};

// Only one view is in the page at a time, since the report would give the judge's verdicts away.
function showView() {
  const name = address().get("view") === "label" ? "label" : "report";
  views[name] ??= name === "label" ? labellingView() : reportView();
  if (!views[name].node.isConnected) {
    document.querySelector("main")?.remove();
    document.body.append(views[name].node);
  }
  views[name].show();
}

history.scrollRestoration = "manual";
onNavigation(showView);
showView();
