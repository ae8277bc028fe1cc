// The steps of an attempt, one beneath the other.

import { attributed, el, fold } from "./dom.js";
import { run } from "./run.js";

const PREVIEW = 90;

/** @type {(whole: string, quotes: string[]) => Child} */
function withQuotesMarked(whole, quotes) {
  const patterns = quotes
    .map((quote) => quote.trim().replace(/[.*+?^${}()|[\]\\]/g, "\\$&"))
    .map((quote) => quote.replace(/\s+/g, "\\s+"))
    .filter(Boolean);
  if (!patterns.length) return whole;
  const parts = whole.split(new RegExp(`(${patterns.join("|")})`));
  return parts.map((part, index) => (index % 2 ? el("mark", part) : part));
}

/**
 * A bar that shows when in the attempt a step began, and how long it took.
 * @type {(start: number, length: number, total: number) => HTMLElement}
 */
function timeBar(start, length, total) {
  const bar = el("i");
  bar.style.marginLeft = `${(100 * start) / total}%`;
  bar.style.width = `${(100 * length) / total}%`;
  return el("span.time", bar);
}

/** @type {(line: Line, quotes: string[]) => Child} */
function lineContent(line, quotes) {
  const text = line.shared === undefined ? line.text : run.texts[line.shared];
  const source = line.media && run.images[line.media.sha256];
  if (line.folded && text.length > PREVIEW) {
    return fold(el("span.soft", `${text.slice(0, PREVIEW)}…`), () => el("pre", text));
  }
  const isReply = line.who === "reply" || line.who.startsWith("HTTP");
  return [
    text.trim() && el("pre", withQuotesMarked(text, isReply ? quotes : [])),
    source && attributed(el("img"), { src: source, alt: text }),
  ];
}

/** @type {(lines: Line[], quotes?: string[]) => HTMLElement} */
export function timeline(lines, quotes = []) {
  const times = lines.map((line) => line.ms ?? 0).filter(Boolean);
  const total = times.reduce((sum, ms) => sum + ms, 0);
  let elapsed = 0;
  const entries = lines.map((line) => {
    const bar = line.ms && times.length > 1 ? timeBar(elapsed, line.ms, total) : null;
    elapsed += line.ms ?? 0;
    const marks = (line.marks ?? []).map((mark) => el("span.badge.unverified", mark));
    const facts = (marks.length > 0 || line.facts) && el("p.facts", marks, line.facts, bar);
    const spec = line.tone ? `li.${line.tone}` : "li";
    return el(spec, el("span.who", line.who), el("div", lineContent(line, quotes), facts));
  });
  return el("ol.timeline", entries);
}
