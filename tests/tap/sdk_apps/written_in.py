"""An agent whose addresses are written in. The prompt names its SDK, and its tool's client."""

import asyncio
import json
import os

MODEL = "https://localhost:1"  # The test writes the ports in.
ORDERS = "https://localhost:2"
QUESTION = {"role": "user", "content": "Where is 7?"}


def with_httpx(order):
    import httpx

    return httpx.post(ORDERS, json=order).text


def with_requests(order):
    import requests

    return requests.post(ORDERS, json=order).text


def with_boto3(order):
    import boto3

    queues = boto3.client("sqs", "eu-west-3", endpoint_url=ORDERS)
    return queues.get_queue_url(QueueName=str(order["order"]))["QueueUrl"]


def with_aiohttp(order):
    import aiohttp

    async def post():
        async with aiohttp.ClientSession() as session:
            answer = await session.post(os.environ.get("ORDERS_URL", ORDERS), json=order)
            return await answer.text()

    return asyncio.run(post())


def openai(find):
    import openai

    completions = openai.OpenAI(base_url=f"{MODEL}/v1").chat.completions
    asked = {"model": "m", "tools": [{"type": "function", "function": {"name": "find"}}]}
    reply = completions.create(messages=[QUESTION], **asked).choices[0].message
    (call,) = reply.tool_calls
    found = find(json.loads(call.function.arguments))
    result = {"role": "tool", "tool_call_id": call.id, "content": found}
    pieces = completions.create(messages=[QUESTION, reply, result], stream=True, **asked)
    return "".join(piece.choices[0].delta.content or "" for piece in pieces if piece.choices)


def anthropic(find):
    import anthropic

    messages = anthropic.Anthropic(base_url=MODEL).messages
    asked = {"model": "m", "max_tokens": 99, "tools": [{"name": "find", "input_schema": {}}]}
    (call,) = messages.create(messages=[QUESTION], **asked).content
    result = {"type": "tool_result", "tool_use_id": call.id, "content": find(call.input)}
    said = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    with messages.stream(messages=[QUESTION, *said], **asked) as stream:
        return stream.get_final_text()


def answer(request):
    sdk, client = request["messages"][-1]["content"].split()
    return globals()[sdk](globals()[f"with_{client}"])
