// What a case opens to.

import { link } from "./address.js";
import { el, soft } from "./dom.js";
import { bodyOf } from "./run.js";
import { timeline } from "./timeline.js";

/** @type {Record<string, string>} */
const DIFF_LINES = { "+": "div.toned.pass", "-": "div.toned.fail" };

/** @type {(cause: Cause) => HTMLElement} */
export function causeView(cause) {
  const diffs = cause.diffs.map(([title, lines]) => [
    el("p.path", title),
    el(
      "pre",
      lines.map((line) => el(DIFF_LINES[line[0]] ?? "div.soft", line)),
    ),
  ]);
  return el(
    "div.cause",
    el("p", el("b", cause.verdict), `: ${cause.reason}`),
    cause.facts.map(soft),
    cause.culprit && el("p", el("b", cause.culprit)),
    diffs,
    el("p", el("b", "Next: "), cause.next),
  );
}

/** @type {(judgment: Judgment) => Child} */
export function judgmentView({ name, items, reasoning }) {
  return [
    el("h3", `Judge: ${name}`),
    items.map(({ votes, about, quote }) =>
      el("p", el("b", `${votes} `), el("span.soft", about), quote && [" ", el("mark", quote)]),
    ),
    reasoning && el("pre", reasoning),
  ];
}

/** @type {(failure: Failure) => Child} */
function failureView({ path, message, expected, actual, detail }) {
  const sides = [
    el("div", el("p.toned.pass", "expected"), el("pre", expected)),
    el("div", el("p.toned.fail", "actual"), el("pre", actual)),
  ];
  return [
    path && el("p.path", path),
    message === undefined ? el("div.pair", sides) : el("pre", message),
    detail && el("pre", detail),
  ];
}

/** @type {(attempt: Attempt) => Child} */
function attemptView({ title, lines, judgments }) {
  const quotes = judgments.flatMap(({ items }) => items.flatMap((item) => item.quote ?? []));
  return [title && el("h3", title), timeline(lines, quotes), judgments.map(judgmentView)];
}

/** @type {(body: CaseBody) => Child} */
function stepsView({ before, attempts }) {
  return [before.length > 0 && timeline(before), attempts.map(attemptView)];
}

/** @type {(body: CaseBody) => Child} */
function explanationView({ failures, cause }) {
  return [failures.map(failureView), cause && causeView(cause)];
}

/** @type {(row: Row) => HTMLElement} */
function linksView(row) {
  return el(
    "p.links",
    link("a", { case: row.key }, "Link to this case"),
    row.of && link("a", { of: row.of }, "Beside its variants"),
    row.isJudged && link("a", { view: "label", case: row.key }, "Label it"),
  );
}

/** @type {(row: Row) => HTMLElement} */
export function caseBody(row) {
  const body = bodyOf(row);
  const steps = body.baseline?.length
    ? el(
        "div.pair",
        el("div", el("h3", "This run"), stepsView(body)),
        el("div.baseline", el("h3", "Its baseline"), timeline(body.baseline)),
      )
    : [body.attempts.length > 0 && el("h3", "Steps"), stepsView(body)];
  return el("div.body", body.about.map(soft), linksView(row), explanationView(body), steps);
}

/**
 * The steps come first, so that the replies of variants stand beside each other.
 * @type {(row: Row) => HTMLElement}
 */
export function columnBody(row) {
  const body = bodyOf(row);
  return el("div.body", stepsView(body), explanationView(body), linksView(row));
}
