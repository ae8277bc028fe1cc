// The run that the page holds.

/** @type {(id: string) => string} */
const embedded = (id) => document.getElementById(id)?.textContent ?? "";

/** @type {Run} */
export const run = JSON.parse(embedded("data"));

export const STATUSES = "unverified pending fail inconclusive pass skipped halted".split(" ");
export const NEEDS_ATTENTION = STATUSES.slice(0, 4);

/** @type {Record<string, string>} */
export const VERDICT_TONES = {
  PASS: "pass",
  "NO REGRESSION": "pass",
  WARN: "inconclusive",
  FAIL: "fail",
  "NOT VERIFIED": "unverified",
};

/** @type {(status: string) => string} */
export const toneOf = (status) => (STATUSES.includes(status) ? status : "skipped");

/**
 * An id as it comes back from the address, which cannot hold half of a surrogate pair.
 * @type {(id: string) => string}
 */
export const addressable = (id) => id.replace(/\p{Surrogate}/gu, "\ufffd");

/** @type {Map<string, Row>} */
export const rowsByKey = new Map();
for (const row of run.rows) {
  row.key = addressable(row.id);
  // Merged suites may share an id.
  while (rowsByKey.has(row.key)) row.key += "'";
  rowsByKey.set(row.key, row);
}

/** @type {(id: string) => Row | undefined} */
export const rowOf = (id) => rowsByKey.get(addressable(id));

/** @type {string[] | undefined} */
let bodyLines;

/** @type {(row: Row) => CaseBody} */
export function bodyOf(row) {
  bodyLines ??= embedded("bodies").split("\n");
  return JSON.parse(bodyLines[row.body]);
}
