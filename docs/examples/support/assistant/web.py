"""The assistant as a WSGI app."""

import json

from assistant.bot import answer


def app(environ, start_response):
    status, body = "404 Not Found", {"error": "no such page"}
    if environ["PATH_INFO"] == "/chat":
        status, body = chat(json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))))
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(body).encode()]


def chat(sent):
    if not sent.get("message"):
        return "400 Bad Request", {"error": "say something"}
    messages = [*sent.get("history", []), {"role": "user", "content": sent["message"]}]
    return "200 OK", {"reply": answer({"messages": messages})["text"]}
