"""One tool round trip on each of the vendors' SDKs. None is told where the model is."""

import json

SYSTEM, QUESTION, FOUND = "Be kind.", "Where is 7?", {"status": "shipped"}
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}


def chat(streams):
    import openai

    completions = openai.OpenAI().chat.completions
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]

    def ask():
        if not streams:
            return completions.create(model="m", messages=messages, tools=tools).choices[0].message
        with completions.stream(model="m", messages=messages, tools=tools) as stream:
            return stream.get_final_completion().choices[0].message

    reply = ask()
    result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": json.dumps(FOUND)}
    messages += [reply, result]
    return ask().content


def responses(streams):
    import openai

    client, items = openai.OpenAI(), [{"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "name": "find", "parameters": SCHEMA}]
    request = {"model": "m", "instructions": SYSTEM, "input": items, "tools": tools}

    def ask():
        if not streams:
            return client.responses.create(**request)
        return list(client.responses.create(**request, stream=True))[-1].response

    (call,) = ask().output
    items += [
        call,
        {"type": "function_call_output", "call_id": call.call_id, "output": json.dumps(FOUND)},
    ]
    return ask().output_text


def anthropic(streams):
    import anthropic

    client, messages = anthropic.Anthropic(), [{"role": "user", "content": QUESTION}]
    tools = [{"name": "find", "input_schema": SCHEMA}]
    request = {
        "model": "m",
        "max_tokens": 99,
        "system": SYSTEM,
        "messages": messages,
        "tools": tools,
    }

    def ask():
        if not streams:
            return client.messages.create(**request).content
        with client.messages.stream(**request) as stream:
            return stream.get_final_message().content

    blocks = ask()
    result = {"type": "tool_result", "tool_use_id": blocks[0].id, "content": json.dumps(FOUND)}
    messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
    return ask()[0].text


def find(order: int) -> dict:
    """Finds an order."""
    return FOUND


def gemini(streams):
    from google import genai

    client = genai.Client()
    request = {
        "model": "m",
        "contents": QUESTION,
        "config": {"system_instruction": SYSTEM, "tools": [find]},
    }
    if streams:
        return "".join(part.text or "" for part in client.models.generate_content_stream(**request))
    return client.models.generate_content(**request).text


def pydantic_ai(streams):
    from pydantic_ai import Agent

    agent = Agent("openai-chat:m", instructions=SYSTEM, tools=[find])
    return (
        agent.run_stream_sync(QUESTION).get_output() if streams else agent.run_sync(QUESTION).output
    )


def langgraph(streams):
    from langchain_openai import ChatOpenAI
    from langgraph.prebuilt import create_react_agent

    graph = create_react_agent(ChatOpenAI(model="m", streaming=streams), [find], prompt=SYSTEM)
    return graph.invoke({"messages": [QUESTION]})["messages"][-1].content


def answer(request):
    name, how = request["messages"][-1]["content"].split()
    return globals()[name](how == "streamed")
