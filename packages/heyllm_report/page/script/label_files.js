// Labels to and from the JSON Lines that `--calibrate` reads.

import { attributed, counted, el } from "./dom.js";
import { completed, keepLabel, keptAs, keyOfLabel, labelsToWrite } from "./labels.js";

export const LABELS_FILE = "labels.jsonl";
const VERDICT_WORDS = new Map([
  ["pass", "pass"],
  ["true", "pass"],
  ["yes", "pass"],
  ["fail", "fail"],
  ["false", "fail"],
  ["no", "fail"],
]);

export function downloadLabels() {
  const lines = labelsToWrite().map((label) => `${JSON.stringify(label)}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  attributed(el("a"), { href, download: LABELS_FILE }).click();
}

/** @type {(line: string) => Label} */
function parsedLabel(line) {
  let row;
  try {
    row = JSON.parse(line);
  } catch {
    throw new Error("it is not JSON; each line must hold one label, as in a download");
  }
  const human = VERDICT_WORDS.get(String(row?.human).trim().toLowerCase());
  if (!human) throw new Error('its "human" must be pass or fail');
  for (const name of ["case", "note"]) {
    if (typeof (row[name] ?? "") !== "string") throw new Error(`its "${name}" must be text`);
  }
  return { ...row, human };
}

/** @type {(file: File) => Promise<Label[]>} */
async function labelsIn(file) {
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error(`${file.name}: it is not UTF-8 text; save it as UTF-8`);
  }
  /** @type {Map<string, Label>} */
  const found = new Map();
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    try {
      if (!line.trim()) continue;
      const label = completed(parsedLabel(line));
      if ((found.get(keyOfLabel(label)) ?? label).human !== label.human) {
        throw new Error("an earlier line gives the same reply the other label; keep one");
      }
      found.set(keyOfLabel(label), label);
    } catch (error) {
      throw new Error(`${file.name}:${index + 1}: ${/** @type {Error} */ (error).message}`);
    }
  }
  if (!found.size) throw new Error(`${file.name}: it has no labels`);
  return [...found.values()];
}

/**
 * The page's verdict stays, and both notes do.
 * @type {(imported: Label, kept: Label | undefined) => Label}
 */
function joined(imported, kept) {
  const both = kept?.human ? { ...imported, ...kept } : { ...kept, ...imported };
  const [mine, theirs] = [kept?.note ?? "", imported.note ?? ""];
  const note = mine.includes(theirs) ? mine : `${mine}\n${theirs}`.trim();
  return note ? { ...both, note } : both;
}

/**
 * Takes all of a file or none of it, and says what happened.
 * @type {(file: File) => Promise<string>}
 */
export async function importLabels(file) {
  let found;
  try {
    found = await labelsIn(file);
  } catch (error) {
    return `${/** @type {Error} */ (error).message}. Nothing was imported.`;
  }
  const isKnown = found.map((label) => Boolean(keptAs(label)?.human));
  const differing = found.filter((label, n) => isKnown[n] && keptAs(label)?.human !== label.human);
  const fresh = found.filter((_, n) => !isKnown[n]);
  for (const label of found) keepLabel(joined(label, keptAs(label)));
  const kept = differing.length
    ? ` On ${differing.length}, it differs; this page's label stays.`
    : "";
  return `Imported ${counted(fresh.length, "new label")} of ${found.length} in ${file.name}.${kept}`;
}
