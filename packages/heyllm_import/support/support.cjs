// Calls JavaScript from a promptfoo config with the arguments that promptfoo gave it.
const fs = require("node:fs");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { isDeepStrictEqual } = require("node:util");

const ROOT = path.dirname(__dirname);
const NOT_GIVEN = ["provider", "providerResponse", "logProbs", "metadata", "trace", "test"];

// Inline code reaches `require` through this.
process.mainModule ??= module;

/** No fault of the reply's, so the case is unverified rather than failed. */
class CannotCheck extends Error {}

const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));

async function load(file, name) {
  let found;
  try {
    const loaded = await import(pathToFileURL(path.join(ROOT, file)).href);
    const main = loaded.default?.default ?? loaded.default;
    found = name ? (loaded[name] ?? loaded.default?.[name]) : main;
  } catch (error) {
    throw new CannotCheck(`cannot load ${file}: ${error}`);
  }
  if (!found) throw new CannotCheck(`${file} does not export ${name || "a default"}`);
  return found;
}

async function callFile(file, name, ...given) {
  const found = await load(file, name);
  if (typeof found !== "function") throw new CannotCheck(`${file} exports no such function`);
  return found(...given);
}

function fromFile(file, name) {
  return (...given) => callFile(file, name, ...given);
}

function parsed(source) {
  try {
    return JSON.parse(source);
  } catch {
    return undefined;
  }
}

const isJsonOf = (source, value) => isDeepStrictEqual(parsed(source), value);

function outputOf({ reply, toolCalls }, { tools, parses }) {
  if (tools && toolCalls?.length) {
    const calls = toolCalls.map(({ name, args }) => ({
      type: "function",
      function: { name, arguments: text(args) },
    }));
    return reply ? { role: "assistant", content: reply, tool_calls: calls } : calls;
  }
  if (!reply.trim()) throw new CannotCheck("the reply is empty");
  const value = parsed(reply);
  const isCompact = typeof value === "object" && text(value) === reply;
  return parses === "always" || (parses === "compact" && isCompact) ? (value ?? reply) : reply;
}

/** Reading a field that only promptfoo has is noted in `missed`, since code may catch an error. */
function guarded(context, missed) {
  for (const key of NOT_GIVEN.filter((each) => !(each in context))) {
    Object.defineProperty(context, key, { enumerable: false, get: () => void missed.push(key) });
  }
  return context;
}

function understood(result, { threshold }) {
  if (typeof result === "boolean") {
    return { pass: result, reason: `it returned ${result}` };
  }
  if (Number.isFinite(result)) {
    const pass = threshold === undefined ? result > 0 : result >= threshold;
    return { pass, score: result, reason: `it scored ${result}` };
  }
  if (typeof result?.pass !== "boolean") {
    throw new TypeError(`it returned ${JSON.stringify(result)}, and no boolean, number or result`);
  }
  return {
    pass: result.pass,
    score: Number(result.score ?? Number.NaN),
    reason: text(result.reason ?? ""),
  };
}

async function changedBy(transform, output, context) {
  const changed = await transform(output, context);
  if (changed === undefined || changed === null) throw new Error("a transform returned nothing");
  return changed;
}

async function ruling(code, given, context, options) {
  let output = outputOf(given, options);
  for (const each of options.transforms ?? []) output = await changedBy(each, output, context);
  const result = await code(output, context);
  const { pass, score, reason } = understood(result, options);
  const ruled = { pass: options.negated ? !pass : pass, reason };
  if (options.negated && pass) ruled.reason = "it holds, and must not";
  if (options.wanted) ruled.reason = `expected ${options.wanted}, in ${text(output).slice(0, 200)}`;
  if (typeof result === "boolean") return ruled;
  if (ruled.pass && options.least && !(score >= options.least)) {
    ruled.pass = false;
    const has = Number.isNaN(score) ? "no score" : `the score ${score}`;
    ruled.reason = `it has ${has}, and the test needs ${options.least}`;
  }
  return !options.negated && score >= 0 && score <= 1 ? { ...ruled, score } : ruled;
}

/**
 * Turns a promptfoo assertion into a function for `$check`. The options are:
 * - `threshold`, `config` and `test`, as in promptfoo, and `negated` for `not-`;
 * - `least`, a score that it must also reach, from the threshold of its test;
 * - `wanted`, which a failure gives as its reason;
 * - `transforms`, which change the output first;
 * - `response`, if the provider is your code, whose whole result is then in `context`;
 * - `tools` and `parses`, which say when the output is an object rather than the reply's text.
 */
function assertion(code, options = {}) {
  return async (_, given) => {
    const sent = given.messages.slice(0, -1);
    const isOne = sent.length === 1 && sent[0].role === "user";
    const prompt = isOne ? sent[0].content : JSON.stringify(sent, null, 2);
    const known = { vars: given.vars, prompt, config: options.config };
    if (options.test) known.test = options.test;
    if (options.response) {
      known.providerResponse = { ...given.data, output: outputOf(given, options) };
      known.metadata = given.data?.metadata;
    }
    const missed = [];
    const context = guarded(known, missed);
    const result = await ruling(code, given, context, options).catch((error) => {
      if (error instanceof CannotCheck || /MODULE_NOT_FOUND/.test(error?.code)) throw error;
      return { pass: false, reason: `it threw ${error}` };
    });
    refuseIfAny(missed);
    return result;
  };
}

function refuseIfAny([key]) {
  if (key) throw new CannotCheck(`the code reads context.${key}, which heyllm does not give`);
}

/** Runs a transform for an assertion that is written in Python. */
async function transformed(name, output, context) {
  const missed = [];
  const transform = require("./checks.cjs")[name];
  const result = await changedBy(transform, output, guarded(context, missed)).then(
    (changed) => ({ output: changed }),
    (error) => {
      if (error instanceof CannotCheck) throw error;
      return { error: String(error) };
    },
  );
  refuseIfAny(missed);
  return result;
}

function withVariables(value, isKnown) {
  const filled = (whole, name) => (isKnown(name) ? (process.env[name] ?? whole) : whole);
  return JSON.parse(JSON.stringify(value), (_, item) =>
    typeof item === "string" ? item.replace(/\{\{(\w+)\}\}/g, filled) : item,
  );
}

function provider(file, name, config) {
  return async (prompt, vars) => {
    const found = await load(file, name);
    const settings = { id: file, config: withVariables(config, () => true) };
    const made = found.prototype?.callApi || /^class\b/.test(found) ? new found(settings) : found;
    const context = { vars, prompt: { raw: prompt }, test: { vars } };
    return made.callApi ? made.callApi(prompt, context) : made(prompt, context);
  };
}

/** An HTTP provider. The case holds its request, in which `variables` are still to be filled in. */
function endpoint(transform, variables, isValid = () => true) {
  return async (_, request) => {
    const { url, method, headers, body } = withVariables(request, (n) => variables.includes(n));
    const sent = method === "GET" || body === undefined ? undefined : text(body);
    const response = await fetch(url, { method, headers, body: sent });
    const answer = await response.text();
    if (!response.ok || !(await isValid(response.status))) {
      return { error: `HTTP ${response.status}: ${answer.slice(0, 200)}` };
    }
    const json = parsed(answer) ?? null;
    const seen = { status: response.status, headers: Object.fromEntries(response.headers) };
    const output = transform ? await transform(json, answer, { response: seen }) : (json ?? answer);
    return output?.output !== undefined || output?.error ? output : { output };
  };
}

/**
 * Picks the answer and the context from a reply. The provider's own transform is in `first`, and
 * those of the test and the assertion are in `later`. `context` is the `contextTransform`.
 */
function retrieval({ first, context, later, parses, hasVars }) {
  return async (reply, prompt, vars) => {
    const missed = [];
    const known = { prompt: { label: prompt }, metadata: reply.data?.metadata };
    const given = guarded(hasVars ? { ...known, vars } : known, missed);
    if (!hasVars) Object.defineProperty(given, "vars", { get: () => void missed.push("vars") });
    let output = outputOf({ reply: reply.text }, { parses });
    for (const each of first) output = await changedBy(each, output, given);
    const found = [await context(output, given)].flat();
    for (const each of later) output = await changedBy(each, output, given);
    refuseIfAny(missed);
    if (!found.length || !found.every((each) => each && typeof each === "string")) {
      throw new Error("contextTransform must return a text or a list of texts, none of them empty");
    }
    return { text: text(output), context: found };
  };
}

module.exports = {
  assertion,
  callFile,
  endpoint,
  fromFile,
  isJsonOf,
  provider,
  retrieval,
  text,
  transformed,
};

// calling.py runs this file with a module, a function, and the file that is to hold the result.
if (require.main === module) {
  const [file, name, answer] = process.argv.slice(2);
  const given = JSON.parse(fs.readFileSync(0, "utf8"));
  Promise.resolve(require(`./${file}`)[name](...given)).then((result) => {
    fs.writeFileSync(answer, JSON.stringify(result ?? null));
    process.exit(0);
  });
}
