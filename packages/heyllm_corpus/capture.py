"""`heyllm capture`: one complaint becomes one case."""

import sys
from typing import Any

from heyllm_core.cli import lifecycle
from heyllm_core.errors import Refusal
from heyllm_core.text import encoding
from heyllm_corpus import case_file, destination


def run(text: str, options: dict[str, Any]) -> None:
    if text == "-":
        text = encoding.decode(sys.stdin.buffer.read(), strict=False).removesuffix("\n")
    if not text.strip():
        raise Refusal("the input is empty; give what the user said")
    where = destination.find(options)
    tags = [tag.strip() for value in options["tags"] for tag in value.split(",") if tag.strip()]
    with case_file.locked(where.config):
        known = list(where.known_cases())
        taken = {str(case.get("name")) for case in known}
        if options["name"] in taken:
            raise Refusal(f"a case is named '{options['name']}' already; choose another --name")
        name = options["name"] or destination.free_name(destination.slug(text) or "captured", taken)
        note = {"note": options["note"]} if options["note"] else {}
        case = destination.build(where, name, text, tags, note)
        is_stub = not destination.has_check(case, where.kind)
        where.append([destination.park(case, where.kind) if is_stub else case])
    lifecycle.tell(f"Captured {where.layer['name']}/{name} in {where.shown}.")
    if is_stub:
        lifecycle.tell(
            "It checks nothing yet, so it is skipped: fill in its TODO, and remove `skip`."
        )
    if twin := next((case for case in known if destination.input_of(case) == text), None):
        lifecycle.say(f"warning: the case '{twin.get('name')}' has the same input")
    where.review()
