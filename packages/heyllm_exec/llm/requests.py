"""What a case sent to its model, worked out from its turns, so that no record need repeat it."""

from collections.abc import Sequence

from heyllm_core.model.attempts import StoredTurn
from heyllm_core.model.media import text_in
from heyllm_core.model.turns import role_and_content, steps_of
from heyllm_core.model.values import JsonObject, Spec
from heyllm_core.text.jsontext import as_text


def system_of(request: Spec) -> str:
    listed = map(role_and_content, request.get("messages", ()))
    systems = [request.get("system", ""), *(text for role, text in listed if role == "system")]
    return "\n\n".join(map(text_in, filter(None, systems)))


def requests_in(
    turns: Sequence[StoredTurn], request: Spec, model: str | None, first: int = 0
) -> list[JsonObject]:
    """One for each model step of the turns from `first` on."""
    earlier = [role_and_content(entry) for entry in request.get("messages", ())]
    fixed = {
        "model": model,
        "system": system_of(request),
        "tools": request.get("tools", []),
    }
    messages: list[JsonObject] = [
        {"role": role, "content": text_in(content)} for role, content in earlier if role != "system"
    ]
    sent = []
    for number, turn in enumerate(turns):
        if not earlier:
            messages.append({"role": "user", "content": turn["user"]})
        for step in steps_of(turn):
            if step["type"] == "model":
                sent += [fixed | {"messages": messages.copy()}] if number >= first else []
                messages.append({"role": "assistant", "content": step["text"]})
            elif step["type"] == "tool" and "result" in step:
                result = as_text(step["result"])
                messages.append({"role": "tool", "name": step["name"], "content": result})
    return sent
