import { randomUUID } from "node:crypto";
import { create } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { InvalidError } from "./errors.js";
import * as pb from "./gen/continuo/v1/run_service_pb.js";
import { type Input, inputItems } from "./input.js";

/** As `afterRunId`, the history before a session's first turn. */
export const SESSION_START = "start";

const IF_BUSY = new Map([
  [undefined, pb.IfBusy.UNSPECIFIED],
  ["enqueue", pb.IfBusy.ENQUEUE],
  ["interrupt", pb.IfBusy.INTERRUPT],
]);

export interface CallOptions {
  /** Ends the call, but never the run. For a deadline, use `AbortSignal.timeout`. */
  signal?: AbortSignal;
}

export interface StartOptions extends CallOptions {
  /** Continues this conversation, which is created on first use. */
  session?: string;
  /** What to do if the session has a run that has not settled. By default, the start is refused. */
  ifBusy?: "enqueue" | "interrupt";
  /** Continues the history as it stood after this run, or at `SESSION_START`. */
  afterRunId?: string;
  /** The waiting run that this one answers. The input may then leave out the saved answers. */
  answerToRunId?: string;
  agent?: string;
  model?: string;
  instructions?: string;
  /** Further Responses request fields, such as `reasoning` or `temperature`. */
  options?: Record<string, unknown>;
  /** Responses tools to add to the agent's, which `tools` in the options would replace. */
  extraTools?: readonly Record<string, unknown>[];
  labels?: Record<string, string>;
  /** The same id with the same request gives the same run. By default, a random one. */
  requestId?: string;
  /** How many generations the run may start, and pay for. By default, one. */
  maxAttempts?: number;
  /** When the server fails the run if it has not settled. */
  runTimeoutMs?: number;
}

export function startRequest(input: Input, settings: StartOptions): pb.StartRunRequest {
  const { session, agent, model, instructions, options, extraTools, labels, ...more } = settings;
  const { requestId, maxAttempts, runTimeoutMs, ...rest } = more;
  const { ifBusy, afterRunId, answerToRunId, signal: _, ...unknown } = rest;
  if ("resumeToken" in unknown) {
    throw new InvalidError(
      "input cannot be given with a resume token; pass the token alone to resume, poll or wait",
    );
  }
  refuseUnknown(unknown);
  if (!IF_BUSY.has(ifBusy)) throw new InvalidError('ifBusy is "enqueue" or "interrupt"');
  return create(pb.StartRunRequestSchema, {
    input: inputItems(input),
    sessionId: session,
    ifBusy: IF_BUSY.get(ifBusy),
    afterRunId,
    answerToRunId,
    agent,
    model,
    instructions,
    optionsJson: options && JSON.stringify(options),
    extraToolsJson: extraTools && JSON.stringify(extraTools),
    labels,
    requestId: requestId || randomUUID(),
    maxAttempts,
    timeout: runTimeoutMs === undefined ? undefined : durationFromMs(runTimeoutMs),
  });
}

/** Types stop only some callers from passing an option that would be dropped. */
export function refuseUnknown(options: object): void {
  const names = Object.keys(options);
  if (names.length > 0) throw new InvalidError(`this call takes no ${names.join(" or ")}`);
}

/** The field of a request that names this run. */
export function target(tokenOrId: string) {
  if (!tokenOrId) {
    throw new InvalidError("there is no resume token; a run that has settled has only its id");
  }
  const value = tokenOrId.trim();
  return /^(run|resp)_/.test(value)
    ? ({ case: "runId", value } as const)
    : ({ case: "resumeToken", value } as const);
}
