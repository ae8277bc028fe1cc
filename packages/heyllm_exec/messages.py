"""The messages of a case, as they are sent and as a judge reads them."""

from heyllm_core.model import turns
from heyllm_core.model.attempts import ChatLine
from heyllm_core.model.chat import Message, media_in, text_in
from heyllm_core.model.turns import role_and_content
from heyllm_core.model.values import JsonObject
from heyllm_core.store.media import MediaStore
from heyllm_exec.context import Context


def line_of(entry: JsonObject) -> ChatLine:
    return turns.line_of(*role_and_content(entry))


def message_of(entry: JsonObject, context: Context) -> Message:
    role, content = role_and_content(entry)
    message = Message(role, text_in(content), entry.get("name"))
    if isinstance(content, list) and any(media_in(content)):
        store = MediaStore(context.root)
        message.parts = [p if isinstance(p, str) else store.attachment(p) for p in content if p]
    return message
