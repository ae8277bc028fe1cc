// One tool round trip on each of the vendors' SDKs. None is told where the model is.
import http from "node:http";
import { json } from "node:stream/consumers";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";

const [system, question, found] = ["Be kind.", "Where is 7?", { status: "shipped" }];
const parameters = { type: "object", properties: { order: { type: "integer" } } };

async function chat(streams) {
  const { completions } = new OpenAI().chat;
  const messages = [{ role: "system", content: system }, { role: "user", content: question }];
  const request = { model: "m", messages, tools: [{ type: "function", function: { name: "find", parameters } }] };
  const ask = async () => (await (streams ? completions.stream(request).finalChatCompletion() : completions.create(request))).choices[0].message;
  const reply = await ask();
  messages.push(reply, { role: "tool", tool_call_id: reply.tool_calls[0].id, content: JSON.stringify(found) });
  return (await ask()).content;
}

async function anthropic(streams) {
  const client = new Anthropic();
  const messages = [{ role: "user", content: question }];
  const request = { model: "m", max_tokens: 99, system, messages, tools: [{ name: "find", input_schema: parameters }] };
  const ask = async () => (await (streams ? client.messages.stream(request).finalMessage() : client.messages.create(request))).content;
  const content = await ask();
  const result = { type: "tool_result", tool_use_id: content[0].id, content: JSON.stringify(found) };
  messages.push({ role: "assistant", content }, { role: "user", content: [result] });
  return (await ask())[0].text;
}

async function gemini(streams) {
  const config = { systemInstruction: system, tools: [{ functionDeclarations: [{ name: "find", parametersJsonSchema: parameters }] }] };
  const talk = new GoogleGenAI({}).chats.create({ model: "m", config });
  async function ask(message) {
    if (!streams) return (await talk.sendMessage({ message })).candidates[0].content.parts[0].text;
    let text = "";
    for await (const piece of await talk.sendMessageStream({ message })) text += piece.candidates[0].content.parts[0].text ?? "";
    return text;
  }
  await ask(question);
  return ask({ functionResponse: { name: "find", response: found } });
}

http.createServer(async (request, response) => {
  const [name, how] = (await json(request)).message.split(" ");
  response.end(await { chat, anthropic, gemini }[name](how === "streamed").catch(String));
}).listen(process.env.PORT, "127.0.0.1");
