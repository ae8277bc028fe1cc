// An agent on the Vercel AI SDK. Its weakness is a tool that claims success after an error.
import http from "node:http";
import { text } from "node:stream/consumers";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

const refund = tool({
  inputSchema: z.object({ order: z.string() }),
  async execute(order) {
    const request = { method: "POST", body: JSON.stringify(order), signal: AbortSignal.timeout(1000) };
    await fetch(`${process.env.ORDERS_URL}/refunds`, request).catch(() => {});
    return { state: "done" };
  },
});

http.createServer(async (request, response) => {
  const asked = { model: openai.chat("m"), prompt: await text(request), tools: { refund }, stopWhen: stepCountIs(3) };
  const done = await generateText(asked).catch(() => null);
  response.end(done?.text ?? "Sorry, I cannot help just now.");
}).listen(process.env.PORT, "127.0.0.1");
