// A metric over the runs of the eval log, with its interval as a band.

import { attributed } from "./dom.js";
import { run, VERDICT_TONES } from "./run.js";

const PLOT = { left: 30, right: 252, top: 8, bottom: 78 };

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => Element} */
function svg(tag, attributes, ...children) {
  const node = attributed(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
  node.append(...children);
  return node;
}

/** @type {(value: number) => number} */
const heightOf = (value) => PLOT.bottom - (PLOT.bottom - PLOT.top) * value;

/** @type {(first: string, last: string) => Element[]} */
function axes(first, last) {
  // Runs of one day are told apart by their time.
  const [from, to] = first.slice(0, 10) === last.slice(0, 10) ? [11, 16] : [0, 10];
  const levels = [0, 0.5, 1].flatMap((value) => [
    svg("line", { x1: PLOT.left, x2: PLOT.right, y1: heightOf(value), y2: heightOf(value) }),
    svg("text", { x: PLOT.left - 6, y: heightOf(value) + 4, "text-anchor": "end" }, `${value}`),
  ]);
  const y = PLOT.bottom + 16;
  return [
    ...levels,
    svg("text", { x: PLOT.left, y }, first.slice(from, to)),
    svg("text", { x: PLOT.right, y, "text-anchor": "end" }, last.slice(from, to)),
  ];
}

/** @type {(name: string) => Child} */
export function chart(name) {
  const runs = run.trend.flatMap((logged) => {
    const figure = logged.metrics?.[name];
    return figure && Array.isArray(figure.interval) ? { ...logged, ...figure } : [];
  });
  if (runs.length < 2) return null;
  /** @type {(pick: (each: (typeof runs)[number]) => number) => number[][]} */
  const points = (pick) =>
    runs.map((each, index) => [
      PLOT.left + ((PLOT.right - PLOT.left) * index) / (runs.length - 1),
      heightOf(pick(each)),
    ]);
  const means = points((each) => each.mean);
  const band = [
    ...points((each) => each.interval[1]),
    ...points((each) => each.interval[0]).reverse(),
  ];
  const dots = means.map(([cx, cy], index) => {
    const { at, label, mean, headline } = runs[index];
    const title = svg("title", {}, `${at} ${label ?? ""}: ${Number(mean).toFixed(3)}`);
    return svg("circle", { cx, cy, r: 3, class: VERDICT_TONES[headline] ?? "skipped" }, title);
  });
  return svg(
    "svg",
    { viewBox: "0 0 260 100", role: "img", "aria-label": `${name} over ${runs.length} runs` },
    ...axes(String(runs[0].at), String(runs[runs.length - 1].at)),
    svg("polygon", { points: band.join(" ") }),
    svg("polyline", { points: means.join(" ") }),
    ...dots,
  );
}
