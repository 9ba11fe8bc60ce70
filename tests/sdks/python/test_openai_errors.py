"""Errors raise the OpenAI SDK's usual exceptions."""

import openai
import pytest

from servers import FAILS, says, words
from wire import MODEL, read_deltas, text_of

UNKNOWN = "resp_01a2ca7e48f5712ba69ee3a1f251913c"


def test_a_wrong_key(serve):
    service, upstream = serve(words())

    with pytest.raises(openai.AuthenticationError) as raised:
        service.client.with_options(api_key="wrong").responses.create(model=MODEL, input="Hello")

    assert raised.value.code == "invalid_api_key"
    assert upstream.count("creates") == 0


def test_what_is_not_there(serve):
    service, _ = serve(words())
    client = service.client

    def code_of(function, *arguments, **options):
        with pytest.raises(openai.NotFoundError) as raised:
            function(*arguments, **options)
        return raised.value.code

    assert code_of(client.responses.retrieve, UNKNOWN) == "response_not_found"
    assert code_of(client.responses.retrieve, UNKNOWN, stream=True) == "response_not_found"
    assert code_of(service.create, conversation="conv_unknown") == "conversation_not_found"
    assert code_of(client.models.retrieve, "unknown") == "model_not_found"
    assert code_of(client.chat.completions.create, model=MODEL, messages=[]) == "unknown_url"


@pytest.mark.parametrize(
    ("field", "value"), [("input", []), ("metadata", "text"), ("previous_response_id", UNKNOWN)]
)
def test_a_wrong_field(serve, field, value):
    service, _ = serve(words())

    with pytest.raises(openai.BadRequestError) as raised:
        service.create(extra_body={field: value})

    assert raised.value.param == field


@pytest.mark.parametrize(
    ("status", "code", "exception"),
    [
        (400, "context_length_exceeded", openai.BadRequestError),
        (404, "model_not_found", openai.NotFoundError),
        (429, "insufficient_quota", openai.RateLimitError),
    ],
)
def test_an_upstreams_refusal(serve, status, code, exception):
    service, _ = serve({"refuse": {"status": status, "code": code}})

    with pytest.raises(exception) as raised:
        service.create()

    assert raised.value.code == code


def test_a_full_queue(serve):
    service, _ = serve(words(gate_after=5), flags=["--max-concurrent=1", "--max-queued=1"])
    with service.create(background=True, stream=True) as stream:
        read_deltas(stream, 5)
    service.create(background=True)

    with pytest.raises(openai.RateLimitError) as raised:
        service.client.with_options(max_retries=0).responses.create(model=MODEL, input="Hello")

    assert raised.value.code == "rate_limit_exceeded"


def test_a_failed_call(serve):
    service, upstream = serve(says("It began well", ending=FAILS))

    with pytest.raises(openai.InternalServerError, match="The model broke down") as raised:
        service.create()

    assert service.client.responses.retrieve(raised.value.request_id).status == "failed"
    assert upstream.count("creates") == 1


def test_a_failed_stream(serve):
    service, upstream = serve(words(5, gate_after=5, ending=FAILS))

    with service.create(stream=True) as stream:
        head = read_deltas(stream, 5)
        upstream.open_gate()
        with pytest.raises(openai.APIError, match="The model broke down") as raised:
            list(stream)

    failed = service.client.responses.retrieve(head[0].response.id)
    assert raised.value.code == failed.error.code == "server_error"
    assert failed.output_text == text_of(head) == upstream.only_text()


def test_a_call_that_someone_else_cancels(serve, in_thread):
    service, upstream = serve(words(gate_after=5))

    call = in_thread(service.create)
    upstream.wait_at_gate()
    service.client.responses.cancel(service.only_response_id())
    with pytest.raises(openai.BadRequestError) as raised:
        call.result()

    assert raised.value.code == "cancelled"
    assert upstream.count("creates") == 1
