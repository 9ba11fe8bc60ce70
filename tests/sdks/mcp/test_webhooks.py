"""Real deliveries, as the OpenAI SDK verifies them."""

import openai
import pytest

from ledger import receipt
from peers import Receiver, call, new_secret, told
from rig import AGENT, run_id
from servers import wait_until

SECRET = new_secret()


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def serve_hooks(serve, ledger, receiver):
    def serve_hooks(secret=SECRET, **settings):
        hook = {"url": f"{receiver.url}/hook", "secret": {"env": "HOOK_SECRET"}}
        servers = {"own": {"url": ledger.url}}
        return serve(servers, webhooks={"done": hook}, env={"HOOK_SECRET": secret}, **settings)

    return serve_hooks


def unwrap(service, delivery, secret=SECRET):
    return service.client.webhooks.unwrap(delivery.body, delivery.headers, secret=secret)


def test_the_sdk_verifies_a_delivery_and_fetches_its_answer(serve_hooks, receiver):
    service = serve_hooks()

    started = service.run(
        [call("own__look", key="private")], background=True, metadata={"ticket": "1234"}
    )
    wait_until(receiver.received)

    [delivery] = receiver.deliveries
    event = unwrap(service, delivery)
    assert isinstance(event, openai.types.webhooks.ResponseCompletedWebhookEvent)
    assert (event.id, event.object) == (delivery.id, "event")
    assert event.data.to_dict() == {
        "id": started.id,
        "run_id": run_id(started),
        "session_id": "",
        "tenant": "team",
        "agent": AGENT,
        "labels": {"ticket": "1234"},
    }
    assert b"private" not in delivery.body
    assert told(service.responses.retrieve(event.data.id)) == [receipt("private")]

    delivery.body = delivery.body.replace(b"1234", b"1235")
    with pytest.raises(openai.InvalidWebhookSignatureError):
        unwrap(service, delivery)


def test_either_of_two_secrets_verifies_and_no_other(serve_hooks, receiver):
    newer = new_secret()
    service = serve_hooks(f"{SECRET} {newer}")

    response = service.run()
    wait_until(receiver.received)

    [delivery] = receiver.deliveries
    assert unwrap(service, delivery).data.id == response.id
    assert unwrap(service, delivery, newer).data.id == response.id
    with pytest.raises(openai.InvalidWebhookSignatureError):
        unwrap(service, delivery, new_secret())


def test_each_ending_has_its_event(serve_hooks, receiver, ledger):
    service = serve_hooks(max_rounds=2)
    look = [call("own__look", key=None)]

    asking = service.run([call("own__pay", key="rent")])
    expected = {
        asking.id: "response.input_required",
        service.answer(asking).id: "response.completed",
        service.run(look, look, look).id: "response.incomplete",
    }
    ledger.holding = {"look"}
    late = service.run(look, background=True, extra_headers={"Continuo-Timeout": "1s"})
    expected[late.id] = "response.failed"
    cancelled = service.responses.cancel(service.run(look, background=True).id)
    expected[cancelled.id] = "response.cancelled"
    wait_until(lambda: len(receiver.received()) >= len(expected))

    events = [unwrap(service, it) for it in receiver.deliveries]
    assert {it.data.id: it.type for it in events} == expected
    assert len({it.id for it in events}) == len(expected)


@pytest.mark.parametrize("status", [500, 307])
def test_a_refused_delivery_comes_again_after_a_crash(serve_hooks, receiver, status):
    service = serve_hooks()
    receiver.decide = lambda *_: status
    response = service.run()
    wait_until(lambda: receiver.deliveries)

    service.kill()
    receiver.decide = lambda *_: 200
    service.launch()
    wait_until(receiver.received)

    assert len({(it.id, it.body) for it in receiver.deliveries}) == 1
    assert {it.path for it in receiver.deliveries} == {"/hook"}
    assert {unwrap(service, it).data.id for it in receiver.deliveries} == {response.id}
