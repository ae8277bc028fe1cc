"""Drives a scenario, and leaves its whole transcript to heyllm-judge."""

from heyllm_core.model.observation import COMPLETE, Observation
from heyllm_core.model.turns import exchange_of
from heyllm_core.model.values import Spec
from heyllm_exec.checkpoint import AttemptLog, Checkpoint, Checkpoints
from heyllm_exec.context import Context
from heyllm_exec.kinds import scenario


def observe(spec: Spec, context: Context, log: AttemptLog) -> Checkpoints:
    ending = COMPLETE
    for checkpoint in scenario.observe(spec, context, log):
        ending = checkpoint.seen.ending if ending is COMPLETE else ending
        yield checkpoint
    turns = log.fields["turns"]
    said = "\n\n".join(turn["reply"] for turn in turns)
    transcript = "\n\n".join(f"User: {turn['user']}\nAssistant: {turn['reply']}" for turn in turns)
    with_media = [line for line in exchange_of(turns) if "media" in line]
    calls = [] if context.is_tapped else [step for step in log.steps if step["type"] == "tool"]
    seen = Observation(calls, said, ending, transcript=transcript, exchange=with_media.copy)
    yield Checkpoint(seen, {}, graded=True)
