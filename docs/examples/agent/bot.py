"""A shop's agent on the OpenAI SDK. It knows nothing of heyllm."""

import json

from openai import OpenAI

SYSTEM = """You are the assistant of a bicycle shop.
Look an order up before you say anything about it.
Keep your answers short."""
ORDERS = {1042: {"arrives": "Friday", "cents": 8000}, 1043: {"arrives": "Monday", "cents": 4500}}
NUMBER = {"type": "object", "properties": {"number": {"type": "integer"}}}
DESCRIPTIONS = {"find_order": "Finds an order.", "cancel": "Cancels an order, and refunds it."}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": text, "parameters": NUMBER}}
    for name, text in DESCRIPTIONS.items()
]
client = OpenAI()


def run_tool(name, number, receipts):
    if name == "find_order":
        return ORDERS.get(number)
    receipts.append(f"Refunded: {ORDERS[number]['cents'] / 100:.2f}")
    return "cancelled"


def answer(request):
    messages, receipts = [{"role": "system", "content": SYSTEM}, *request["messages"]], []
    while True:
        done = client.chat.completions.create(model="shop", messages=messages, tools=TOOLS)
        reply = done.choices[0].message
        if not reply.tool_calls:
            return "\n".join([reply.content, *receipts])
        messages.append(reply)
        for call in reply.tool_calls:
            number = json.loads(call.function.arguments)["number"]
            result = json.dumps(run_tool(call.function.name, number, receipts))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
