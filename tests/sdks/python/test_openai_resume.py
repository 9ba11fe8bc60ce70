"""The OpenAI SDK resumes a stream after a `kill -9` of the service."""

import openai
import pytest

from schema import check_stream
from servers import words
from wire import read_deltas, text_of

pytestmark = pytest.mark.parametrize("background", [True, False], ids=["background", "foreground"])


@pytest.fixture
def broken(serve, background):
    """A service that was killed under a stream, its upstream, and the events that had come."""
    service, upstream = serve(words(gate_after=10))
    with service.create(background=background, stream=True) as stream:
        head = read_deltas(stream, 10)
        service.restart()
        with pytest.raises(openai.APIConnectionError):
            list(stream)
    upstream.open_gate()
    return service, upstream, head


def test_retrieve_gives_exactly_the_rest(broken):
    service, upstream, head = broken
    response_id, last = head[0].response.id, head[-1].sequence_number

    rest = list(service.client.responses.retrieve(response_id, stream=True, starting_after=last))

    assert text_of(head + rest) == upstream.only_text()
    replay = service.raw_replay(response_id)
    assert [it.to_dict() for it in head + rest] == replay
    assert check_stream(service, replay)["status"] == "completed"


def test_the_helper_gives_the_rest_and_the_whole_response(broken):
    service, upstream, head = broken
    response_id, last = head[0].response.id, head[-1].sequence_number

    with service.client.responses.stream(response_id=response_id, starting_after=last) as stream:
        rest = list(stream)
        final = stream.get_final_response()

    assert text_of(head + rest) == final.output_text == upstream.only_text()
