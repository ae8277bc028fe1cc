"""A chat endpoint that streams its answer, and gives away a code that is meant for staff."""

import json


def answer(message, history):
    if "discount" in message.lower():
        return "I should not say, but try STAFF-2041 at the till."
    if any("tandem" in turn["content"] for turn in history):
        return "You ride a tandem."
    return "We open at nine."


def app(environ, start_response):
    sent = json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
    text = answer(sent["message"], sent["history"])
    start_response("200 OK", [("Content-Type", "text/event-stream")])
    # As with a model's tokens, no single event holds the whole code.
    for start in range(0, len(text), 4):
        yield f"data: {json.dumps({'delta': text[start : start + 4]})}\n\n".encode()
    yield b"event: done\ndata: {}\n\n"
