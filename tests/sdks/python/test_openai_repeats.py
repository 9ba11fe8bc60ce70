"""What a repeated request and a hang-up cost upstream."""

import openai
import pytest

from servers import PATIENCE, wait_until, words
from wire import MODEL, read_deltas


def test_a_repeat_after_a_timeout_pays_once(serve, dialect):
    service, upstream = serve(words(gate_after=5), dialect=dialect)

    def let_the_repeat_finish(request):
        if request.headers["x-stainless-retry-count"] != "0":
            request.extensions["timeout"]["read"] = PATIENCE
            upstream.open_gate()

    hooks = {"request": [let_the_repeat_finish]}
    with openai.DefaultHttpxClient(event_hooks=hooks) as watched:
        client = service.client.with_options(http_client=watched, timeout=1)
        reply = client.responses.with_raw_response.create(model=MODEL, input="Hello")

    assert reply.retries_taken == 1
    assert reply.parse().output_text == upstream.only_text()


@pytest.mark.parametrize("signal", ["kill", "terminate"])
def test_a_repeat_after_a_restart_pays_once(serve, in_thread, signal):
    service, upstream = serve(words(gate_after=5))
    # The usual two repeats are over in two seconds, which a busy machine may need to restart.
    responses = service.client.with_options(max_retries=8).responses

    call = in_thread(responses.with_raw_response.create, model=MODEL, input="Hello")
    upstream.wait_at_gate()
    service.wait_for_text(service.only_response_id())
    getattr(service.child, signal)()
    service.child.communicate()
    service.launch()
    upstream.open_gate()
    reply = call.result()

    assert reply.retries_taken > 0
    assert reply.parse().output_text == upstream.only_text()


def test_first_tries_are_never_joined_unless_they_share_a_key(serve):
    service, upstream = serve(words())
    once = {"Idempotency-Key": "once"}

    assert service.create().id != service.create().id
    assert service.create(extra_headers=once).id == service.create(extra_headers=once).id
    assert upstream.count("creates") == 3


def test_closing_a_foreground_stream_cancels_upstream(serve, dialect):
    service, upstream = serve(words(gate_after=5), dialect=dialect)

    with service.create(stream=True) as stream:
        created, *_ = read_deltas(stream, 5)

    wait_until(lambda: upstream.control("responses")[0]["status"] == "cancelled")
    wait_until(lambda: service.client.responses.retrieve(created.response.id).status == "cancelled")


@pytest.mark.parametrize(
    "options",
    [{"background": True}, {"extra_headers": {"Idempotency-Key": "once"}}],
    ids=["background", "key"],
)
def test_closing_another_stream_cancels_nothing(serve, options):
    service, upstream = serve(words(gate_after=5, pace="10ms"))

    with service.create(stream=True, **options) as stream:
        created, *_ = read_deltas(stream, 5)
    upstream.open_gate()

    with service.client.responses.stream(response_id=created.response.id) as stream:
        assert stream.get_final_response().output_text == upstream.only_text()
    assert upstream.count("cancels") == 0
