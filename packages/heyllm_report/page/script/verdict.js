// The top of the page: the verdict, what decided it, and then what else is worth knowing.

import { caseLink, link } from "./address.js";
import { causeView } from "./case_body.js";
import { counted, el, fold, soft } from "./dom.js";
import { ATTENTION } from "./filters.js";
import { run, VERDICT_TONES } from "./run.js";

const MOST_GROUPS = 5;
const MOST_NAMED = 3;
const MOST_NOTICES = 3;

/**
 * The first cases of a set, in the order of the list.
 * @type {(set: number, most: number) => Row[]}
 */
export function firstRowsOf(set, most) {
  const ids = new Set(run.sets[set].ids);
  return run.rows.filter((row) => ids.has(row.id)).slice(0, most);
}

/** @type {(group: Group) => HTMLElement} */
function groupView({ set, finding, why, next }) {
  const { title, ids } = run.sets[set];
  const named = firstRowsOf(set, MOST_NAMED).map((row) =>
    el("li", link("a", { case: row.key }, row.id), " ", el("span.soft", row.failure)),
  );
  const rest = ids.length - named.length;
  const sentence = finding?.sentence ?? why;
  return el(
    "div.group",
    el("p", link("a.strong", { set: String(set) }, title), sentence && `: ${sentence}`),
    el("ul", named, rest > 0 && el("li", link("a", { set: String(set) }, `and ${rest} more`))),
    finding ? finding.causes.slice(0, MOST_NAMED).map(causeView) : el("p", el("b", "Next: "), next),
  );
}

/** @type {(groups: Group[], shown: number, title: string) => Child} */
function groupsView(groups, shown, title) {
  const rest = groups.slice(shown);
  const cases = rest.reduce((sum, group) => sum + run.sets[group.set].ids.length, 0);
  return [
    groups.slice(0, shown).map(groupView),
    rest.length > 0 && fold(`${counted(cases, "more case")} ${title}`, () => rest.map(groupView)),
  ];
}

/** @type {(breach: Run["breaches"][number]) => HTMLElement} */
function breachView({ name, text }) {
  const [moved] = run.metrics.find((metric) => metric.name === name)?.moves ?? [];
  /** @type {Record<string, string>} */
  const view = moved === undefined ? { status: ATTENTION } : { set: String(moved) };
  return el("p.group", link("a.strong", view, text));
}

/** @type {(notice: Notice) => HTMLElement} */
function noticeView({ text, set }) {
  if (set === null) return soft(text);
  const { ids } = run.sets[set];
  const cases = ids.length > 1 ? link("a", { set: String(set) }, "show them") : caseLink(ids[0]);
  return soft([text.replace(`${ids[0]}: `, ""), " ", cases]);
}

/** @type {(alike: Notice[]) => Child} */
function alikeView([first, ...rest]) {
  const others = () => rest.map(noticeView);
  return [noticeView(first), rest.length > 0 && fold(`and ${rest.length} more like it`, others)];
}

export function verdictView() {
  const decided = [
    run.reasons.map((reason) => el("p.group", reason)),
    run.breaches.map(breachView),
    groupsView(run.deciding, MOST_GROUPS, "decided it too"),
  ];
  const hasReason = run.reasons.length + run.breaches.length + run.deciding.length > 0;
  const tone = VERDICT_TONES[run.verdict];
  const notices = run.notices.slice(MOST_NOTICES);
  return [
    soft(run.about),
    el(`h1.${tone}`, run.headline),
    el("p", el("b", run.answer), " ", run.totals),
    run.gains.map((gain) => el("p.toned.pass", gain)),
    run.accepted.map((line, number) => el("p", number ? line : el("b", line))),
    hasReason && el(`section.decided.${tone}`, el("h2", "What decided the verdict"), decided),
    el(
      "div.asides",
      groupsView(run.others, 0, "did not decide it, but need attention"),
      run.notices.slice(0, MOST_NOTICES).map(alikeView),
      notices.length > 0 &&
        fold(counted(notices.length, "more notice"), () => notices.map(alikeView)),
      [...run.notes, ...run.limits].map(soft),
    ),
  ];
}
