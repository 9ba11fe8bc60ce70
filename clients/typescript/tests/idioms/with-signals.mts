// Run by ../../../conformance/test_idioms.py.

import assert from "node:assert/strict";
import { Client, ClosedError, type pb, RunState, tool } from "continuo";

const client = new Client("localhost:50051");

// A later loop carries on where an earlier one was left.
const stream = client.stream("slow");
let text = "";
do {
  for await (const update of stream) {
    text += update.text;
    break;
  }
} while (stream.resumeToken);
assert.equal(text, "One two three four five");

// Plain JSON Schema will do, and a result that is no string goes as JSON.
const weather = tool<{ city: string }>({
  parameters: { type: "object", properties: { city: { type: "string" } } },
  execute: ({ city }) => ({ city }),
});
assert.equal((await client.run("coat", { tools: { weather }, session: "trip" })).text, "Done.");
const outputs = [];
for await (const { output } of client.history("trip")) if (output) outputs.push(output);
assert.deepEqual(outputs.sort(), ['{"city":"Oslo"}', '{"city":"Rome"}']);

// Calls can be answered by hand.
const asking = await client.run("coat");
assert.equal(asking.run.state, RunState.INPUT_REQUIRED);
const answers = asking.pending.map(({ action }) => ({
  type: "function_call_output",
  call_id: (action.value as pb.ToolCall).callId,
  output: "Sunny",
}));
assert.equal((await client.run(answers, { session: asking.run.sessionId })).text, "Done.");
assert.equal((await client.getSession(asking.run.sessionId)).itemCount, 6n);

// An abort ends a tool that hangs.
const aborter = new AbortController();
const hangs = tool({ execute: () => new Promise(() => aborter.abort()) });
const looping = client.run("coat", { tools: { weather: hangs }, signal: aborter.signal });
await assert.rejects(looping, { name: "AbortError" });

// Closing the client ends its calls.
await assert.rejects(async () => {
  for await (const { text } of client.stream("endless")) {
    if (text) setTimeout(() => client.close(), 200);
  }
}, ClosedError);

console.log("7 creates");
