import json


def reduce(state, call):
    return {"state": {"seen": call["name"]}, "effects": ["looked"]}


def app(environ, start_response):
    start_response("200 OK", [("content-type", "application/json")])
    return [json.dumps({"reply": "Sorry for the wait.", "order": 7}).encode()]
