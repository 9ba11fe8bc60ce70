// Run by ../../../conformance/test_idioms.py.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, type pb, type Snapshot, tool } from "continuo";

const client = new Client("localhost:50051");
const callIds = ({ pending }: Snapshot) =>
  pending.map(({ action }) => (action.value as pb.ToolCall).callId);
async function outputs({ run }: Snapshot): Promise<unknown[]> {
  const { entries } = await client.transcript(run.sessionId);
  return entries.flatMap(({ item }) => item.output ?? []).sort();
}

// One answer can be saved, and the other go with the next run.
const byHand = await client.run("coat");
const [oslo, rome] = callIds(byHand);
await client.saveAnswers(byHand.run.id, { callId: oslo, output: "Sleet" });
assert.deepEqual((await client.getAnswer(byHand.run.id)).pendingCallIds, [rome]);
const answering = { session: byHand.run.sessionId, answerToRunId: byHand.run.id };
await client.run({ callId: rome, output: { degrees: 20 } }, answering);
assert.deepEqual(await outputs(byHand), ["Sleet", '{"degrees":20}']);

// A function learns its call's id, and can pass its context on to the client.
const asking = await client.run("coat");
const weather = tool({
  needsApproval: true,
  async execute(_, context) {
    await client.listAgents(context);
    await sleep(100);
    return context.callId;
  },
});
const [first, second] = callIds(asking);

// What was allowed is saved even if the approver then throws.
const approver = ({ id }: { id: string }) => id === first || Promise.reject(new Error("away"));
await assert.rejects(client.wait(asking.run.id, { tools: { weather }, approver }), /away/);
assert.deepEqual((await client.getAnswer(asking.run.id)).pendingCallIds, [second]);

// A stream that is left at any update, even between rounds, carries on.
const stream = client.resume(asking.run.id, { tools: { weather }, approver: () => true });
const ends: string[] = [];
do {
  for await (const { kind } of stream) {
    if (kind.case === "settled") ends.push(kind.value.id);
    break;
  }
} while (stream.resumeToken);
assert.deepEqual(ends, [asking.run.id, (await stream.result()).run.id]);
assert.deepEqual(await outputs(asking), [first, second].sort());

// Two loops that race with differing answers end on the same run.
const contested = await client.run("coat");
const race = (ms: number) =>
  client.wait(contested.run.id, { tools: { weather: tool({ execute: () => sleep(ms, ms) }) } });
const winners = await Promise.all([race(50), race(51), race(500)]);
assert.equal(new Set(winners.map(({ run }) => run.id)).size, 1);

console.log("6 creates");
