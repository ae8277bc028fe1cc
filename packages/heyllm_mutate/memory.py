"""What each case made of each mutant, for `--changed-only`."""

import functools

from heyllm_core.identity.machine import parts_behind
from heyllm_core.identity.setup import mutant_key, setup_hash, setup_of
from heyllm_core.store.cache import Policy
from heyllm_core.store.local import store_at
from heyllm_core.store.mutants import Mutants
from heyllm_core.text.jsontext import digest
from heyllm_mutate.green_cases import GreenCase
from heyllm_mutate.options import Options


class Memory:
    def __init__(self, green: GreenCase, options: Options) -> None:
        policy = Policy.of(green.environment.case, options.changed_only, None, options.always)
        self._mutants = Mutants(store_at(green.environment.root), policy)
        setup = setup_hash(setup_of(green.result, green.environment), green.result["resolved"])
        providers = green.environment.case["providers"].values()
        behind = [parts for each in providers if (parts := parts_behind(each, green.environment))]
        setup += digest(behind) if behind else ""
        self._key = functools.partial(mutant_key, green.id, green.path, setup)

    def recall(self, removed: object) -> bool | None:
        """Whether the case was red without that part of its prompt, if that is known."""
        return self._mutants.get(self._key(removed))

    def keep(self, removed: object, red: bool) -> None:
        self._mutants.put(self._key(removed), red)
