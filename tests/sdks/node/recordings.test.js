// Streams recorded from real servers, replayed through the service. They are not in this repository.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { streamText } from "ai";
import { openai, readParts, textOf, vercel } from "./sdks.js";
import { serve } from "./servers.js";

const OUT_OF_QUOTA = "openai-error-insufficient-quota.jsonl";
// From any server, OpenAI's helper throws on OpenAI's own `apply_patch_call_operation_diff` events.
const TOO_NEW_FOR_THE_HELPER = "openai-apply-patch.jsonl";
// From any server, Vercel refuses an MCP call without a status, and a citation without a place.
const NOT_FOR_VERCEL = ["openai-mcp-call.jsonl", "xai-x-search.jsonl"];

function read(folder) {
  const path = join(process.env.CONTINUO_TEST_SHARED, "responses", folder);
  const names = readdirSync(path).filter((name) => name.endsWith(".jsonl"));
  return names.map((name) => [name, readFileSync(join(path, name), "utf8").trim().split("\n")]);
}

const recordings = [...read("recordings"), ...read("misread")];
assert.equal(recordings.length, 33);

/** The text, and the types of the items that are no messages, in order. */
function expectations(events) {
  const { output } = events.at(-1).response;
  const parts = output.flatMap((item) => (item.type === "message" ? item.content : []));
  // Ollama leaves its message out of the final response.
  const text = parts.map((part) => part.text).join("") || textOf(events);
  return { text, types: otherTypes(output) };
}

const otherTypes = (items) => items.map((item) => item.type).filter((type) => type !== "message");

for (const [name, lines] of recordings) {
  const recorded = lines.map((line) => JSON.parse(line));
  const { text, types } = expectations(recorded);
  const replay = async (t) => (await serve(t, [{ events: lines }])).service;

  test(`${name} goes through OpenAI's SDK`, async (t) => {
    const { responses } = openai(await replay(t));
    const request = { model: "gpt-5", input: "Hello", tools: recorded.at(-1).response.tools };
    if (name === TOO_NEW_FOR_THE_HELPER) {
      const events = await Array.fromAsync(await responses.create({ ...request, stream: true }));
      return assert.deepEqual(otherTypes(events.at(-1).response.output), types);
    }
    const stream = responses.stream(request);
    if (name === OUT_OF_QUOTA) {
      return assert.rejects(stream.finalResponse(), { code: "insufficient_quota" });
    }

    assert.equal(textOf(await Array.fromAsync(stream)), text);
    const { status, output, output_text } = await stream.finalResponse();
    assert.deepEqual([status, output_text, otherTypes(output)], ["completed", text, types]);
  });

  if (NOT_FOR_VERCEL.includes(name)) continue;
  test(`${name} goes through Vercel's streamText`, async (t) => {
    const result = streamText({ ...vercel(await replay(t)), prompt: "Hello", onError() {} });
    const got = await readParts(result);

    if (name === OUT_OF_QUOTA) return assert.match(got.errors[0].message, /quota/);
    assert.deepEqual(got, { text, errors: [] });
  });
}
