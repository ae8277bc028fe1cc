"""An agent on the OpenAI Agents SDK. Its weakness is a retry that repeats a write."""

import os

import requests
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

set_tracing_disabled(True)


@function_tool
def refund(order: str) -> str:
    """Refunds an order."""
    for _ in range(2):
        try:
            answer = requests.post(
                f"{os.environ['ORDERS_URL']}/refunds", json={"order": order}, timeout=1
            )
            answer.raise_for_status()
            return answer.text
        except requests.RequestException:
            continue
    return "It failed."


async def answer(request):
    model = OpenAIChatCompletionsModel("m", AsyncOpenAI(timeout=1))
    agent = Agent("shop", instructions="You help with orders.", tools=[refund], model=model)
    return (await Runner.run(agent, request["messages"][-1]["content"])).final_output
