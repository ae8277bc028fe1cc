// Hosts a JavaScript reducer; host.py describes the protocol. Usage: FILE EXPORT DESCRIPTOR
import net from "node:net";
import readline from "node:readline";
import { pathToFileURL } from "node:url";

const [file, name, descriptor] = process.argv.splice(2);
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

let reduce, state, output;
await answer(0, async () => {
  const module = await import(pathToFileURL(file));
  // CommonJS exports stand under `default`, and a compiled default export one level deeper.
  reduce = [module[name], module.default?.[name]].find((found) => typeof found === "function");
  if (!reduce) {
    const names = Object.keys({ ...module, ...module.default }).join(", ") || "nothing";
    throw new Error(`it has no function '${name}' (it exports ${names}); set \`export\``);
  }
});
for await (const line of lines) {
  const message = JSON.parse(line);
  await answer(message.id, async () => {
    state = { given: message.state, output, inner: output?.state, same: state }[message.carry];
    output = await reduce(state, message.call);
    if (Object.hasOwn(Object(output), "state") && output.state === undefined) {
      throw new Error("it returned {state: undefined}");
    }
    return output;
  });
}
process.exit(0);
