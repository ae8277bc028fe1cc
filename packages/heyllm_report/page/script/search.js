// Finds words in what a case shows.

import { bodyOf, run } from "./run.js";

// These steer the layout, or belong to the view for labelling.
const NOT_SHOWN = new Set(["tone", "media", "card", "label"]);
// Work is done in slices of this many milliseconds, so that no key press has to wait for it.
const SLICE = 12;

/** @type {string[]} */
const searchable = [];
let latestSearch = 0;

/** @type {(text: string) => string} */
const comparable = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");

/** @type {(value: unknown, found: string[]) => string[]} */
function shownTexts(value, found) {
  if (typeof value === "string") found.push(value);
  else if (value && typeof value === "object") {
    for (const [key, each] of Object.entries(value)) {
      if (!NOT_SHOWN.has(key)) shownTexts(each, found);
    }
  }
  return found;
}

/** @type {(row: Row) => string} */
function textOf(row) {
  if (searchable[row.body] === undefined) {
    const tags = (row.tags ?? []).map((tag) => `#${tag}`);
    const shown = [row.id, row.status, row.question, row.failure, row.notes, tags, bodyOf(row)];
    searchable[row.body] = comparable(shownTexts(shown, []).join(" "));
  }
  return searchable[row.body];
}

const TAGS = new Set(run.rows.flatMap((row) => row.tags ?? []).map((tag) => comparable(`#${tag}`)));

/**
 * A whole tag means that tag, and not a longer one that starts with it.
 * @type {(row: Row, term: string) => boolean}
 */
function holds(row, term) {
  if (!TAGS.has(term)) return textOf(row).includes(term);
  return (row.tags ?? []).some((tag) => comparable(`#${tag}`) === term);
}

/**
 * Each word must be there, and so must each phrase that stands in double quotes.
 * @type {(query: string) => string[]}
 */
function termsOf(query) {
  const parts = comparable(query).match(/"[^"]+"(?= |$)|\S+/g) ?? [];
  return parts.map((part) => part.replace(/^"(.+)"$/, "$1"));
}

/** @type {(rows: Row[], visit: (row: Row) => void, isWanted: () => boolean) => Promise<void>} */
async function inSlices(rows, visit, isWanted) {
  let until = performance.now() + SLICE;
  for (const row of rows) {
    visit(row);
    if (performance.now() > until) {
      await new Promise((resume) => setTimeout(resume));
      if (!isWanted()) return;
      until = performance.now() + SLICE;
    }
  }
}

/**
 * Gives null if a later search has taken its place.
 * @type {(rows: Row[], query: string) => Promise<Row[] | null>}
 */
export async function search(rows, query) {
  const [terms, number] = [termsOf(query), ++latestSearch];
  if (!terms.length) return rows;
  /** @type {Row[]} */
  const found = [];
  const isLatest = () => number === latestSearch;
  await inSlices(
    rows,
    (row) => terms.every((term) => holds(row, term)) && found.push(row),
    isLatest,
  );
  return isLatest() ? found : null;
}

export const prepareSearch = () => inSlices(run.rows, textOf, () => true);
