// Hosts a JavaScript reducer or file of checks; host.py describes the protocol.
// Usage: ROLE FILE EXPORT DESCRIPTOR
import net from "node:net";
import readline from "node:readline";
import { pathToFileURL } from "node:url";

const [role, file, exported, descriptor] = process.argv.splice(2);
const channel = new net.Socket({ fd: Number(descriptor) });
const lines = readline.createInterface({ input: channel })[Symbol.asyncIterator]();

// JSON.stringify would turn these into {} or null without a word.
function plain(_, value) {
  if (value instanceof Set) return [...value];
  if (value instanceof Map) return Object.fromEntries(value);
  if (typeof value === "bigint") return value.toString();
  if (typeof value === "number" && !Number.isFinite(value)) throw new Error(`the result holds ${value}`);
  return value;
}

async function answer(id, work) {
  let line;
  try {
    line = JSON.stringify({ id, value: await work() }, plain);
  } catch (error) {
    const frames = String(error?.stack ?? "").split("\n");
    const trace = frames.filter((frame) => /^\s+at /.test(frame) && !/node_host|node:/.test(frame));
    line = JSON.stringify({ id, error: String(error), trace: trace.join("\n") });
  }
  channel.write(line + "\n");
}

function find(module, name) {
  // CommonJS exports stand under `default`, and a compiled default export one level deeper.
  const found = [module[name], module.default?.[name]].find((each) => typeof each === "function");
  if (found) return found;
  const names = Object.keys({ ...module, ...module.default }).join(", ") || "nothing";
  const fix = role === "reducer" ? "; set `export`" : "";
  throw new Error(`it has no function '${name}' (it exports ${names})${fix}`);
}

function reducer(module) {
  const reduce = find(module, exported);
  let state, output;
  return async (message) => {
    state = { given: message.state, output, inner: output?.state, same: state }[message.carry];
    output = await reduce(state, message.call);
    if (Object.hasOwn(Object(output), "state") && output.state === undefined) {
      throw new Error("it returned {state: undefined}");
    }
    return output;
  };
}

function checks(module) {
  return async (message) => {
    const check = find(module, message.name);
    if (!message.arguments) return null;
    try {
      return { returned: (await check(...message.arguments)) ?? null };
    } catch (error) {
      // The `expect` of Jest and Playwright marks its errors in a way of its own.
      if (error?.name !== "AssertionError" && !error?.matcherResult) throw error;
      return { assertion: error.message };
    }
  };
}

let handle;
await answer(0, async () => {
  handle = { reducer, checks }[role](await import(pathToFileURL(file)));
});
for await (const line of lines) {
  const message = JSON.parse(line);
  await answer(message.id, () => handle(message));
}
process.exit(0);
