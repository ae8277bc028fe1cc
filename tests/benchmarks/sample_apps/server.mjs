// A chat server that streams from the model and to its user. Its prompt has a request id in it.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import shelfkit from "shelfkit";

const SYSTEM = "You work in a warehouse.\nBe brief.\nAlways look the item up.";
const tools = [{ type: "function", function: { name: "find", description: "Finds an item." } }];

async function warehouse(path, body) {
  const how = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(process.env.WAREHOUSE_URL + path, how);
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function pick(record) {
  const bin = record.split(" ").pop();
  try {
    const { place, at } = await warehouse(`/bins/${bin}`);
    const { id } = await warehouse("/picks", { bin, key: randomUUID() });
    return `${bin}: ${place}, as of ${at}; pick ${id}`;
  } catch {
    return `${bin}: the warehouse does not answer`;
  }
}

function find({ item }) {
  const records = JSON.parse(readFileSync("data.json", "utf8"));
  return Promise.all(records.filter((record) => record.startsWith(`${item} `)).map(pick));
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
    { role: "system", content: `${shelfkit.prompt(SYSTEM)}\nRequest ${randomUUID()}.` },
    { role: "user", content: message },
  ];
  for (;;) {
    const call = { id: "", type: "function", function: { name: "", arguments: "" } };
    for await (const delta of deltas(messages)) {
      if (delta.content) send(shelfkit.tidy(delta.content.replace("Answer: ", "")));
      for (const piece of delta.tool_calls ?? []) {
        call.id += piece.id ?? "";
        call.function.name += piece.function.name ?? "";
        call.function.arguments += piece.function.arguments ?? "";
      }
    }
    if (!call.id) return;
    const content = JSON.stringify(await find(JSON.parse(call.function.arguments)));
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
