"""What the user's screen does with each of the model's calls."""


def reduce(state, call):
    if call["name"] == "say":
        return {**state, "bubbles": [*state["bubbles"], call["args"]["text"]]}
    if call["name"] == "open_ticket" and state["signedIn"]:
        return {"state": {**state, "panel": "ticket"}, "effects": [{"type": "notify-staff"}]}
    return state
