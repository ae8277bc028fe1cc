"""What a case sends for one prompt: the user's file where that can be, or else the text itself."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heyllm_core.matchers.paths import lookup
from heyllm_core.suite.templates import PLACEHOLDER, SCHEMES, as_written, strings
from heyllm_core.text import jsontext
from heyllm_core.text.display import some
from heyllm_import import nunjucks, scripts
from heyllm_import.prompts import Prompt
from heyllm_import.source import At, NotCarried, parsed
from heyllm_import.tests import Test
from heyllm_import.values import IMAGE, Values
from heyllm_import.workspace import FOLDER, Topic, Workspace

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


@dataclass(frozen=True)
class Request:
    keys: dict[str, Any]  # `prompt` or `messages`, as the case has it
    text: str | None  # the prompt as promptfoo would send it; None if code makes it
    vars: dict[str, Any] | None = None  # if it is a template still
    copied: tuple[Path, ...] = ()


def request_of(prompt: Prompt, test: Test, values: Values, workspace: Workspace) -> Request:
    if prompt.loss:
        raise prompt.loss
    before, after = (str(test.option(key).value or "") for key in ("prefix", "suffix"))
    if prompt.script:
        if before or after:
            raise NotCarried(test.at, "a prefix or suffix for a prompt that is made by code")
        return _from_script(prompt, values, workspace)
    template, at = before + prompt.raw + after, prompt.at
    data = _json_in(template)
    texts = [template] if data is None else [text for _, text in strings(data)]
    unknown = {name for text in texts for name in nunjucks.names_in(text, at)} - {*values.filled}
    if data is None:
        text = nunjucks.fill(template, values.filled, at)
    else:
        text = json.dumps(nunjucks.fill_each(data, values.filled, at), indent=2, ensure_ascii=False)
    wanted, blanks = _keys_of(text, at), dict.fromkeys(sorted(unknown), "")
    if blanks and "prompts" in workspace.config.value:
        said = f"some tests leave {some(blanks)} empty in this prompt, as in promptfoo"
        workspace.remarks.add(Topic.TO_DO, said, at)
    kept = {"prompt": template} if "prompt" in wanted else {"messages": data}
    if not _comes_to(kept, values.filled | blanks, wanted):
        return Request(as_written(wanted), text, copied=prompt.files)
    if prompt.is_whole_file and not before + after:
        key, file = next(iter(kept)), workspace.from_cases(prompt.files[0])
        return Request({key: {"include": file}}, text, blanks)
    return Request(kept, text, blanks, prompt.files)


def _json_in(text: str) -> Any:
    """None unless it is a list or an object."""
    return jsontext.loads_or(text, None) if text.lstrip()[:1] in ("[", "{") else None


def _keys_of(text: str, at: At) -> dict[str, Any]:
    listed = (
        parsed(at.holding(text)).plain() if text.strip().startswith("- role:") else _json_in(text)
    )
    is_chat = (
        isinstance(listed, list)
        and listed
        and all(isinstance(m, dict) and "role" in m for m in listed)
    )
    keys = {"messages": [_message(each, at) for each in listed]} if is_chat else {"prompt": text}
    if any(IMAGE in each or "\\u0000image:" in each for _, each in strings(keys)):
        raise NotCarried(at, "an image stands in its text; make that an `image_url` part")
    return keys


def _message(message: dict[str, Any], at: At) -> dict[str, Any]:
    role, content = _ROLES.get(str(message["role"])), message.get("content")
    if not role or message.keys() - {"role", "content", "name"}:
        raise NotCarried(at, "its messages hold tool calls or results; use `toolResponses`")
    if isinstance(content, list):
        parts = [_part(part, at) for part in content]
        content = "\n".join(parts) if all(isinstance(part, str) for part in parts) else parts
    if not isinstance(content, str | list):
        raise NotCarried(at, "one of its messages has no text")
    return message | {"role": role, "content": content}


def _part(part: Any, at: At) -> Any:
    url = lookup(part, "image_url.url")
    if isinstance(url, str) and url.startswith(IMAGE):
        return {"image": url.removeprefix(IMAGE)}
    if isinstance(text := lookup(part, "text"), str):
        return text
    raise NotCarried(at, "one of its messages has a part that is neither text nor an image file")


def _comes_to(template: Any, values: dict[str, Any], wanted: Any) -> bool:
    """Whether heyllm, filling in this template in its own way, sends what promptfoo does."""
    if isinstance(template, dict) and isinstance(wanted, dict):
        same_keys = template.keys() == wanted.keys()
        return same_keys and all(_comes_to(template[key], values, wanted[key]) for key in wanted)
    if isinstance(template, list) and isinstance(wanted, list) and len(template) == len(wanted):
        return all(_comes_to(a, values, b) for a, b in zip(template, wanted, strict=True))
    if not isinstance(template, str) or template.lstrip().startswith(SCHEMES):
        return False
    found = {name: lookup(values, name) for name in PLACEHOLDER.findall(template)}
    if not all(isinstance(value, str | int | float) for value in found.values()):
        return False
    return bool(PLACEHOLDER.sub(lambda name: jsontext.as_text(found[name[1]]), template) == wanted)


def _from_script(prompt: Prompt, values: Values, workspace: Workspace) -> Request:
    assert prompt.script
    file, function = prompt.script
    if any(IMAGE in text for _, text in strings(values.filled)):
        raise NotCarried(prompt.at, "code makes this prompt from an image; send it as a part")
    workspace.scripts.need(scripts.PYTHON_PROVIDERS)
    if file.suffix != ".py":
        workspace.scripts.need(scripts.JAVASCRIPT_PROVIDERS)
    # Two braces in a row would be taken for a placeholder.
    given = json.dumps(values.filled, ensure_ascii=False).replace("{{", "{\\u007b")
    words = ["-m", f"{FOLDER}.provider_support", workspace.from_root(file), function, given]
    return Request({"messages": f"exec:python3 {shlex.join(words)}"}, None)
