// One case to label. The judge's verdict is not in the page until the person has given theirs.

import { judgmentView } from "./case_body.js";
import { el, soft } from "./dom.js";
import { bodyOf } from "./run.js";
import { timeline } from "./timeline.js";

/** @type {(row: Row) => Child} */
export function cardView(row) {
  const { card, label } = bodyOf(row);
  if (!card || !label) return soft("A judge did not decide this case, so it has nothing to label.");
  const { length } = card.replies;
  return [
    el("p.path", row.id),
    card.replies.map(({ lines, criteria }, index) => [
      length > 1 && el("h3", `Reply ${index + 1} of ${length}`),
      timeline(lines),
      el("h3", "Judge it by"),
      el(
        "ul.criteria",
        criteria.map((criterion) => el("li", criterion)),
      ),
    ]),
    card.rules.map((rule) => el("p", rule)),
    card.isCut && el("p.toned.unverified", "Long texts were cut here; --report json has them."),
  ];
}

/** @type {(row: Row, human: string) => Child} */
export function revealedView(row, human) {
  const { label, attempts } = bodyOf(row);
  const agreement = label?.judge === human ? "agrees" : "disagrees";
  return [
    el("p.agreement", `You said ${human}. `, el("b", `The judge ${agreement}: ${label?.judge}.`)),
    attempts.map(({ judgments }) => judgments.map(judgmentView)),
  ];
}
