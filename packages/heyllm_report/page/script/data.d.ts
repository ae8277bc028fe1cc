// What the Python side of this folder puts into the page.

/** One entry of a timeline. */
interface Line {
  who: string;
  text: string;
  /** Its place among the run's `texts`, if many cases may have the same text. */
  shared?: number;
  facts?: string;
  marks?: string[];
  tone?: string;
  folded?: boolean;
  ms?: number;
  media?: { sha256: string };
}

interface Cause {
  verdict: string;
  reason: string;
  facts: string[];
  culprit: string | null;
  diffs: [string, string[]][];
  next: string;
}

interface Failure {
  path: string;
  message?: string;
  expected?: string;
  actual?: string;
  detail?: string;
}

interface Judgment {
  name: string;
  items: { votes: string; about: string; quote: string | null }[];
  reasoning: string;
}

interface Attempt {
  title: string;
  lines: Line[];
  judgments: Judgment[];
}

/** What a person reads to label a case. */
interface Card {
  replies: { lines: Line[]; criteria: string[] }[];
  rules: string[];
  input: string | null;
  output: string;
  isCut: boolean;
}

/** A row of a file of labels. One that was imported may have any other fields. */
interface Label {
  case?: string;
  replyHash?: string;
  criterion?: string;
  rubric?: string;
  setting?: string;
  judgeModel?: string;
  judge?: string;
  human?: string;
  note?: string;
  random?: boolean;
  sample?: string;
  [field: string]: unknown;
}

interface CaseBody {
  about: string[];
  failures: Failure[];
  cause: Cause | null;
  before: Line[];
  attempts: Attempt[];
  baseline?: Line[];
  card?: Card;
  label?: Label;
}

interface Row {
  id: string;
  layer: string;
  status: string;
  /** The number of its line among the bodies. */
  body: number;
  /** What stands for it in the address. The script adds it. */
  key: string;
  tags?: string[];
  cause?: string;
  question?: string;
  failure?: string;
  notes?: string;
  /** The id that its variants share. */
  of?: string;
  isJudged?: boolean;
}

interface Group {
  set: number;
  finding: { sentence: string; causes: Cause[] } | null;
  why: string;
  next: string;
}

interface Metric {
  name: string;
  figure: string;
  correction: string[];
  change: string;
  moves: number[];
}

interface Comparison {
  headline: string;
  head: string[];
  figures: string[][];
  cases: { of: string; cells: string[] }[];
}

interface Prompt {
  prompt: string;
  source: string;
  text: string;
  passWithout: string[];
}

interface FaultFinding {
  outcome: string;
  sentence: string;
  faults: string[];
  cases: string[];
  next: string;
  yaml: string;
}

interface Mutant {
  prompt: string;
  lines: [number, number];
  text: string;
  status: string;
  by?: string;
  reason?: string;
}

interface LoggedRun {
  at: string;
  label: string | null;
  headline: string;
  metrics?: Record<string, { mean: number; interval: [number, number] } | undefined>;
}

interface Notice {
  text: string;
  set: number | null;
}

interface Run {
  headline: string;
  verdict: string;
  about: string;
  totals: string;
  answer: string;
  gains: string[];
  accepted: string[];
  reasons: string[];
  deciding: Group[];
  others: Group[];
  breaches: { name: string; text: string }[];
  /** Each list holds notices that say nearly the same. */
  notices: Notice[][];
  notes: string[];
  limits: string[];
  layers: { name: string; gate: boolean; auto?: boolean; counts: Record<string, number> }[];
  metrics: Metric[];
  repeats: string[];
  comparisons: Comparison[];
  coverage: { headline: string | null; meaning: string; prompts: Prompt[]; mutants: Mutant[] };
  faults: { findings: FaultFinding[]; totals: string[]; keep: string };
  trend: LoggedRun[];
  /** Cases that a link can show together. */
  sets: { title: string; ids: string[] }[];
  rows: Row[];
  texts: string[];
  images: Record<string, string>;
  /** Reports of one project share their labels. */
  project: string;
  /** The name of this run's judged replies, and the ids in the order in which they are drawn. */
  sample: string;
  order: string[];
}

type Child = Node | string | false | null | undefined | Child[];
