"""Where system prompts come from, and the `inputs` contract that binds them."""

from typing import Any

from heyllm_core.kinds.model_inputs import missing_phrases
from heyllm_core.suite.templates import PLACEHOLDER, Yields, is_literal, ref_in, without_literals
from heyllm_lint.model import SuiteCase
from heyllm_lint.problems import Problems

ORIGINS = ("exec", "file", "inline", "absent")
_ADMITS = {"required": ORIGINS[:3], "file": ORIGINS[:2], "exec": ORIGINS[:1]}
_FIXES = {
    "required": "add `system`",
    "file": "use system: file:PATH or exec:COMMAND",
    "exec": "use system: exec:COMMAND, so that the app's own code builds it",
}


def origin(case: SuiteCase) -> str:
    system: Any = case.inputs.get("system", "")
    if ref := isinstance(system, str) and ref_in(system, Yields.TEXT):
        return ref.scheme
    return "inline" if without_literals(system).strip() else "absent"


def check_contract(case: SuiteCase, problems: Problems) -> None:
    contract = case.layer.keys.get("inputs")
    if not contract or not case.inputs:
        return
    found, wanted = origin(case), contract.get("system", "required")
    system = case.inputs.get("system", "")
    if found not in _ADMITS[wanted] and not (
        contract.keys() == {"sentBy"} and "messages" in case.inputs
    ):
        message = f"is {found}, but the layer's inputs contract says {wanted}; {_FIXES[wanted]}"
        problems.error(case.place, case.layer.kind.place_of_input(("system",)), message)
    is_final = found == "inline" and (is_literal(system) or not PLACEHOLDER.search(system))
    if is_final and (breach := missing_phrases(contract, without_literals(system))):
        problems.error(case.place, case.layer.kind.place_of_input(("system",)), breach)
