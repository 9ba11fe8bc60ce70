"""The OpenAI SDK's calls on responses and models."""

import openai
import pydantic
import pytest

from servers import says, wait_until, words
from wire import MODEL, read_deltas, text_of, texts


def test_background_and_poll(serve, dialect):
    service, upstream = serve(words(gate_after=5), dialect=dialect)
    responses = service.client.responses

    started = service.create(background=True)
    assert started.background
    assert started.status in ("queued", "in_progress")
    wait_until(lambda: responses.retrieve(started.id).status == "in_progress")
    upstream.open_gate()
    wait_until(lambda: responses.retrieve(started.id).status != "in_progress")

    ended = responses.retrieve(started.id)
    assert (ended.status, ended.output_text) == ("completed", upstream.only_text())
    assert ended.usage.output_tokens == 40


def test_cancel(serve, dialect):
    service, upstream = serve(words(gate_after=5), dialect=dialect)

    with service.create(background=True, stream=True) as stream:
        head = read_deltas(stream, 5)
        cancelled = service.client.responses.cancel(head[0].response.id)
        with pytest.raises(openai.APIError) as raised:
            list(stream)

    assert raised.value.code == cancelled.status == "cancelled"
    assert cancelled.output_text == text_of(head)
    assert service.client.responses.cancel(cancelled.id).status == "cancelled"
    wait_until(lambda: upstream.control("responses")[0]["status"] == "cancelled")


def test_delete(serve):
    service, upstream = serve(words())
    response = service.create()

    service.client.responses.delete(response.id)

    with pytest.raises(openai.NotFoundError):
        service.client.responses.retrieve(response.id)
    wait_until(lambda: upstream.count("deletes") == 1)


def test_input_items_come_in_pages(serve):
    service, _ = serve(words())
    prompts = [f"Line {number}" for number in range(7)]
    response = service.create([{"role": "user", "content": it} for it in prompts])
    input_items = service.client.responses.input_items

    pages = input_items.list(response.id, limit=3, order="asc").iter_pages()

    assert [texts(it.data) for it in pages] == [prompts[:3], prompts[3:6], prompts[6:]]
    assert texts(input_items.list(response.id, limit=2)) == prompts[::-1]


def test_previous_response_id_chains_and_branches(serve, dialect):
    service, upstream = serve(says("One."), says("Two."), says("Three."), dialect=dialect)

    root = service.create("A", instructions="Be brief.")
    child = service.create("B", previous_response_id=root.id)
    service.create("C", previous_response_id=child.id)
    service.create("D", previous_response_id=root.id)

    assert child.previous_response_id == root.id
    *_, chained, branched = upstream.requests()
    assert texts(chained["input"]) == ["A", "One.", "B", "Two.", "C"]
    assert texts(branched["input"]) == ["A", "One.", "D"]
    assert not chained.get("instructions")


def test_parse(serve, dialect):
    class Tide(pydantic.BaseModel):
        port: str
        hour: int

    service, upstream = serve(says('{"port": "Bergen", "hour": 6}'), dialect=dialect)

    response = service.client.responses.parse(model=MODEL, input="When?", text_format=Tide)

    assert response.output_parsed == Tide(port="Bergen", hour=6)
    assert upstream.requests()[0]["text"]["format"]["schema"]["required"] == ["port", "hour"]


def test_an_unstored_response_is_erased_on_delivery(serve):
    service, upstream = serve(words())

    response = service.create(store=False)

    def is_erased():
        try:
            service.client.responses.retrieve(response.id)
        except openai.NotFoundError:
            return True
        return False

    assert response.output_text == upstream.only_text()
    assert upstream.requests()[0]["store"] is False
    wait_until(is_erased)


def test_models_are_the_agents_and_the_upstreams_models(serve):
    service, upstream = serve(words())
    client = service.client

    assert {it.id for it in client.models.list()} == {"reviewer", MODEL}
    assert client.models.retrieve("reviewer").id == "reviewer"

    response = client.responses.create(model="reviewer", input="Hello")
    assert upstream.requests()[0]["instructions"] == "Review it."
    assert (response.model, response.instructions) == ("reviewer", None)
