"""Each library as its own documentation uses it, with nothing set but a base URL and a key.

`ask` returns the answer to a prompt, and `stream` yields its pieces. Both run the functions in
`tools` when the model calls them.
"""

import json

import agent_framework
import agents
import langchain_core.tools
import openai
import pydantic_ai
from agent_framework.exceptions import ChatClientException
from agent_framework.openai import OpenAIChatClient
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from wire import MODEL


class OpenAiSdk:
    error = openai.APIError

    def __init__(self, service, tools=()):
        self.responses = service.client.responses
        self.functions = {it.__name__: it for it in tools}
        self.settings = {"model": MODEL, "tools": [declare(it) for it in tools] or openai.omit}

    async def ask(self, prompt):
        request = {"input": prompt}
        while request:
            response = self.responses.create(**self.settings, **request)
            request = self.answer_calls(response)
        return response.output_text

    async def stream(self, prompt):
        request = {"input": prompt}
        while request:
            with self.responses.stream(**self.settings, **request) as stream:
                for event in stream:
                    if event.type == "response.output_text.delta":
                        yield event.delta
                request = self.answer_calls(stream.get_final_response())

    def answer_calls(self, response):
        outputs = [
            {
                "type": "function_call_output",
                "call_id": it.call_id,
                "output": self.functions[it.name](**json.loads(it.arguments)),
            }
            for it in response.output
            if it.type == "function_call"
        ]
        return {"input": outputs, "previous_response_id": response.id} if outputs else None


class AgentFramework:
    error = ChatClientException

    def __init__(self, service, tools=()):
        client = OpenAIChatClient(model=MODEL, base_url=service.base_url, api_key=service.KEY)
        self.agent = agent_framework.Agent(client=client, tools=list(tools))

    async def ask(self, prompt):
        return (await self.agent.run(prompt)).text

    async def stream(self, prompt):
        async for update in self.agent.run(prompt, stream=True):
            for content in update.contents:
                # Against any server, the framework gives each text again whole, to "replace" it.
                if content.type == "text" and content.merge_mode != "replace":
                    yield content.text


class OpenAiAgents:
    error = openai.APIError

    def __init__(self, service, tools=()):
        client = openai.AsyncOpenAI(base_url=service.base_url, api_key=service.KEY)
        agents.set_default_openai_client(client, use_for_tracing=False)
        tools = [agents.function_tool(it) for it in tools]
        self.agent = agents.Agent(name="assistant", model=MODEL, tools=tools)

    async def ask(self, prompt):
        return (await agents.Runner.run(self.agent, prompt)).final_output

    async def stream(self, prompt):
        async for it in agents.Runner.run_streamed(self.agent, prompt).stream_events():
            if it.type == "raw_response_event" and it.data.type == "response.output_text.delta":
                yield it.data.delta


class PydanticAi:
    error = pydantic_ai.ModelAPIError

    def __init__(self, service, tools=()):
        provider = OpenAIProvider(base_url=service.base_url, api_key=service.KEY)
        self.agent = pydantic_ai.Agent(OpenAIResponsesModel(MODEL, provider=provider), tools=tools)

    async def ask(self, prompt):
        return (await self.agent.run(prompt)).output

    async def stream(self, prompt):
        async with self.agent.run_stream(prompt) as result:
            async for piece in result.stream_text(delta=True, debounce_by=None):
                yield piece


class LangChain:
    error = openai.APIError

    def __init__(self, service, tools=()):
        model = ChatOpenAI(
            model=MODEL, base_url=service.base_url, api_key=service.KEY, use_responses_api=True
        )
        self.tools = {it.__name__: langchain_core.tools.tool(it) for it in tools}
        self.model = model.bind_tools(list(self.tools.values())) if tools else model

    async def ask(self, prompt):
        messages = [prompt]
        while True:
            reply = await self.model.ainvoke(messages)
            if not self.answer_calls(messages, reply):
                return reply.text

    async def stream(self, prompt):
        messages = [prompt]
        while True:
            reply = None
            async for chunk in self.model.astream(messages):
                reply = reply + chunk if reply else chunk
                yield chunk.text
            if not self.answer_calls(messages, reply):
                return

    def answer_calls(self, messages, reply):
        outputs = [self.tools[it["name"]].invoke(it) for it in reply.tool_calls]
        messages += [reply, *outputs]
        return outputs


LIBRARIES = [OpenAiSdk, AgentFramework, OpenAiAgents, PydanticAi, LangChain]


async def asked(library, prompt):
    return await library.ask(prompt)


async def streamed(library, prompt):
    return "".join([piece async for piece in library.stream(prompt)])


def declare(function):
    """The tool for a function whose parameters are all strings."""
    properties = {name: {"type": "string"} for name in function.__annotations__ if name != "return"}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "name": function.__name__, "parameters": parameters}


def tide_tool():
    """A function for the model to call, and the list of the ports that it was called with."""
    ports = []

    def tide(port: str) -> str:
        """The time of high tide."""
        ports.append(port)
        return "At six."

    return tide, ports
