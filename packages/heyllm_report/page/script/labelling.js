// The view in which a person labels judged replies, by keyboard.

import { address, link, remember } from "./address.js";
import { attributed, button, counted, el, nodesOf, soft } from "./dom.js";
import { cardView, revealedView } from "./label_card.js";
import { downloadLabels, importLabels, LABELS_FILE } from "./label_files.js";
import {
  drawnSoFar,
  dropLabel,
  editLabel,
  firstUnlabelled,
  givenLabels,
  isOfThisRun,
  labelOf,
  loadLabels,
  notesWithoutLabel,
  storage,
} from "./labels.js";
import { rowOf, rowsByKey, run } from "./run.js";

const NOTHING_SKIPPED = "Label this one first. A sample with gaps would no longer be random.";
const NOT_KEPT = "This browser cannot keep the labels. Download them before you leave.";

const labelParts = {
  title: attributed(el("h1.plain"), { tabindex: -1 }),
  progress: attributed(soft(""), { id: "progress" }),
  card: attributed(el("div"), { id: "card" }),
  revealed: attributed(el("div"), { id: "revealed", "aria-live": "polite" }),
  said: attributed(el("p.toned.inconclusive"), { id: "said", role: "status" }),
  earlier: el("div"),
};
const noteField = /** @type {HTMLTextAreaElement} */ (
  attributed(el("textarea"), { id: "note", rows: 2, "aria-label": "Note", placeholder: "Note (N)" })
);
const filePicker = /** @type {HTMLInputElement} */ (
  attributed(el("input"), { id: "import", type: "file", hidden: "" })
);

/** @type {{text: string, keys: string[], act: () => void}[]} */
const ACTIONS = [
  { text: "Pass (P)", keys: ["p"], act: () => give("pass") },
  { text: "Fail (F)", keys: ["f"], act: () => give("fail") },
  { text: "Undo (U)", keys: ["u"], act: () => give(undefined) },
  { text: "Back (←)", keys: ["arrowleft", "k"], act: () => move(-1) },
  { text: "Next (→)", keys: ["arrowright", "j"], act: () => move(1) },
];
const actionButtons = ACTIONS.map(({ text, act }) => button("button", text, act));
let place = 0;

const isDrawing = () => !address().has("case");
const rowToLabel = () =>
  isDrawing() ? rowOf(run.order[place] ?? "") : rowsByKey.get(address().get("case") ?? "");

/** @type {(human: string | undefined) => void} */
function give(human) {
  const row = rowToLabel();
  if (row?.isJudged) editLabel(row, { human }, isDrawing());
  showLabel();
}

/** @type {(step: number) => void} */
function move(step) {
  if (!isDrawing()) return;
  if (step > 0 && !labelOf(run.order[place] ?? "")?.human) return showLabel(NOTHING_SKIPPED);
  if (place + step >= run.order.length) return showLabel("That was the last judged case.");
  place = Math.max(0, place + step);
  showCard();
}

/** @type {(message?: string) => void} */
function showLabel(message = "") {
  const row = rowToLabel();
  const human = row && labelOf(row.id)?.human;
  labelParts.revealed.replaceChildren(...nodesOf(row && human && revealedView(row, human)));
  actionButtons[0].ariaPressed = String(human === "pass");
  actionButtons[1].ariaPressed = String(human === "fail");
  const given = givenLabels();
  const [own, drawn] = [given.filter(isOfThisRun).length, drawnSoFar().length];
  labelParts.progress.textContent = `${counted(own, "label")} of this run, ${drawn} drawn at random`;
  labelParts.said.textContent = storage.hasFailed ? `${NOT_KEPT} ${message}` : message;
  const earlier = [
    soft(
      `The download also holds ${counted(given.length - own, "label")} of other replies or judges.`,
    ),
    button("button", "Forget those", forgetEarlier),
  ];
  labelParts.earlier.replaceChildren(...(given.length > own ? earlier : []));
}

function download() {
  downloadLabels();
  const notes = notesWithoutLabel();
  showLabel(notes ? `The download lacks ${counted(notes, "note")} on cases without a label.` : "");
}

function forgetEarlier() {
  const earlier = givenLabels().filter((label) => !isOfThisRun(label));
  if (confirm(`Remove ${counted(earlier.length, "label")} from this browser?`)) {
    for (const label of earlier) dropLabel(label);
  }
  showLabel();
}

/** @type {(message?: string) => void} */
function showCard(message) {
  const row = rowToLabel();
  const among = `${place + 1} of ${run.order.length.toLocaleString("en")}`;
  labelParts.title.textContent = isDrawing() ? `Random sample: ${among}` : "Label one case";
  labelParts.card.replaceChildren(...nodesOf(row ? cardView(row) : soft("Nothing to label.")));
  noteField.value = (row && labelOf(row.id)?.note) ?? "";
  for (const each of actionButtons.slice(-2)) each.hidden = !isDrawing();
  if (isDrawing()) remember("at", String(place + 1));
  showLabel(message);
  labelParts.title.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** @type {(wanted: number) => void} */
function goOnFrom(wanted) {
  place = Math.max(0, Math.min(wanted, firstUnlabelled(), run.order.length - 1));
}

/** @type {(event: KeyboardEvent) => void} */
function onLabelKey(event) {
  if (address().get("view") !== "label" || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if (event.target === noteField) {
    const isDone = key === "escape" || (key === "enter" && !event.shiftKey);
    if (!isDone || event.isComposing) return;
    labelParts.title.focus({ preventScroll: true });
  } else if (key === "n") noteField.focus();
  else {
    const action = ACTIONS.find(({ keys }) => keys.includes(key));
    if (!action) return;
    action.act();
  }
  event.preventDefault();
}

function listenForLabels() {
  addEventListener("keydown", onLabelKey);
  addEventListener("storage", () => {
    loadLabels();
    showLabel();
  });
  noteField.addEventListener("input", () => {
    const row = rowToLabel();
    if (row?.isJudged) editLabel(row, { note: noteField.value }, false);
    if (storage.hasFailed) showLabel();
  });
  filePicker.addEventListener("change", async () => {
    const file = filePicker.files?.[0];
    if (!file) return;
    const message = await importLabels(file);
    filePicker.value = "";
    goOnFrom(Infinity);
    showCard(message);
  });
}

export function labellingView() {
  loadLabels();
  listenForLabels();
  const { title, progress, card, revealed, said, earlier } = labelParts;
  const files = [
    button("button", "Download labels", download),
    button("button", "Import labels", () => filePicker.click()),
    filePicker,
  ];
  const node = el(
    "main.labelling",
    el("p", link("a", {}, "← Back to the report")),
    title,
    progress,
    el("section", card, el("div.actions", actionButtons), noteField, said, revealed),
    el(
      "section",
      el("h2", "Your labels"),
      el("div.actions", files),
      earlier,
      soft("To correct this run's pass rate for the judge's errors, give them its saved stream:"),
      el("pre", `heyllm-judge --calibrate ${LABELS_FILE} run.jsonl | heyllm-report`),
    ),
  );
  function show() {
    goOnFrom((Number(address().get("at")) || Infinity) - 1);
    showCard();
  }
  return { node, show };
}
