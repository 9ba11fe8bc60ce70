// The driver that ../../conformance/README.md describes.

import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import * as continuo from "continuo";
import { Client, pb, RunState, type Snapshot, tool } from "continuo";
import { z } from "zod";

const [action = "", json = "{}"] = process.argv.slice(2);
const given = JSON.parse(json);

const say = (line: object) => console.log(JSON.stringify(line));
const ms = (seconds?: number) => (seconds === undefined ? undefined : seconds * 1000);
const date = (epochMs?: number) => (epochMs === undefined ? undefined : new Date(epochMs));
const period = { since: date(given.since_ms), until: date(given.until_ms) };
const summary = (run: pb.Run) => ({ run_id: run.id, state: RunState[run.state] });

const interrupter = new AbortController();
const signal = given.deadline ? AbortSignal.timeout(given.deadline * 1000) : interrupter.signal;
const request = {
  agent: given.agent,
  model: given.model,
  instructions: given.instructions,
  extraTools: given.extra_tools,
  session: given.session_id,
  requestId: given.request_id,
  labels: given.labels,
  ifBusy: given.if_busy,
  afterRunId: given.after_run_id,
  maxAttempts: given.max_attempts,
  signal,
};

const tools: Record<string, continuo.Tool> = {
  weather: tool({
    description: "Today's weather",
    parameters: z.object({ city: z.string() }),
    execute({ city }) {
      say({ called: "weather", arguments: { city } });
      return `Sunny in ${city}`;
    },
  }),
  broken: tool({
    async execute() {
      say({ called: "broken", arguments: {} });
      throw new Error("out of order");
    },
  }),
  stuck: tool({
    async execute() {
      say({ called: "stuck", arguments: {} });
      // Without a timer, Node would see nothing to wait for and exit.
      while (!given.unstuck) await sleep(60_000);
      return "Free";
    },
  }),
};
for (const name of Array.isArray(given.ask) ? given.ask : []) tools[name].needsApproval = true;

function approver({ name }: continuo.ApprovalRequest): boolean {
  say({ called: "approver", arguments: { name } });
  return given.approve;
}

async function show(client: Client, snapshot: Snapshot, more = {}): Promise<void> {
  const describeItem = async ({ type, payload }: pb.Item) => {
    const data = Buffer.from(await client.read(payload));
    return { type, size: data.length, sha256: createHash("sha256").update(data).digest("hex") };
  };
  const items = given.read_items && (await Promise.all(snapshot.items.map(describeItem)));
  const { run, text, resumeToken = null } = snapshot;
  say({ ...summary(run), text, token: resumeToken, items, ...more });
}

function open(client: Client): continuo.RunStream {
  if (!given.target) return client.stream(given.prompt, request);
  if (!given.prompt) return client.resume(given.target, { signal });
  // The compiler lets this pass, because it is not a literal.
  const both = { ...request, resumeToken: given.target };
  return client.stream(given.prompt, both);
}

async function loop(client: Client): Promise<Snapshot> {
  const options = {
    tools,
    approver: "approve" in given ? approver : undefined,
    needsApproval: given.ask === true,
    maxRounds: given.max_rounds,
    maxAttempts: given.max_attempts,
    signal,
  };
  const starting = { ...request, ...options };
  if (!given.streamed) {
    return given.target ? client.wait(given.target, options) : client.run(given.prompt, starting);
  }
  const stream = given.target
    ? client.resume(given.target, options)
    : client.stream(given.prompt, starting);
  for await (const { sequence, text, resumeToken = null } of stream) {
    say({ sequence, text, token: resumeToken });
  }
  return stream.result();
}

const actions: Record<string, (client: Client) => Promise<void>> = {
  async run(client) {
    await show(client, await client.run(given.prompt, request));
  },
  async start(client) {
    const { run, resumeToken } = await client.start(given.prompt, request);
    say({ run_id: run.id, token: resumeToken });
  },
  async poll(client) {
    for (let token = given.target; token; ) {
      const polled = await client.poll(token);
      await show(client, polled);
      token = polled.resumeToken;
      if (token) await sleep(polled.retryAfterMs);
    }
  },
  async wait(client) {
    await show(client, await client.wait(given.target, { signal }));
  },
  async stream(client) {
    let deltas = 0;
    for await (const { sequence, text, resumeToken = null } of open(client)) {
      say({ sequence, text, token: resumeToken });
      if (!text) continue;
      deltas++;
      if (deltas === given.stop_after) break;
      if (deltas === given.interrupt_after) setTimeout(() => interrupter.abort(), 200);
    }
  },
  async tools(client) {
    const last = await loop(client);
    const { inputTokens = 0n, outputTokens = 0n } = last.usage ?? {};
    const usage = { input_tokens: Number(inputTokens), output_tokens: Number(outputTokens) };
    await show(client, last, { usage });
  },
  async cancel(client) {
    say(summary(await client.cancel(given.target, { discardTurn: given.discard_turn })));
  },
  async "cancel-all"(client) {
    say({ cancelled: await client.cancelAll(given.labels ?? {}) });
  },
  async describe(client) {
    const { run, input, settings, timeline } = await client.describe(given.target);
    const { seconds = 0n, nanos = 0 } = run.createTime ?? {};
    say({
      ...summary(run),
      tenant: run.tenant,
      created_ms: Number(seconds) * 1000 + Math.floor(nanos / 1e6),
      input,
      settings,
      timeline: timeline.map(({ kind }) => pb.TimelineEventKind[kind]),
    });
  },
  async usage(client) {
    const { agent, labels, group_by: groupBy } = given;
    const { groups, total } = await client.getUsage({ agent, labels, groupBy, ...period });
    for (const { key, totals } of [...groups, { key: {}, totals: total }]) {
      say({
        key,
        runs: Number(totals?.runs),
        cancelled: Number(totals?.cancelled),
        output_tokens: Number(totals?.usage?.outputTokens ?? 0),
      });
    }
  },
  dismiss: (client) => client.dismiss(given.target),
  delete: (client) => client.delete(given.target),
  async list(client) {
    const { labels, session_id: session, unanswered, page_size: pageSize } = given;
    const filter = { labels, session, unanswered, pageSize, ...period };
    for await (const run of client.listRuns(filter)) say(summary(run));
  },
  async agents(client) {
    for (const { name } of await client.listAgents()) say({ name });
  },
  async history(client) {
    for await (const item of client.history(given.session_id)) say({ item });
  },
  async transcript(client) {
    const { entries, questions } = await client.transcript(given.session_id);
    for (const { item, runId, afterRunId } of entries) {
      say({ item, run_id: runId, after_run_id: afterRunId });
    }
    for (const { runId, items } of questions) say({ question: runId, items });
  },
  async "create-session"(client) {
    const { session_id: id, labels, items } = given;
    say({ session_id: (await client.createSession({ id, labels, items })).id });
  },
  async sessions(client) {
    const filter = { labels: given.labels, pageSize: given.page_size };
    for await (const { id, labels } of client.listSessions(filter)) say({ session_id: id, labels });
  },
  "delete-session": (client) => client.deleteSession(given.session_id),
};

function describe(error: unknown): object {
  if (error instanceof continuo.RunFailedError) {
    const { run, text } = error.snapshot;
    return { error: "run_failed", ...summary(run), reason: error.reason, text };
  }
  if (error instanceof continuo.RefusedError) {
    return { error: "refused", code: error.code, reason: error.reason };
  }
  if (error instanceof continuo.UnavailableError) {
    return { error: "unavailable", resume: error.resumeToken ?? null };
  }
  if (error instanceof continuo.StartUnconfirmedError) {
    return { error: "start_unconfirmed", request_id: error.requestId };
  }
  if (error instanceof continuo.UnansweredError) {
    return { error: "unanswered", run_id: error.snapshot.run.id };
  }
  if (error instanceof continuo.InvalidError) return { error: "invalid" };
  if (error === signal.reason) return { error: given.deadline ? "deadline" : "cancelled" };
  throw error;
}

try {
  // It is never closed, because an idle client must not keep a process alive.
  const client = new Client(given.address, {
    apiKey: given.api_key,
    tenant: given.tenant,
    caFile: given.ca_file,
    certFile: given.cert_file,
    keyFile: given.key_file,
    retryForMs: ms(given.retry_for),
    idleLimitMs: ms(given.idle_limit),
  });
  await actions[action](client);
} catch (error) {
  say({ ...describe(error), message: String(error) });
}
