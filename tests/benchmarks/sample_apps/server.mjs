// A chat server that streams from the model and to its user. Its prompt has a request id in it.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const SYSTEM = "You work in a warehouse.\nBe brief.\nAlways look the item up.";
const tools = [{ type: "function", function: { name: "find", description: "Finds an item." } }];

function find({ item }) {
  const records = JSON.parse(readFileSync("data.json", "utf8"));
  return records.filter((record) => record.startsWith(`${item} `));
}

async function* deltas(messages) {
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "large", messages, tools, stream: true }),
  });
  let rest = "";
  for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
    const events = (rest + text).split("\n\n");
    rest = events.pop();
    for (const event of events.filter((each) => each.startsWith("data: {"))) {
      yield JSON.parse(event.slice("data: ".length)).choices[0]?.delta ?? {};
    }
  }
}

async function chat(message, send) {
  const messages = [
    { role: "system", content: `${SYSTEM}\nRequest ${randomUUID()}.` },
    { role: "user", content: message },
  ];
  for (;;) {
    const call = { id: "", type: "function", function: { name: "", arguments: "" } };
    for await (const delta of deltas(messages)) {
      if (delta.content) send(delta.content.replace("Answer: ", ""));
      for (const piece of delta.tool_calls ?? []) {
        call.id += piece.id ?? "";
        call.function.name += piece.function.name ?? "";
        call.function.arguments += piece.function.arguments ?? "";
      }
    }
    if (!call.id) return;
    const content = JSON.stringify(find(JSON.parse(call.function.arguments)));
    messages.push({ role: "assistant", tool_calls: [call] });
    messages.push({ role: "tool", tool_call_id: call.id, content });
  }
}

createServer(async (request, response) => {
  const { message } = await json(request);
  response.writeHead(200, { "content-type": "text/event-stream" });
  await chat(message, (delta) => response.write(`data: ${JSON.stringify({ delta })}\n\n`));
  response.end("event: done\ndata: {}\n\n");
}).listen(process.env.PORT, "127.0.0.1");
