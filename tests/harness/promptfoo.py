"""The configs that both promptfoo and an import of them are run on, and the mock they share.

scripts/promptfoo_diff.py records what promptfoo does with each.
"""

import json
import re
import shutil
from pathlib import Path

from harness import judges
from harness.servers import Response, chat

FOLDER = Path(__file__).parents[1] / "importer"
CONFIGS = sorted(path.name for path in (FOLDER / "configs").iterdir() if path.name != "common")
RECORDED = FOLDER / "recorded.json"
KEYS = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"], "made-up-for-tests")
STRICTER = "stricter:"  # begins the description of a test that passes only in promptfoo
_CRITERION = re.compile(r"MENTIONS ([a-z ]+)!")


def copy(name, folder, url):
    """Every address in a config is the mock's."""
    for source in ("common", name):
        shutil.copytree(FOLDER / "configs" / source, folder, dirs_exist_ok=True)
    for file in folder.rglob("*.yaml"):
        file.write_text(file.read_text().replace("http://mock", url))


def answer(request):
    if request.path.endswith("/embeddings"):
        texts = request.json["input"]
        vectors = map(_vector, texts if isinstance(texts, list) else [texts])
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        return {"data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}}
    if request.path.startswith("/app"):
        said = request.json["q"]
        return Response({"answer": {"text": said, "words": said.split()}})
    if "generateContent" in request.path:
        content = {"parts": request.json["contents"][-1]["parts"]}
        used = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
        return {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": used}
    if request.json["model"] == "grader":
        return _grade(request)
    said = _text_of(request.json["messages"][-1]["content"])
    if request.path.endswith("/messages"):
        used = {"input_tokens": 10, "output_tokens": 5}
        reply = {"content": [{"type": "text", "text": said}], "stop_reason": "end_turn"}
        body = {"type": "message", "role": "assistant", "model": "m", "usage": used, **reply}
        return Response(body, headers={"content-type": "application/json"})
    return _chat(said.upper() if request.json["model"] == "shouter" else said)


def asked(requests):
    """What the subjects were sent, in a form that does not depend on who sent it."""
    found = set()
    for request in requests:
        body = request.json
        if request.path.startswith("/app"):
            found.add(json.dumps([request.path, body], sort_keys=True))
        elif "messages" in body and body["model"] != "grader":
            system = [["system", _text_of(body["system"])]] if body.get("system") else []
            # A prompt file's final newline is not sent.
            said = [
                [m["role"], _text_of(m["content"]).removesuffix("\n")] for m in body["messages"]
            ]
            cap = body.get("max_tokens") or body.get("max_completion_tokens")
            more = {
                key: body.get(key) for key in ("temperature", "top_p", "tools", "response_format")
            }
            found.add(json.dumps([body["model"], system + said, cap, more], sort_keys=True))
    return sorted(found)


def _text_of(content):
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


def _chat(said):
    """It repeats what it is told, unless that begins with a command."""
    command, _, rest = said.partition(" ")
    if command == "CALL":
        name, _, arguments = rest.partition(" ")
        reply = chat(None, "tool_calls", [(name, arguments)])
    else:
        # promptfoo would take a prompt that is JSON for the messages, so that one begins with SAY.
        replies = {"EMPTY": chat(""), "CUT": chat(rest, "length"), "SAY": chat(rest)}
        reply = replies.get(command) or chat(said)
    if not reply["choices"][0]["message"]["tool_calls"]:
        del reply["choices"][0]["message"]["tool_calls"]
    reply["usage"]["total_tokens"] = 15
    return reply


def _vector(text):
    return [text.lower().count(letter) for letter in "abcdefghijklmnopqrstuvwxyz"]


def _share(criterion, output):
    """A criterion is `MENTIONS some words!`, and scores the share of them that are there."""
    words = _CRITERION.search(criterion)[1].split()
    return sum(word in output for word in words) / len(words)


def _is_supported(answer, context):
    """An answer claims `<<word>>`, and a context holds `((word))`."""
    return all(f"(({word}))" in context for word in re.findall(r"<<(.*?)>>", answer))


def _grade(request):
    prompt = judges.last_message(request)
    if "[RUBRIC]" not in prompt:
        return _chat(_as_promptfoo_asks(request))
    output, scores = judges.judged_text(request), []
    for item in re.split(r"(?m)^- \[", prompt.rpartition("[RUBRIC]")[2])[1:]:
        if "MENTIONS" not in item:  # It is a claim, which the context must hold.
            scores.append(_is_supported(output, prompt.partition("[RESPONSE UNDER")[0]))
            continue
        share = _share(item, output)
        holds = (share > 0) != ("does NOT meet" in item)
        scores.append(share * 10 if item.startswith("score-") else holds)
    return judges.as_reply(scores, request)


def _as_promptfoo_asks(request):
    whole = "\n".join(_text_of(message["content"]) for message in request.json["messages"])
    if "<<" not in whole:  # g-eval first asks for steps.
        return json.dumps({"steps": ["Look."]})
    if whole.startswith("Prompt: Natural language inference"):
        context, _, claims = whole.rpartition("\nstatements:")
        return "Verdict: Yes." if _is_supported(claims, context) else "Verdict: No."
    if "MENTIONS" not in whole:  # context-faithfulness first asks for the claims.
        return " ".join(re.findall(r"<<.*?>>", whole))
    share = _share(whole, re.findall(r"<<(.*?)>>", whole)[-1])
    if "category" in whole:
        return json.dumps({"category": "C" if share else "D", "reason": "Because."})
    if '"Y" or "N"' in whole:
        return "Y" if share else "N"
    if "Look." in whole:
        return json.dumps({"score": share * 10, "reason": "Because."})
    return json.dumps({"pass": share > 0, "score": share, "reason": "Because."})
