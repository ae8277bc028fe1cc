"""Sorts results into pools as they pass, and keeps a fair sample of each pool."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator

from heyllm_core import kinds
from heyllm_core.identity.changes import provider_identity
from heyllm_core.model.cases import side_of
from heyllm_core.model.records import Result
from heyllm_core.model.results import layer_of
from heyllm_core.text import jsontext

_MOST_OF_A_LAYER = 1000


class Sample:
    """A case is drawn by the hash of its id, which has nothing to do with its result."""

    def __init__(self) -> None:
        self._heaps: dict[tuple[str, str], list[tuple[int, int, Result]]] = defaultdict(list)
        self._counts: Counter[tuple[str, str]] = Counter()
        self._arrivals = itertools.count()

    def add(self, result: Result) -> None:
        key = pool_key(result), layer_of(result)["name"]
        self._counts[key] += 1
        entry = -rank_of(result), next(self._arrivals), result
        if len(self._heaps[key]) < _MOST_OF_A_LAYER:
            heapq.heappush(self._heaps[key], entry)
        else:
            heapq.heappushpop(self._heaps[key], entry)

    def sizes(self) -> Counter[str]:
        """How many results each pool has in all."""
        sizes: Counter[str] = Counter()
        for (pool, _), size in self._counts.items():
            sizes[pool] += size
        return sizes

    def of(self, pool: str) -> Iterator[tuple[Result, float]]:
        """Each kept result, with the number of cases that it stands for."""
        for key, heap in self._heaps.items():
            for _, _, result in heap if key[0] == pool else ():
                yield result, self._counts[key] / len(heap)


def pool_key(result: Result) -> str:
    """Equal for cases that ask the same model and the same judge."""
    case = result["case"]
    asked = {
        side_of(role): provider_identity(settings) for role, settings in case["providers"].items()
    }
    return jsontext.digest([case.get("root"), kinds.of(case).calls_server, asked])


def rank_of(result: Result) -> int:
    return int(jsontext.digest(result["id"])[:12], 16)
