"""How often one fault is tried before its outcome stands."""

import contextlib

from heyllm_core.experiments.engine import Rule
from heyllm_core.experiments.probes import Probe
from heyllm_core.model.attempts import Attempt
from heyllm_core.model.faults import FINDINGS, Reaction
from heyllm_mutate.faults import places
from heyllm_mutate.faults.outcomes import NeverFired, Seen
from heyllm_mutate.faults.places import Planned

_LEAD, _LEAD_AMID_NOISE = 2, 3  # how much more often a finding must come than a harmless outcome
_MOST_PROBES = 9


def tried(probe: Probe, planned: Planned, usual: Attempt) -> Rule[Probe, list[Seen]]:
    """All that was seen, of which the last stands. `usual` is the attempt without a fault."""
    all_seen = []
    with contextlib.suppress(NeverFired):
        all_seen = yield from _confirmed(probe, usual)
    # An app that has run before may skip a call, and the fault then misses it or meets another.
    if not all_seen or places.name_of(all_seen[-1].hit) != places.name_of(planned.step):
        probe = probe.in_a_new_process()
        all_seen = yield from _confirmed(probe, usual)
    seen = all_seen[-1]
    if seen.reaction is Reaction.RECOVERED and seen.lookup and not seen.has_reached_its_service:
        # It was told that the write is done. If it says so without being told, it never looked.
        faults = [planned.fault, places.blank_answer_to(seen.lookup, seen.attempt["steps"])]
        with contextlib.suppress(NeverFired):  # A model may not look every time.
            blind = yield from _confirmed(probe.with_faults(faults), usual)
            return blind if blind[-1].reaction is Reaction.UNNOTICED else all_seen
    return all_seen


def _confirmed(probe: Probe, usual: Attempt) -> Rule[Probe, list[Seen]]:
    all_seen: list[Seen] = []
    while len(all_seen) < _MOST_PROBES:
        (outcome,) = yield [probe]
        all_seen.append(seen := Seen.of(outcome, usual))
        is_a_finding = seen.reaction in FINDINGS
        alike = sum((each.reaction in FINDINGS) == is_a_finding for each in all_seen)
        lead = alike - (len(all_seen) - alike)
        is_noisy = any(each.result["usage"]["calls"] for each in all_seen)
        if _is_proof(seen) or lead >= (_LEAD_AMID_NOISE if is_noisy else _LEAD):
            return all_seen
        # A case that got its answer and is red may only have been unlucky.
        may_be_chance = is_noisy and seen.reaction is Reaction.NOTICED and seen.got_through
        if not is_a_finding and lead >= 0 and not may_be_chance:
            return all_seen
    return sorted(all_seen, key=lambda each: each.reaction not in FINDINGS)


def _is_proof(seen: Seen) -> bool:
    """The tap itself saw these, and chance could not have made them."""
    has_waited = seen.reaction is Reaction.HUNG and "delayMs" in seen.hit["fault"]
    return seen.reaction is Reaction.REPEATED or (has_waited and not seen.later)
