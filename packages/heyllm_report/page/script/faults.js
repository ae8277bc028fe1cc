// What the app did when a call failed.

import { caseLink } from "./address.js";
import { el, fold, soft } from "./dom.js";
import { run } from "./run.js";

/** @type {(finding: FaultFinding) => Child} */
function faultView({ outcome, sentence, faults, cases, next, yaml }) {
  const links = cases.map((id, index) => [index > 0 && ", ", caseLink(id)]);
  return el(
    "div.fault.fail",
    el("p", el("span.badge", outcome), " ", el("b", sentence)),
    soft([`With ${faults.join(", ")}; in `, links]),
    el("p", `Next: ${next}`),
    fold(run.faults.keep, () => el("pre", yaml)),
  );
}

export function faultsView() {
  const { findings, totals } = run.faults;
  const content = [findings.map(faultView), totals.map(soft)];
  return totals.length > 0 && el("section", el("h2", "When a call fails"), content);
}
