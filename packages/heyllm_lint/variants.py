"""Makes one case for each provider, where `provider` or `subject` lists several."""

from collections.abc import Iterator
from dataclasses import replace

from heyllm_lint.model import SuiteCase


def expand(case: SuiteCase) -> Iterator[SuiteCase]:
    role = next((r for r in ("provider", "subject") if isinstance(case.spec.get(r), list)), None)
    if role is None:
        yield case
        return
    among = list(dict.fromkeys(case.spec[role]))
    for name in among:
        yield replace(
            case,
            name=f"{case.name}@{name}",
            spec=case.spec | {role: name},
            variant={"of": case.id, "provider": name, "among": among},
            template=case.template or case,
            needs={},
        )
