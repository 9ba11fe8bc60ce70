import assert from "node:assert/strict";
import { test } from "node:test";
import { OutputError, RunState } from "continuo";
import { z } from "zod";
import { answering, serve } from "./fake.mjs";

const City = z.object({ name: z.string().transform((name) => name.toUpperCase()) });
const bare = {
  "~standard": {
    version: 1,
    vendor: "test",
    validate: async (value: unknown) => ({ value: [value] }),
  },
} as const;

test("a schema sets the format and parses the answer", async (t) => {
  const { client, requests } = await answering(t, '{"name":"Oslo"}');

  const { parsed } = await client.run("Hello", {
    output: City,
    options: { text: { verbosity: "low" } },
  });

  assert.equal(parsed.name satisfies string, "OSLO");
  const schema = z.toJSONSchema(City, { io: "input" });
  assert.deepEqual(JSON.parse(requests[0].optionsJson).text, {
    verbosity: "low",
    format: { type: "json_schema", name: "output", schema, strict: false },
  });
  assert.equal((await client.wait("run_1", { output: { schema: City } })).parsed.name, "OSLO");
});

test("the caller can give the format, and a schema need offer none", async (t) => {
  const { client, requests } = await answering(t, "7");
  const jsonSchema = { type: "number" };
  const options = { text: { format: { type: "json_object" } } };

  assert.deepEqual((await client.run("Hello", { output: bare })).parsed, [7]);
  await client.start("Hello", { output: { schema: bare, jsonSchema, name: "n", strict: true } });
  await client.run("Hello", { output: z.number(), options });

  assert.deepEqual(
    requests.map(({ optionsJson }) => JSON.parse(optionsJson || "{}").text?.format),
    [
      undefined,
      { type: "json_schema", name: "n", schema: jsonSchema, strict: true },
      options.text.format,
    ],
  );
  for (const [bad, message] of [
    [{ output: { schema: bare, jsonSchema }, options }, /keep one/],
    [{ output: jsonSchema }, /Standard Schema/],
    [{ output: z.date() }, /cannot be written as JSON Schema/],
  ] as const) {
    await assert.rejects(client.run("Hello", bad as object), { name: "InvalidError", message });
  }
});

test("only the last message is parsed", async (t) => {
  const { client } = await answering(t, "Let me see.", '{"name":"Rome"}');
  assert.deepEqual((await client.run("Hello", { output: City })).parsed, { name: "ROME" });
});

test("an answer that does not fit is an error that holds it", async (t) => {
  for (const [text, cause] of [
    ["Oslo", /not JSON/],
    ['{"name":1}', /name: .*string/],
  ] as const) {
    const { client } = await answering(t, text);
    const error = await client.run("Hello", { output: City }).catch((error) => error);
    assert.ok(error instanceof OutputError);
    assert.match(error.message, cause);
    assert.equal(JSON.parse(JSON.stringify(error)).snapshot.text, text);
  }
});

test("a run that waits for input has nothing to parse", async (t) => {
  const run = { id: "run_1", state: RunState.INPUT_REQUIRED };
  const client = await serve(t, { pollRun: () => ({ run }) });
  await assert.rejects(client.wait("run_1", { output: City }), { name: "UnansweredError" });
});

test("a result can be written as JSON, and still be cloned", async (t) => {
  const run = { id: "run_1", usage: { inputTokens: 3n }, createTime: { seconds: 1n, nanos: 5e8 } };
  const payload = { content: { case: "blob" as const, value: { id: "blob", size: 9n } } };
  const client = await serve(t, { pollRun: () => ({ run, output: { items: [{ payload }] } }) });

  const snapshot = await client.poll("run_1");

  const { run: written, usage, items } = JSON.parse(JSON.stringify(snapshot));
  assert.equal(written.createTime, "1970-01-01T00:00:01.500Z");
  assert.deepEqual([usage.inputTokens, items[0].payload.content.value.size], [3, 9]);
  assert.deepEqual(structuredClone(snapshot), snapshot);
});
