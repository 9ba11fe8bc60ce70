import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { generateText, streamText } from "ai";
import { openai, readParts, textOf, vercel } from "./sdks.js";
import { launch, serveOn, waitUntil } from "./servers.js";

const TEMPLATE = join(import.meta.dirname, "../../service/real_servers/llama-server.jinja");
const QUESTION = "What is the capital of France?";

async function llamaServer(t) {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");

  const files = ["--model", process.env.CONTINUO_TEST_MODEL, "--chat-template-file", TEMPLATE];
  const flags = `--host 127.0.0.1 --port ${port} --ctx-size 512 --parallel 1 --threads 1`;
  const { child } = launch(t, "llama-server", [...files, ...flags.split(" ")], { stdio: "ignore" });
  await waitUntil(async () => {
    assert.equal(child.exitCode, null, "llama-server did not start");
    return (await fetch(`http://127.0.0.1:${port}/health`).catch(() => null))?.ok;
  });
  return { baseURL: `http://127.0.0.1:${port}/v1` };
}

test("a real model on llama.cpp", async (t) => {
  const service = await serveOn(t, await llamaServer(t));
  const { responses } = openai(service);
  const request = { model: "local", input: QUESTION, temperature: 0, max_output_tokens: 100 };
  const settings = {
    ...vercel(service, "local"),
    prompt: QUESTION,
    temperature: 0,
    maxOutputTokens: 100,
  };

  await t.test("answers OpenAI's SDK", async () => {
    assert.match((await responses.create(request)).output_text, /Paris/);
  });

  await t.test("streams to OpenAI's SDK", async () => {
    const stream = responses.stream(request);
    const text = textOf(await Array.fromAsync(stream));
    assert.match(text, /Paris/);
    assert.equal((await stream.finalResponse()).output_text, text);
  });

  await t.test("answers Vercel's SDK", async () => {
    assert.match((await generateText(settings)).text, /Paris/);
  });

  await t.test("streams to Vercel's SDK", async () => {
    const { text, errors } = await readParts(streamText(settings));
    assert.deepEqual(errors, []);
    assert.match(text, /Paris/);
  });
});
