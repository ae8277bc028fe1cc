"""One agent, written for each SDK of Bedrock, Vertex and Ollama. The prompt names which runs."""

import json
import os

ADDRESS = "https://localhost:0"  # The test writes the port in.
SYSTEM = "Look each order up."
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
FOUND = {"status": "shipped"}
CLAUDE = "eu.anthropic.claude-test-v1:0"


def answer(request):
    sdk, how = request["messages"][-1]["content"].split()
    return globals()[f"with_{sdk}"](how == "streamed")


def with_converse(is_streamed):
    import boto3

    client = boto3.client("bedrock-runtime", "eu-west-3", endpoint_url=ADDRESS)
    messages = [{"role": "user", "content": [{"text": "A1"}]}]
    tools = {"tools": [{"toolSpec": {"name": "find", "inputSchema": {"json": SCHEMA}}}]}
    asked = {"modelId": CLAUDE, "system": [{"text": SYSTEM}], "toolConfig": tools}

    def ask():
        if not is_streamed:
            return client.converse(messages=messages, **asked)["output"]["message"]["content"][0]
        use, text = None, ""
        for event in client.converse_stream(messages=messages, **asked)["stream"]:
            use = event.get("contentBlockStart", {}).get("start", {}).get("toolUse", use)
            delta = event.get("contentBlockDelta", {}).get("delta", {})
            text += delta.get("text") or delta.get("toolUse", {}).get("input", "")
        return {"toolUse": use | {"input": json.loads(text)}} if use else {"text": text}

    call = ask()
    result = {"toolUseId": call["toolUse"]["toolUseId"], "content": [{"json": FOUND}]}
    messages.append({"role": "assistant", "content": [call]})
    messages.append({"role": "user", "content": [{"toolResult": result}]})
    return ask()["text"]


def with_invoke(is_streamed):
    from anthropic import AnthropicBedrock

    client = AnthropicBedrock(aws_region="eu-west-3", base_url=ADDRESS)
    return _with_messages(client, CLAUDE, is_streamed)


def with_claude(is_streamed):
    from anthropic import AnthropicVertex

    client = AnthropicVertex(
        region="us-east5",
        project_id="shop",
        access_token=os.environ["GOOGLE_TOKEN"],
        base_url=os.environ["ANTHROPIC_VERTEX_BASE_URL"],
    )
    return _with_messages(client, "claude-test@1", is_streamed)


def _with_messages(client, model, is_streamed):
    messages = [{"role": "user", "content": "A1"}]
    tools = [{"name": "find", "input_schema": SCHEMA}]
    asked = {"model": model, "max_tokens": 99, "system": SYSTEM, "tools": tools}

    def ask():
        if not is_streamed:
            return client.messages.create(messages=messages, **asked).content[0]
        with client.messages.stream(messages=messages, **asked) as stream:
            return stream.get_final_message().content[0]

    call = ask()
    use = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.input}
    result = {"type": "tool_result", "tool_use_id": call.id, "content": json.dumps(FOUND)}
    messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return ask().text


def with_gemini(is_streamed):
    from google import genai
    from google.oauth2.credentials import Credentials

    client = genai.Client(
        vertexai=True,
        project="shop",
        location="us-east5",
        credentials=Credentials(os.environ["GOOGLE_TOKEN"]),
        http_options={"base_url": ADDRESS},
    )
    contents = [{"role": "user", "parts": [{"text": "A1"}]}]
    tools = [{"function_declarations": [{"name": "find", "parameters_json_schema": SCHEMA}]}]
    asked = {"model": "gemini-test", "config": {"system_instruction": SYSTEM, "tools": tools}}

    def ask():
        if is_streamed:
            return list(client.models.generate_content_stream(contents=contents, **asked))
        return [client.models.generate_content(contents=contents, **asked)]

    contents.append(ask()[0].candidates[0].content)
    result = {"function_response": {"name": "find", "response": FOUND}}
    contents.append({"role": "user", "parts": [result]})
    return "".join(piece.text for piece in ask())


def with_ollama(is_streamed):
    import ollama

    client = ollama.Client(os.environ["OLLAMA_HOST"])
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "A1"}]
    tools = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]

    def ask():
        replies = client.chat("llama:1b", messages, tools=tools, stream=is_streamed)
        return [each.message for each in (replies if is_streamed else [replies])]

    messages += [ask()[0], {"role": "tool", "tool_name": "find", "content": json.dumps(FOUND)}]
    return "".join(piece.content for piece in ask())
