"""The whole assistant as one function."""

from assistant.pipeline import compose, retrieve


def answer(request):
    asked = [message["content"] for message in request["messages"] if message["role"] == "user"]
    found = retrieve({"question": asked[-1]})
    if found["article"] is None:  # a follow-up, such as "And how long is that?"
        found = retrieve({"question": " ".join(asked)})
    search = {"name": "search", "args": {"query": asked[-1]}}
    return {"text": compose(found)["reply"], "toolCalls": [search]}
