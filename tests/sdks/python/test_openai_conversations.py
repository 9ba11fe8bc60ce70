"""The OpenAI SDK's calls on conversations."""

import openai
import pytest

from servers import says, words
from wire import texts


def messages(*prompts):
    return [{"type": "message", "role": "user", "content": it} for it in prompts]


def test_a_conversation_is_created_changed_and_deleted(serve):
    service, _ = serve(words())
    conversations = service.client.conversations

    created = conversations.create(metadata={"topic": "tides"})
    assert created.metadata == {"topic": "tides"}
    assert conversations.retrieve(created.id) == created

    conversations.update(created.id, metadata={"topic": "seasons"})
    assert conversations.retrieve(created.id).metadata == {"topic": "seasons"}

    assert conversations.delete(created.id).deleted
    with pytest.raises(openai.NotFoundError):
        conversations.retrieve(created.id)


def test_items_are_added_listed_and_deleted(serve):
    service, _ = serve(words())
    chat = service.client.conversations.create(items=messages("A", "B")).id
    items = service.client.conversations.items

    added, _ = items.create(chat, items=messages("C", "D")).data
    assert texts(items.list(chat, limit=3)) == ["D", "C", "B", "A"]
    assert items.retrieve(added.id, conversation_id=chat) == added

    items.delete(added.id, conversation_id=chat)
    assert texts(items.list(chat, limit=2, order="asc")) == ["A", "B", "D"]
    with pytest.raises(openai.NotFoundError):
        items.retrieve(added.id, conversation_id=chat)


def test_responses_join_a_conversation_across_a_crash(serve, dialect):
    service, upstream = serve(says("One."), says("Two."), dialect=dialect)
    chat = service.client.conversations.create(items=messages("A")).id

    service.create("B", conversation=chat)
    service.restart()
    last = service.create("C", conversation={"id": chat})

    assert last.conversation.id == chat
    assert texts(upstream.requests()[1]["input"]) == ["A", "B", "One.", "C"]
    items = list(service.client.conversations.items.list(chat, order="asc"))
    assert texts(items) == ["A", "B", "One.", "C", "Two."]
    assert items[-1].id == last.output[0].id
