"""The ways in which the OpenAI SDK reaches the service."""

import ssl

import openai
import pytest

from servers import words
from wire import MODEL


def assert_works(client, upstream):
    with client, client.responses.stream(model=MODEL, input="Hello") as stream:
        final = stream.get_final_response()
        stored = client.responses.retrieve(final.id)
    assert final.output_text == stored.output_text == upstream.only_text()


def test_azure(serve):
    service, upstream = serve(words())
    client = openai.AzureOpenAI(
        azure_endpoint=service.origin, api_key=service.KEY, api_version="2025-04-01-preview"
    )

    assert client.base_url.path == "/openai/"
    assert_works(client, upstream)


def test_azures_v1(serve):
    service, upstream = serve(words())
    client = service.client.with_options(
        base_url=f"{service.origin}/openai/v1", default_query={"api-version": "preview"}
    )

    assert_works(client, upstream)


def test_tls(serve):
    service, upstream = serve(words(), tls=True)

    def trusting(authority):
        context = ssl.create_default_context(cafile=service.folder / authority)
        return service.client.with_options(
            base_url=f"https://{service.address}/v1",
            http_client=openai.DefaultHttpxClient(verify=context),
            max_retries=0,
        )

    with trusting("stranger.pem") as client, pytest.raises(openai.APIConnectionError):
        client.models.list()
    assert_works(trusting("ca.pem"), upstream)
