// Each system prompt, with its instructions coloured by whether a case guards them.

import { caseLink } from "./address.js";
import { el, soft } from "./dom.js";
import { run } from "./run.js";

/** @type {Record<string, string>} */
const MUTANT_TONES = { caught: "pass", survived: "fail" };

/** @type {(prompt: Prompt) => Child} */
function promptView({ prompt, source, text, passWithout }) {
  const lines = text.split("\n");
  const mutants = run.coverage.mutants.filter((mutant) => mutant.prompt === prompt);
  let next = 0;
  /** @type {(end: number) => Child} */
  const frame = (end) => end > next && el("div.frame", `${lines.slice(next, end).join("\n")}\n`);
  const parts = mutants
    .sort((a, b) => a.lines[0] - b.lines[0])
    .map(({ lines: [first, last], text, status, by, reason }) => {
      const before = frame(first - 1);
      const why = by ? ["caught by ", caseLink(by)] : [status, reason].filter(Boolean).join(": ");
      const tone = MUTANT_TONES[status] ?? "unverified";
      next = last;
      return [before, el(`div.rule.${tone}`, el("span", text), el("span.why", why))];
    });
  const idle = passWithout.map((id, index) => [index > 0 && ", ", caseLink(id)]);
  return [
    el("p.path", source),
    el("div.prompt", parts, frame(lines.length)),
    idle.length > 0 && soft(["Still green with no system prompt at all: ", idle]),
  ];
}

export function coverageView() {
  const { headline, meaning, prompts } = run.coverage;
  const content = [el("p", el("b", headline)), soft(meaning), prompts.map(promptView)];
  return headline && el("section", el("h2", "Instructions"), content);
}
