"""What the formats have in common on the server's side."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from heyllm_core.model.chat import ToolCall
from heyllm_core.model.status import Finish
from heyllm_core.model.usage import Usage
from heyllm_core.model.values import JsonObject
from heyllm_core.text.jsontext import as_text


class ServedReply(NamedTuple):
    text: str
    calls: Sequence[ToolCall]
    finish: Finish
    model: str
    usage: Usage | None

    def reason(self, stop: Any, tool_call: Any, length: Any, refused: Any) -> Any:
        """A format's own word for how it ended."""
        if self.finish is Finish.STOP:
            return tool_call if self.calls else stop
        return length if self.finish is Finish.LENGTH else refused

    def figures(self, field: str, inputs: str, outputs: str, total: str = "") -> JsonObject:
        """Its usage under a format's own names, or nothing if it has none."""
        if self.usage is None:
            return {}
        figures = {inputs: self.usage.input_tokens, outputs: self.usage.output_tokens}
        return {field: figures | ({total: self.usage.tokens} if total else {})}


def text_of(content: Any) -> str:
    """A message's content is text, or a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return as_text(content or "")


def role_of(message: JsonObject) -> str:
    """One of system, user, assistant and tool."""
    role: str = message.get("role", "user")
    return {"developer": "system", "model": "assistant", "function": "tool"}.get(role, role)
