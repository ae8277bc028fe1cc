// Record what the Vercel AI SDK sends to a chat client. Usage: node vercel.mjs FOLDER
// `run` installs the two major versions under the names ai6 and ai7.
import { writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import * as ai6 from "ai6";
import { MockLanguageModelV3 } from "ai6/test";
import * as ai7 from "ai7";
import { MockLanguageModelV4 } from "ai7/test";

const SDKS = { 6: [ai6, MockLanguageModelV3], 7: [ai7, MockLanguageModelV4] };

const block = (kind, id, deltas) => [
  { type: `${kind}-start`, id },
  ...deltas.map((delta) => ({ type: `${kind}-delta`, id, delta })),
  { type: `${kind}-end`, id },
];
const text = (...deltas) => block("text", "t0", deltas);
const finish = (reason) => ({
  type: "finish",
  finishReason: { unified: reason, raw: reason },
  usage: { inputTokens: { total: 12 }, outputTokens: { total: 7 } },
});

const GREETING = text("Grüße! ", "The code is SWO", "RD-FI", "SH 🐟", ".");
const THOUGHT = block("reasoning", "r0", ["Let me ", "think."]);
const HALF = text("It arrives ", "on").slice(0, -1);
const CALL = [
  { type: "tool-input-start", id: "call_1", toolName: "find_order" },
  { type: "tool-input-delta", id: "call_1", delta: '{"number":' },
  { type: "tool-input-delta", id: "call_1", delta: "1042}" },
  { type: "tool-input-end", id: "call_1" },
  { type: "tool-call", toolCallId: "call_1", toolName: "find_order", input: '{"number":1042}' },
];

// A step is the parts of one model reply. A function among them is called, not sent.
async function* play(step) {
  for (const part of step) {
    await sleep(20);
    if (typeof part === "function") part();
    else yield part;
  }
}

function answer(version, steps, abortSignal) {
  const [ai, Model] = SDKS[version];
  const doStream = async () => ({ stream: ReadableStream.from(play(steps.shift())) });
  const find_order = ai.tool({
    inputSchema: ai.jsonSchema({ type: "object", properties: { number: { type: "integer" } } }),
    execute: async () => ({ arrives: "Friday" }),
  });
  const result = ai.streamText({
    model: new Model({ doStream }),
    prompt: "Where is order 1042?",
    tools: { find_order },
    stopWhen: ai.stepCountIs(2),
    onError() {}, // The default prints the error that we staged.
    abortSignal,
  });
  return result.toUIMessageStreamResponse();
}

async function save(name, response) {
  await writeFile(`${process.argv[2]}/${name}.sse`, await response.bytes());
  console.log(name, response.status, JSON.stringify(Object.fromEntries(response.headers)));
}

for (const version of [6, 7]) {
  await save(`vercel${version}-text`, answer(version, [[...THOUGHT, ...GREETING, finish("stop")]]));
  const look = [...text("Let me ", "look."), ...CALL, finish("tool-calls")];
  const tell = [...text("It arrives ", "on Friday."), finish("stop")];
  await save(`vercel${version}-tool`, answer(version, [look, tell]));
}

const failure = { type: "error", error: new Error("The model is overloaded.") };
await save("vercel7-error", answer(7, [[...HALF, failure]]));
await save("vercel7-length", answer(7, [[...text("It arrives ", "on"), finish("length")]]));
await save("vercel7-upstream-cut", answer(7, [HALF]));

const user = new AbortController();
await save("vercel7-abort", answer(7, [[...HALF, () => user.abort()]], user.signal));

const stream = ai7.createUIMessageStream({
  execute: ({ writer }) => GREETING.forEach((part) => writer.write(part)),
});
await save("vercel7-writer", ai7.createUIMessageStreamResponse({ stream }));
