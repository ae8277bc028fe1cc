// The labels that a person has given. The browser keeps them for all reports of one project.

import { bodyOf, rowOf, run } from "./run.js";

const PREFIX = `heyllm:${run.project}:`;

/** @type {Map<string, Label>} */
const labels = new Map();
export const storage = { hasFailed: false };

/**
 * A label holds for as long as the judge and all that it read stay the same.
 * @type {(label: Label) => string}
 */
export function keyOfLabel(label) {
  const reply = [label.case, label.replyHash, label.rubric, label.setting, label.judgeModel];
  return JSON.stringify(label.case && label.replyHash ? reply : label);
}

/** @type {(action: () => void) => void} */
function withStorage(action) {
  try {
    action();
  } catch {
    // It is full or switched off. The labels are still in memory, and the page says so.
    storage.hasFailed = true;
  }
}

/** Each label has an entry of its own, so that two tabs cannot undo each other's work. */
export function loadLabels() {
  withStorage(() => {
    const names = Object.keys(localStorage).filter((name) => name.startsWith(PREFIX));
    if (!storage.hasFailed) labels.clear();
    for (const name of names.sort()) {
      labels.set(name.slice(PREFIX.length), JSON.parse(localStorage[name]));
    }
  });
}

/** @type {(label: Label) => void} */
export function keepLabel(label) {
  labels.set(keyOfLabel(label), label);
  withStorage(() => localStorage.setItem(PREFIX + keyOfLabel(label), JSON.stringify(label)));
}

/** @type {(label: Label) => void} */
export function dropLabel(label) {
  labels.delete(keyOfLabel(label));
  withStorage(() => localStorage.removeItem(PREFIX + keyOfLabel(label)));
}

/** @type {(label: Label) => Label | undefined} */
export const keptAs = (label) => labels.get(keyOfLabel(label));

/** @type {Map<string, Label | undefined>} */
const blanks = new Map();

/**
 * The fields of a case's label that come from the run.
 * @type {(id: string) => Label | undefined}
 */
function blankOf(id) {
  const row = rowOf(id);
  if (!blanks.has(id)) blanks.set(id, row && bodyOf(row).label);
  return blanks.get(id);
}

/**
 * A row that names only a case and its reply is taken to be about this run's rubric and judge.
 * @type {(label: Label) => Label}
 */
export function completed(label) {
  const blank = blankOf(label.case ?? "");
  return blank && blank.replyHash === label.replyHash ? { ...blank, ...label } : label;
}

export const notesWithoutLabel = () => labels.size - givenLabels().length;

/** @type {(id: string) => Label | undefined} */
export function labelOf(id) {
  const blank = blankOf(id);
  return blank && keptAs(blank);
}

/** @type {(label: Label) => boolean} */
export const isOfThisRun = (label) => labelOf(label.case ?? "") === label;

/** @type {(label: Label | undefined) => boolean} */
const wasDrawn = (label) => label?.random === true && label.sample === run.sample;

/** Those with a verdict. A note alone is kept too, but is no label yet. */
export const givenLabels = () => [...labels.values()].filter((label) => label.human !== undefined);

/** The place in the sample of the first case without a label. */
export function firstUnlabelled() {
  const place = run.order.findIndex((id) => !labelOf(id)?.human);
  return place < 0 ? run.order.length : place;
}

/**
 * The sample is fair only up to its first gap, since a reply that was skipped may be a hard one.
 * A case that was picked by hand counts once the draw has gone past it.
 */
export function drawnSoFar() {
  const labelled = run.order.slice(0, firstUnlabelled());
  return labelled.slice(0, labelled.findLastIndex((id) => wasDrawn(labelOf(id))) + 1);
}

/** @type {Map<string, string>} */
const firstGiven = new Map();

/** @type {(row: Row, fields: Label, isDrawn: boolean) => void} */
export function editLabel(row, fields, isDrawn) {
  const { label, card } = bodyOf(row);
  // A text that was cut must not pass for the reply, in case another judge is given this row.
  const texts = card && !card.isCut ? { input: card.input ?? undefined, output: card.output } : {};
  const earlier = labelOf(row.id);
  /** @type {Label} */
  const edited = { random: false, ...earlier, ...label, ...texts, ...fields };
  if (fields.human) {
    if (isDrawn) Object.assign(edited, { random: true, sample: run.sample });
    else if (!edited.random) edited.picked = true;
    // The judge's verdict was shown after the first label, and may have swayed this one.
    if (!firstGiven.has(row.id)) firstGiven.set(row.id, earlier?.human ?? fields.human);
    if (firstGiven.get(row.id) !== fields.human) edited.revised = true;
  }
  if (edited.human || edited.note) keepLabel(edited);
  else dropLabel(edited);
}

/** All labels as they are to be written, with the random sample first. */
export function labelsToWrite() {
  const drawn = drawnSoFar()
    .map(labelOf)
    .filter((label) => label !== undefined);
  const inSample = new Set(drawn);
  const others = givenLabels().filter((label) => !inSample.has(label));
  return [
    ...drawn.map((label) => ({ ...label, random: true, sample: run.sample })),
    ...others.map((label) => (wasDrawn(label) ? { ...label, random: false } : label)),
  ];
}
