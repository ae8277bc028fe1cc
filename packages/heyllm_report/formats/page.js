"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const ORDER = ["unverified", "pending", "fail", "inconclusive", "pass", "skipped", "halted"];
const TONES = { PASS: "pass", WARN: "inconclusive", FAIL: "fail", "NOT VERIFIED": "unverified" };
const PAGE = 100;

// Strings become text nodes, so nothing from the data is ever parsed as markup.
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat(9).filter((child) => child != null && child !== false && child !== ""));
  return node;
}
function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const rank = (status) => ORDER.indexOf(status);
const tone = (status) => (ORDER.includes(status) ? status : "skipped");

function pyramid() {
  const layers = data.summary.layers;
  const halt = layers.findIndex((layer) => layer.counts.halted);
  const tiers = layers.map((layer, index) => {
    const seen = ORDER.filter((status) => layer.counts[status]);
    const counts = seen.map((status) => `${layer.counts[status]} ${status}`).join(", ");
    const name = el("span", el("b", layer.name), el("span.soft", layer.gate ? "" : " warn-only"));
    const tier = el(`button.tier.${tone(seen[0])}`, name, el("span", counts || "no results"));
    tier.style.width = `${100 - (40 * index) / Math.max(1, layers.length - 1)}%`;
    tier.onclick = () => { filters.layer.value = layer.name; refresh(); };
    return [index === halt && el("div.gate", "halted here: a gate closed"), tier];
  });
  return el("section", el("h2", "Pyramid"), el("div.pyramid", tiers));
}

function chart(name) {
  const runs = data.trend.filter((run) => Array.isArray(run.metrics?.[name]?.interval));
  if (runs.length < 2) return null;
  const at = (index, value) => [6 + (158 * index) / (runs.length - 1), 48 - 42 * value];
  const line = (pick) => runs.map((run, index) => at(index, pick(run.metrics[name])));
  const dots = line((m) => m.mean).map(([cx, cy], index) => {
    const run = runs[index];
    const title = `${run.at} ${run.label ?? ""}: ${Number(run.metrics[name].mean).toFixed(3)}`;
    return svg("circle", { cx, cy, r: 2.5, class: TONES[run.headline] }, svg("title", {}, title));
  });
  const band = [...line((m) => m.interval[1]), ...line((m) => m.interval[0]).reverse()];
  const frame = { viewBox: "0 0 170 54", role: "img", "aria-label": `${name} over ${runs.length} runs` };
  return svg("svg", frame, svg("polygon", { points: band }), svg("polyline", { points: line((m) => m.mean) }), ...dots);
}

function metrics() {
  const figures = new Map(Object.entries(data.summary.metrics));
  const changes = new Map(Object.entries(data.changes));
  const rows = [...new Set([...figures.keys(), ...changes.keys()])].map((name) => {
    const m = figures.get(name);
    const interval = m?.interval ? `95% interval ${m.interval.map((n) => n.toFixed(2)).join(" to ")}; ` : "";
    const about = el("div",
      el("p", el("b", name), " ", m?.mean?.toFixed(3)),
      m && el("p.soft", `${interval}${m.n} of ${m.of} scored`),
      changes.has(name) && el("p.soft", `baseline: ${changes.get(name)}`));
    return el("div.metric", about, chart(name));
  });
  return rows.length > 0 && el("section", el("h2", "Metrics"), rows, data.repeats.map((line) => el("p.soft", line)));
}

function comparisonView({ headline, rows: [head, ...rows] }) {
  const cell = (value, column) => el(column && ORDER.includes(value) ? `td.toned.${value}` : "td", value);
  const table = el("table", el("tr", head.map((name) => el("th", name))), rows.map((row) => el("tr", row.map(cell))));
  return el("section", el("h2", "Side by side"), el("p", headline), el("div.scroll", table));
}

function caseLink(id) {
  const link = Object.assign(el("a", id), { href: "#search" });
  link.onclick = () => {
    for (const input of Object.values(filters)) input.value = "";
    filters.search.value = id;
    refresh((item) => item.id === id);
    if (list.firstChild) list.firstChild.open = true;
  };
  return link;
}

function promptView(prompt) {
  const lines = prompt.text.split("\n");
  const mutants = data.coverage.mutants.filter((m) => m.prompt === prompt.prompt).sort((a, b) => a.lines[0] - b.lines[0]);
  let next = 0;
  const frame = (end) => end > next && el("div.frame", `${lines.slice(next, end).join("\n")}\n`);
  const parts = mutants.map((m) => {
    const before = frame(m.lines[0] - 1);
    const status = { caught: "pass", survived: "fail" }[m.status] ?? "unverified";
    const why = m.by ? ["caught by ", caseLink(m.by)] : [m.status, m.reason].filter(Boolean).join(": ");
    next = m.lines[1];
    return [before, el(`div.rule.${status}`, el("span", m.text), el("span.toned", why))];
  });
  return [el("h3.path", prompt.source), el("div.prompt", parts, frame(lines.length)),
    prompt.passWithout.length > 0 && el("p.soft", "Still green with no system prompt at all: ",
      prompt.passWithout.map((id, index) => [index > 0 && ", ", caseLink(id)]))];
}

function coverageView({ headline, meaning, prompts }) {
  return headline && el("section", el("h2", "Instructions"), el("p", el("b", headline)), el("p.soft", meaning), prompts.map(promptView));
}

function highlighted(whole, quotes) {
  if (!quotes.length) return whole;
  const loose = (quote) => quote.trim().replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+");
  const parts = whole.split(new RegExp(`(${quotes.map(loose).join("|")})`));
  return parts.map((part, index) => (index % 2 ? el("mark", part) : part));
}
const said = (who, what) => what != null && what !== "" && el("div.said", el("span.soft", who), el("pre", what));

function partView(who, part) {
  if (!part?.sha256) return said(who, part);
  const source = data.images[part.sha256];
  const image = source && Object.assign(el("img"), { src: source, alt: part.file });
  return el("div.said", el("span.soft", part.kind), el("div", el("pre", part.file), image));
}
const messageView = (who, content) => [content].flat().map((part) => partView(who, part));

function callView(call) {
  return [
    el("details", el("summary.soft", `The app asked ${call.model}${call.replayed ? " (replayed)" : ""}`),
      said("system", call.system), call.messages.map((message) => said(message.role, message.content))),
    said("reasoning", call.reasoning), said("model", call.text), said("error", call.error),
  ];
}

function attemptView(attempt) {
  const judgments = attempt.judgments ?? [];
  const quotes = judgments.flatMap((j) => j.items.map((item) => item.span)).filter(Boolean);
  const stepView = (step) => (step.type === "call" ? callView(step) : step.type === "tool"
    ? [said("tool call", `${step.name}(${text(step.args)})`), "result" in step && said("tool result", text(step.result))]
    : [said("reasoning", step.reasoning), step.text && said("reply", highlighted(step.text, quotes))]);
  const turns = attempt.turns.map(({ user, steps, answer }) => [
    messageView("user", user), steps.map(stepView),
    answer?.text && said(`HTTP ${answer.status}`, highlighted(answer.text, quotes)),
  ]);
  const outputs = ["stdout", "stderr", "state", "effects"].map((key) => said(key, text(attempt[key])));
  const stages = (attempt.trace ?? []).map((step) => said(step.stage, text(step.output)));
  const trials = (attempt.counterfactuals ?? []).map((t) => el("p.soft", `with the golden of ${t.stage}: ${t.status}`));
  const judged = judgments.map((judgment) => [
    el("h3", `Judge: ${judgment.name}`),
    judgment.items.map((item) => el("p",
      el("b", `${item.id} = ${item.votes.map(text).join(", ")} `), el("span.soft", item.claim ?? item.question),
      item.span && [" ", el("mark", item.span)])),
    said("reasoning", judgment.reasoning),
  ]);
  return [turns, outputs, stages, trials, judged];
}

function failureView(failure) {
  const side = (label, status, value) => el("div", el(`p.toned.${status}`, label), el("pre", value));
  const paired = "expected" in failure && "actual" in failure;
  return [
    el("h3.path", failure.path),
    paired ? el("div.pair", side("expected", "pass", failure.expected), side("actual", "fail", failure.actual))
      : el("pre", failure.message),
    failure.detail && el("pre", failure.detail),
  ];
}

function triageView(triage) {
  const diffs = triage.diffs.map(([title, lines]) => [
    el("h3.path", title),
    el("pre", lines.map((line) => el({ "+": "div.toned.pass", "-": "div.toned.fail" }[line[0]] ?? "div.soft", line))),
  ]);
  return el("div.cause",
    el("p", el("b", triage.verdict.toUpperCase()), ` (${triage.confidence} confidence): ${triage.reason}`),
    triage.facts.map((fact) => el("p.soft", fact)), triage.culprit && el("p", el("b", triage.culprit)),
    diffs, el("p", el("b", "Next: "), triage.next));
}

function caseBody(item) {
  const attempts = item.attempts ?? [];
  const history = (item.history ?? []).map((m) => messageView(m.role ?? ("user" in m ? "user" : "assistant"), m.content ?? m.user ?? m.assistant));
  return el("div.body",
    el("p", item.description), el("p.soft", [item.where, item.reason].filter(Boolean).join(" · ")),
    (item.failures ?? []).map(failureView), item.triage && triageView(item.triage),
    "system" in item && el("details", el("summary.soft", "System prompt"), el("pre", data.prompts[item.system])),
    history,
    attempts.map((attempt, index) => [
      el("h3", attempts.length > 1 ? `Attempt ${index + 1}: ${attempt.status}` : "Transcript"),
      attemptView(attempt),
    ]));
}

function caseRow(item) {
  const notes = [item.triage && `${item.triage.verdict.toUpperCase()} (${item.triage.confidence})`, "score" in item && `score ${item.score}`, item.replayed ? "replayed" : item.cached && "cached"];
  const row = el("details.case", el("summary",
    el(`span.badge.${tone(item.status)}`, item.status), el("span", item.id),
    el("span.soft", [...notes, ...(item.tags ?? []).map((tag) => `#${tag}`)].filter(Boolean).join(" · "))));
  // Built on first opening, and a page at a time, so that 10,000 cases stay quick.
  row.addEventListener("toggle", () => row.append(caseBody(item)), { once: true });
  return row;
}

function findingView(finding, index) {
  const reds = el("details.folded", el("summary.soft", `The reds (${finding.reds})`));
  const own = () => cases.filter((item) => item.triage?.group === finding.id);
  reds.addEventListener("toggle", () => reds.append(...own().map(caseRow)), { once: true });
  return el("section.finding", el("p", el("b", finding.finding)), data.causes[index].map(triageView), reds);
}

function select(id, label, values) {
  const options = [...new Set(values)].map((value) => new Option(value, value));
  return Object.assign(el("select", new Option(label, ""), options), { id, ariaLabel: label, onchange: refresh });
}
const words = (value) => (value && typeof value === "object" ? Object.values(value).map(words).join("\n") : value);

const cases = data.cases.sort((a, b) => rank(a.status) - rank(b.status));
const filters = {
  search: Object.assign(el("input"), { id: "search", type: "search", placeholder: "Search names, replies and failures", oninput: refresh }),
  status: select("status", "Any status", cases.map((item) => item.status)),
  layer: select("layer", "Any layer", data.summary.layers.map((layer) => layer.name)),
  tag: select("tag", "Any tag", cases.flatMap((item) => item.tags ?? []).sort()),
};
const list = el("div");
const tally = Object.assign(el("span.soft"), { id: "tally" });
const more = Object.assign(el("button", "Show more"), { id: "more", onclick: showMore });
let matching = [];

function showMore() {
  list.append(...matching.slice(list.children.length, list.children.length + PAGE).map(caseRow));
  more.hidden = list.children.length >= matching.length;
}
function refresh(only) {
  const [search, status, layer, tag] = Object.values(filters).map((input) => input.value);
  matching = cases.filter((item) => (!status || item.status === status) && (!layer || item.layer === layer)
    && (!tag || item.tags?.includes(tag))
    && (!search || (item.words ??= words(item).toLowerCase()).includes(search.toLowerCase())));
  if (typeof only === "function") matching = cases.filter(only);
  tally.textContent = `${matching.length} of ${cases.length}`;
  list.replaceChildren();
  showMore();
}

const { summary } = data;
document.body.append(el("main",
  el("p.soft", ["heyllm", summary.label, summary.at].filter(Boolean).join(" · ")),
  el(`h1.${TONES[summary.headline]}`, data.headline), el("p", data.totals),
  summary.findings.map(findingView),
  summary.breaches.map((breach) => el("p.toned.fail", `eval-gate: ${breach.name} ${breach.message}`)),
  data.notes.map((note) => el("p.soft", note)),
  el("div.pair", pyramid(), metrics()),
  data.comparisons.map(comparisonView), coverageView(data.coverage),
  el("section", el("h2", "Cases"), el("div.filters", Object.values(filters), tally), list, more)));
refresh();
