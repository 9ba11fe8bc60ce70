import assert from "node:assert/strict";
import { test } from "node:test";
import { GATED } from "./replies.js";
import { openai, readToGate, textOf } from "./sdks.js";
import { serve, waitUntil } from "./servers.js";

const ASK = { model: "gpt-5", input: "Write a story." };
const BACKGROUND = { ...ASK, background: true };
const RESUMES = {
  retrieve: (client, id, starting_after) =>
    client.responses.retrieve(id, { stream: true, starting_after }),
  "the stream helper": (client, response_id, starting_after) =>
    client.responses.stream({ response_id, starting_after }),
};

test("a background response is polled to its end", async (t) => {
  const { service, upstream } = await serve(t, [GATED]);
  const client = openai(service);
  const { id, status, background } = await client.responses.create(BACKGROUND);
  assert.match(status, /^(queued|in_progress)$/);
  assert.equal(background, true);

  await upstream.openGate();
  await waitUntil(async () => (await client.responses.retrieve(id)).status === "completed");
  assert.equal((await client.responses.retrieve(id)).output_text, await upstream.onlyText());
});

for (const [name, resume] of Object.entries(RESUMES)) {
  test(`${name} gives exactly the rest after a kill -9`, async (t) => {
    const { service, upstream } = await serve(t, [GATED]);
    const client = openai(service);
    const stream = await client.responses.create({ ...BACKGROUND, stream: true });
    const { id, head, rest } = await readToGate(stream);

    await service.crashAndRestart();
    await assert.rejects(Array.fromAsync(rest), /terminated/);
    const resumed = await resume(client, id, head.at(-1).sequence_number);
    const reading = Array.fromAsync(resumed);
    await upstream.openGate();
    const events = [...head, ...(await reading)];

    assert.equal(textOf(events), await upstream.onlyText());
    assert.equal(events.at(-1).type, "response.completed");
    const replay = await client.responses.retrieve(id, { stream: true });
    assert.deepEqual(events, await Array.fromAsync(replay));
  });
}

test("a cancel reaches the upstream, and raises in an open stream", async (t) => {
  const { service, upstream } = await serve(t, [GATED]);
  const client = openai(service);
  const { id, rest } = await readToGate(client.responses.stream(BACKGROUND));
  const raised = assert.rejects(Array.fromAsync(rest), { code: "cancelled" });

  assert.equal((await client.responses.cancel(id)).status, "cancelled");
  await raised;
  await waitUntil(async () => (await upstream.responses())[0].status === "cancelled");
});

test("aborting a foreground stream cancels it upstream", async (t) => {
  const { service, upstream } = await serve(t, [GATED]);
  const client = openai(service);
  const stream = await client.responses.create({ ...ASK, stream: true });
  const { id } = await readToGate(stream);

  stream.controller.abort();
  await waitUntil(async () => (await upstream.responses())[0].status === "cancelled");
  await waitUntil(async () => (await client.responses.retrieve(id)).status === "cancelled");
});

test("the SDK's own repeat after a timeout is billed once", async (t) => {
  const { service, upstream } = await serve(t, [GATED], { flags: ["--hang-up-grace=1h"] });
  // Only a try that follows a timeout can get an answer, however slow the machine is.
  const openOnRepeat = async (url, init) => {
    if (new Headers(init.headers).get("x-stainless-retry-count") !== "0") await upstream.openGate();
    return fetch(url, init);
  };
  const client = openai(service).withOptions({ timeout: 2000, maxRetries: 9, fetch: openOnRepeat });

  assert.equal((await client.responses.create(ASK)).output_text, await upstream.onlyText());
});

test("the SDK's own repeat after a kill -9 is billed once", async (t) => {
  const { service, upstream } = await serve(t, [GATED], { flags: ["--hang-up-grace=1h"] });
  const client = openai(service).withOptions({ maxRetries: 9 });
  const answer = client.responses.create(ASK).then((response) => response.output_text);

  await upstream.waitAtGate();
  // A resume shows that the service has stored the upstream's id.
  await upstream.cutStreams();
  await waitUntil(async () => (await upstream.counts()).resumes > 0);
  await service.crashAndRestart();
  await upstream.openGate();

  assert.equal(await answer, await upstream.onlyText());
});
