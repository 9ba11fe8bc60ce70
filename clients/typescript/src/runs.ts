import { type DescMessage, type MessageShape, toBinary } from "@bufbuild/protobuf";
import { durationFromMs, durationMs } from "@bufbuild/protobuf/wkt";
import {
  InvalidError,
  ProtocolError,
  RefusedError,
  RunFailedError,
  StartUnconfirmedError,
  UnavailableError,
} from "./errors.js";
import * as pb from "./gen/continuo/v1/run_service_pb.js";
import { target } from "./request.js";
import { type Call, Retry, sleep } from "./retry.js";
import type { Snapshot } from "./snapshot.js";
import { textOf, updates } from "./updates.js";

const { listAgents, pollRun, startRun } = pb.RunService.method;

const MAX_REQUEST_MIB = 128;
/** The slowest upload that is not taken for a dead connection. */
const UPLOAD_BYTES_PER_MS = 128;
/** How long the server is asked to hold a call: within a load balancer's usual 60 idle seconds. */
const HOLD_MS = 30_000;
const SHORTEST_POLL_INTERVAL_MS = 100;

/** Starts a run and returns it once it has settled, even as a failure. */
export async function run(call: Call, request: pb.StartRunRequest): Promise<Snapshot> {
  const reply = await start(call, { ...request, wait: durationFromMs(HOLD_MS) });
  return reply.output ? snapshot(reply) : wait(call, reply.resumeToken);
}

/** How long a request may take to send. One that the server would refuse for its size throws. */
export function uploadMs<I extends DescMessage>(schema: I, request: MessageShape<I>): number {
  const size = toBinary(schema, request).length;
  if (size > MAX_REQUEST_MIB << 20) {
    throw new InvalidError(
      `the request has ${size} bytes, and the limit is ${MAX_REQUEST_MIB} MiB`,
    );
  }
  return size / UPLOAD_BYTES_PER_MS;
}

export async function start(call: Call, request: pb.StartRunRequest): Promise<pb.StartRunResponse> {
  const sendMs = uploadMs(pb.StartRunRequestSchema, request);

  // A start that broke off needs long patience and a wrong address needs none, but to a client's
  // very first call the two can look alike.
  if (!call.connection.hasAnswered) {
    await new Retry(call).unary(listAgents, {}).catch((error) => {
      if (!(error instanceof RefusedError)) throw error;
    });
  }

  const retry = new Retry(call, request.answerToRunId || undefined);
  const holdMs = request.wait ? durationMs(request.wait) : 0;
  try {
    return await retry.unary(startRun, request, holdMs + sendMs);
  } catch (error) {
    const isFinal = error instanceof RefusedError || error instanceof UnavailableError;
    throw isFinal && retry.inDoubt ? new StartUnconfirmedError(request.requestId, error) : error;
  }
}

/** The run once it has settled, even as a failure. */
export async function wait(call: Call, position: string): Promise<Snapshot> {
  for (;;) {
    const asked = performance.now();
    const polled = await poll(call, position, HOLD_MS);
    if (!polled.resumeToken) return polled;
    // The time for which the server held the call counts toward the pause.
    await sleep(call, polled.retryAfterMs - (performance.now() - asked));
  }
}

export async function poll(call: Call, position: string, holdMs = 0): Promise<Snapshot> {
  const request = { target: target(position), wait: holdMs ? durationFromMs(holdMs) : undefined };
  try {
    return snapshot(await new Retry(call, position).unary(pollRun, request, holdMs));
  } catch (error) {
    if (!(error instanceof RefusedError && error.reason === "OUTPUT_TOO_LARGE")) throw error;
    return gather(call, position);
  }
}

export function hasFailed({ state }: pb.Run): boolean {
  return [pb.RunState.FAILED, pb.RunState.INCOMPLETE, pb.RunState.CANCELLED].includes(state);
}

export function required<T>(field: T | undefined): T {
  if (field === undefined) throw new ProtocolError("the server's reply lacks its subject");
  return field;
}

export function unlessFailed(settled: Snapshot): void {
  if (hasFailed(settled.run)) throw new RunFailedError(settled);
}

interface Reply extends Partial<Pick<pb.PollRunResponse, "run" | "resumeToken" | "retryAfter">> {
  output?: Pick<pb.Output, "text" | "items">;
}

export function snapshot(reply: Reply): Snapshot {
  const run = required(reply.run);
  const { text = "", items = [] } = reply.output ?? {};
  const pending = new Set(run.pendingOutputIndexes);
  const hintMs = reply.retryAfter ? durationMs(reply.retryAfter) : 0;
  return {
    run,
    text,
    items,
    pending: items.filter((item) => pending.has(item.outputIndex)),
    usage: run.totalUsage ?? run.usage,
    resumeToken: reply.resumeToken || undefined,
    retryAfterMs: Math.max(hintMs, SHORTEST_POLL_INTERVAL_MS),
  };
}

/** Builds a run's whole output from its stream. */
async function gather(call: Call, position: string): Promise<Snapshot> {
  let isWhole = target(position).case === "runId";
  let text = "";
  let run: pb.Run | undefined;
  const items = new Map<number, pb.Item>();
  for await (const update of updates(call, position)) {
    isWhole ||= update.sequence === 1n;
    text += textOf(update);
    if (update.kind.case === "item") items.set(update.kind.value.outputIndex, update.kind.value);
    if (update.kind.case === "settled") run = update.kind.value;
  }
  // The token was from the middle. Only the last update reveals the id that names the start.
  if (!isWhole) return gather(call, required(run).id);
  const inOrder = [...items.values()].sort((a, b) => a.outputIndex - b.outputIndex);
  return snapshot({ run, output: { text, items: inOrder } });
}
