// Run by ../../../conformance/test_idioms.py.

import assert from "node:assert/strict";
import { Client, RunFailedError } from "continuo";

const client = new Client("localhost:50051");
const written = (value: unknown) => JSON.parse(JSON.stringify(value));
async function all<T>(values: AsyncIterable<T>): Promise<T[]> {
  const list = [];
  for await (const value of values) list.push(value);
  return list;
}

assert.equal(written(await client.createSession({ id: "chat", items: "Hi" })).itemCount, 1);
const stream = client.stream("Hello", { session: "chat" });
const settled = written(await all(stream)).at(-1).kind.value;
assert.ok(Date.parse(settled.settleTime) >= Date.parse(settled.createTime));
assert.ok(settled.usage.outputTokens > 0);
assert.deepEqual(written(await stream.result()).usage, settled.usage);
assert.equal(written(await all(client.listRuns()))[0].id, settled.id);
assert.equal(written(await all(client.listSessions()))[0].itemCount, 3);
assert.equal(written(await client.transcript("chat")).entries[2].runId, settled.id);

const cancelled = await (async () => {
  for await (const { text, resumeToken = "" } of client.stream("endless")) {
    if (text) assert.ok(written(await client.cancel(resumeToken)).createTime);
  }
})().catch((error) => error);
assert.ok(cancelled instanceof RunFailedError);
assert.match(written(cancelled).message, /CANCELLED/);
assert.equal(written(cancelled).snapshot.text, cancelled.snapshot.text);

console.log("2 creates");
