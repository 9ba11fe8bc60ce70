import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";
import { DIALECTS, FAILS, GATED, says, WEATHER_CALL } from "./replies.js";
import { openai, readParts, vercel } from "./sdks.js";
import { serve, waitUntil } from "./servers.js";

const ANSWER = "It is raining in Oslo.";
const prompt = "Do I need a coat?";
const weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => `Rain in ${city}`,
});
const LOOP = { prompt, tools: { weather }, stopWhen: stepCountIs(3) };
const ROUND = [
  { output: [{ reasoning: "Look it up." }, { text: "Let me look." }, WEATHER_CALL] },
  says(ANSWER),
];

/** The last step, however it is asked for. */
const CALLS = {
  generateText: async (settings) => (await generateText(settings)).steps.at(-1),
  async streamText(settings) {
    const result = streamText(settings);
    assert.deepEqual((await readParts(result)).errors, []);
    return (await result.steps).at(-1);
  },
};

/** The bodies that the SDK sends during a test. */
function watchBodies(t) {
  const { mock } = t.mock.method(globalThis, "fetch");
  return () => mock.calls.flatMap((call) => JSON.parse(call.arguments[1]?.body ?? "[]"));
}

/** All that the upstream has been told or has said, up to its last request. */
async function history(upstream) {
  const responses = await upstream.responses();
  const { request } = responses.at(-1);
  const previous = responses.find((it) => it.id === request.previous_response_id);
  return JSON.stringify([previous?.request.input, previous?.text, request.input]);
}

for (const dialect of DIALECTS) {
  for (const [name, send] of Object.entries(CALLS)) {
    describe(`Vercel's ${name} on the ${dialect} dialect`, () => {
      test("gets text", async (t) => {
        const { service, upstream } = await serve(t, [says(ANSWER)], { dialect });
        const step = await send({ ...vercel(service), prompt });

        assert.deepEqual([step.text, step.finishReason], [ANSWER, "stop"]);
        assert.equal(step.usage.outputTokens, 5);
        assert.equal(await upstream.onlyText(), ANSWER);
      });

      for (const keyed of [false, true]) {
        test(`refers to earlier items in a tool round${keyed ? ", as a tenant" : ""}`, async (t) => {
          const { service, upstream } = await serve(t, ROUND, { dialect, keyed });
          const bodies = watchBodies(t);
          assert.equal((await send({ ...vercel(service), ...LOOP })).text, ANSWER);

          const references = bodies()[1].input.filter((it) => it.type === "item_reference");
          assert.deepEqual(
            references.slice(0, 2).map((it) => it.id.split("_")[0]),
            ["rs", "msg"],
          );
          const { input } = (await upstream.requests())[1];
          assert.doesNotMatch(JSON.stringify(input), /item_reference/);
          assert.match(await history(upstream), /coat.*Let me look.*Rain in Oslo/);
        });
      }

      test("has a tool round with store: false, and leaves nothing behind", async (t) => {
        const { service, upstream } = await serve(t, ROUND, { dialect });
        const providerOptions = { openai: { store: false } };
        const step = await send({ ...vercel(service), ...LOOP, providerOptions });

        assert.equal(step.text, ANSWER);
        assert.deepEqual(
          (await upstream.requests()).map((it) => it.store),
          [false, false],
        );
        assert.match(await history(upstream), /coat.*Let me look.*Rain in Oslo/);
        const status = () =>
          openai(service)
            .responses.retrieve(step.response.id)
            .catch((it) => it);
        await waitUntil(async () => (await status()).status === 404);
      });

      test("goes on from previousResponseId", async (t) => {
        const { service, upstream } = await serve(t, [says(ANSWER), says("Yes.")], { dialect });
        const first = await send({ ...vercel(service), prompt });
        const providerOptions = {
          openai: { previousResponseId: first.providerMetadata.openai.responseId },
        };
        const second = await send({ ...vercel(service), prompt: "And boots?", providerOptions });

        assert.equal(second.text, "Yes.");
        assert.match(await history(upstream), /coat.*raining.*boots/);
      });
    });
  }
}

describe("Vercel's retries do not repeat a billed failure", () => {
  test("in generateText", async (t) => {
    const { service, upstream } = await serve(t, [FAILS]);

    await assert.rejects(generateText({ ...vercel(service), prompt }), {
      name: "AI_APICallError",
      statusCode: 424,
      message: /broke down/,
    });
    assert.equal((await upstream.counts()).creates, 1);
  });

  // The SDK also repeats a stream whose error event comes before any output.
  for (const [when, reply] of [
    ["after some text", FAILS],
    ["before any text", { ...FAILS, output: [] }],
    ["before any text, once the headers have gone", { ...FAILS, output: [], delay: "1500ms" }],
  ]) {
    test(`in streamText, ${when}`, async (t) => {
      const { service, upstream } = await serve(t, [reply]);
      const { errors } = await readParts(streamText({ ...vercel(service), prompt, onError() {} }));

      assert.equal((await upstream.counts()).creates, 1);
      assert.match(errors[0].message, /broke down/);
    });
  }
});

test("Vercel's abort signal cancels the response upstream", async (t) => {
  const { service, upstream } = await serve(t, [GATED]);
  const stop = new AbortController();
  const reading = readParts(streamText({ ...vercel(service), prompt, abortSignal: stop.signal }));
  await upstream.waitAtGate();

  stop.abort();
  await reading;
  await waitUntil(async () => (await upstream.responses())[0].status === "cancelled");
});
