"""Which layers may run, given the results so far.

in a gated layer                    later layers
fail, inconclusive or unverified    are halted: nobody knows that it is safe to pay for them
pending                             wait for the next heyllm-exec, after the judge
"""

from heyllm_core.model.records import Result
from heyllm_core.model.results import layer_of
from heyllm_core.model.status import RED, Status


class Gates:
    def __init__(self) -> None:
        self._closed: dict[int, str] = {}
        self._undecided: set[int] = set()

    def observe(self, result: Result) -> None:
        layer = layer_of(result)
        if not layer["gate"]:
            return
        if result["status"] in (*RED, Status.UNVERIFIED):
            self._closed.setdefault(layer["position"], layer["name"])
        elif result["status"] == Status.PENDING:
            self._undecided.add(layer["position"])

    def closed_before(self, position: int) -> str | None:
        """The name of the first layer that halts this one."""
        first = min(self._closed.copy(), default=position)
        return self._closed[first] if first < position else None

    def undecided_before(self, position: int) -> bool:
        return min(self._undecided.copy(), default=position) < position
