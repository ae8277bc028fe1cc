"""The graphs that `langgraph dev` serves while their streams are recorded."""

import os

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def find_order(number: int) -> dict:
    """Say when an order arrives."""
    return {"arrives": "Friday"}


model = ChatOpenAI(model="fake", base_url=os.environ["FAKE_URL"], api_key="none")


async def ask(state: MessagesState) -> dict:
    return {"messages": [await model.bind_tools([find_order]).ainvoke(state["messages"])]}


def fail(state: MessagesState) -> dict:
    raise RuntimeError("The order database is down.")


def loop(tools):
    graph = StateGraph(MessagesState).add_node("agent", ask).add_node("tools", tools)
    graph.add_edge(START, "agent").add_edge("tools", "agent")
    return graph.add_conditional_edges("agent", tools_condition).compile()


agent = loop(ToolNode([find_order]))
broken = loop(fail)
nested = StateGraph(MessagesState).add_node("support", agent).add_edge(START, "support").compile()
