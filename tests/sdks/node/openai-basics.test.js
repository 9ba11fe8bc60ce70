import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { DIALECTS, says, WEATHER_CALL } from "./replies.js";
import { openai, textOf } from "./sdks.js";
import { serve } from "./servers.js";

const ANSWER = "It is raining in Oslo.";
const ASK = { model: "gpt-5", input: "Do I need a coat?" };
const parameters = { type: "object", properties: { city: { type: "string" } } };
const tools = [{ type: "function", name: "weather", parameters }];
const CALLS = {
  create: (client, request) => client.responses.create(request),
  stream: (client, request) => client.responses.stream(request).finalResponse(),
};

for (const dialect of DIALECTS) {
  describe(`OpenAI's SDK on the ${dialect} dialect`, () => {
    test("gets text", async (t) => {
      const { service, upstream } = await serve(t, [says(ANSWER)], { dialect });
      const response = await openai(service).responses.create(ASK);

      assert.equal(response.status, "completed");
      assert.equal(response.output_text, ANSWER);
      assert.equal(response.usage.output_tokens, 5);
      assert.equal(await upstream.onlyText(), ANSWER);
    });

    test("streams text", async (t) => {
      const { service } = await serve(t, [says(ANSWER)], { dialect });
      const stream = openai(service).responses.stream(ASK);

      assert.equal(textOf(await Array.fromAsync(stream)), ANSWER);
      assert.equal((await stream.finalResponse()).output_text, ANSWER);
    });

    for (const [name, send] of Object.entries(CALLS)) {
      test(`answers a tool call with ${name}`, async (t) => {
        const replies = [{ output: [WEATHER_CALL] }, says(ANSWER)];
        const { service, upstream } = await serve(t, replies, { dialect });
        const client = openai(service);

        const first = await send(client, { ...ASK, tools });
        const [{ call_id, ...call }] = first.output;
        assert.deepEqual([call.name, call.arguments], ["weather", '{"city":"Oslo"}']);
        const input = [{ type: "function_call_output", call_id, output: "Rain" }];
        const second = await send(client, { ...ASK, tools, input, previous_response_id: first.id });

        assert.equal(second.output_text, ANSWER);
        assert.equal((await upstream.requests())[1].input.at(-1).output, "Rain");
      });
    }
  });
}
