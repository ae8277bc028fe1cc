// An agent whose addresses are written in. The message names its SDK, and its tool uses fetch.
import { randomUUID } from "node:crypto";
import http from "node:http";
import { json } from "node:stream/consumers";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { stepCountIs, streamText, tool } from "ai";
import OpenAI from "openai";
import { z } from "zod";

const MODEL = process.env.MODEL_URL ?? "https://localhost:1"; // The test writes the ports in.
const ORDERS = process.env.ORDERS_URL ?? "https://localhost:2";
const question = { role: "user", content: "Where is 7?" };

async function find({ order }) {
  const body = JSON.stringify({ order, trace: randomUUID(), at: new Date() });
  return (await fetch(ORDERS, { method: "POST", body })).text();
}

async function openai() {
  const { completions } = new OpenAI({ baseURL: `${MODEL}/v1` }).chat;
  const asked = { model: "m", tools: [{ type: "function", function: { name: "find" } }] };
  const reply = (await completions.create({ ...asked, messages: [question] })).choices[0].message;
  const [call] = reply.tool_calls;
  const result = { role: "tool", tool_call_id: call.id, content: await find(JSON.parse(call.function.arguments)) };
  return completions.stream({ ...asked, messages: [question, reply, result] }).finalContent();
}

async function anthropic() {
  const { messages } = new Anthropic({ baseURL: MODEL });
  const asked = { model: "m", max_tokens: 99, tools: [{ name: "find", input_schema: {} }] };
  const { content } = await messages.create({ ...asked, messages: [question] });
  const result = { type: "tool_result", tool_use_id: content[0].id, content: await find(content[0].input) };
  const said = [{ role: "assistant", content }, { role: "user", content: [result] }];
  return messages.stream({ ...asked, messages: [question, ...said] }).finalText();
}

async function vercel() {
  const model = createOpenAI({ baseURL: `${MODEL}/v1` }).chat("m");
  const tools = { find: tool({ inputSchema: z.object({ order: z.number() }), execute: find }) };
  return streamText({ model, tools, messages: [question], stopWhen: stepCountIs(2) }).text;
}

http.createServer(async (request, response) => {
  const { message } = await json(request);
  response.end(await { openai, anthropic, vercel }[message]().catch(String));
}).listen(process.env.PORT, "127.0.0.1");
