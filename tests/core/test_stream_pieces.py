"""A reply that is played again comes in the pieces that it first came in."""

import pytest

from heyllm_core import wire
from heyllm_core.model.arrival import Arrival, Chunk
from heyllm_core.model.status import Finish
from heyllm_core.wire import streamed
from heyllm_core.wire.serving import ServedReply
from heyllm_core.wire.streamed import writing


@pytest.mark.parametrize("kind", ["openai-compatible", "openai-responses", "anthropic", "gemini"])
@pytest.mark.parametrize(
    ("lengths", "pieces"),
    [
        ([2, 1, 6], ["Gr", "ü", "ße! 🐟."]),
        ([2, 1], ["Grüß", "e! 🐟", "."]),  # They no longer fit, as when a secret was masked.
    ],
)
def test_each_format_is_written_in_the_given_pieces(kind, lengths, pieces):
    spoken = wire.of_provider(kind)
    whole = spoken.write_reply(ServedReply("Grüße! 🐟.", (), Finish.STOP, "m", None))
    events = writing.writer_of(spoken).write(whole, {}, lengths)
    data = "".join(writing.event_text(*event) for event in events).encode()
    joined = streamed.join(kind, Arrival([Chunk(0.0, data)], content_type="text/event-stream"))
    assert [piece for _, piece in joined.pieces] == pieces
