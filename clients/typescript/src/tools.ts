import { create } from "@bufbuild/protobuf";
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { InvalidError, UnansweredError } from "./errors.js";
import * as pb from "./gen/continuo/v1/run_service_pb.js";
import { read } from "./payload.js";
import { type CallOptions, type Input, type StartOptions, startRequest } from "./request.js";
import type { Call } from "./retry.js";
import { run } from "./runs.js";
import type { Snapshot } from "./snapshot.js";

type Schema<Arguments> = StandardSchemaV1<unknown, Arguments> &
  StandardJSONSchemaV1<unknown, Arguments>;
type JsonSchema = { "~standard"?: never; [keyword: string]: unknown };

/** A function that the model may call. */
export interface Tool<Arguments = unknown> {
  description?: string;
  /** A Standard Schema such as Zod's, which also checks the arguments, or plain JSON Schema. */
  parameters?: Schema<Arguments> | JsonSchema;
  /** `false` if the agent or the options already describe the function to the model. */
  declare?: boolean;
  /** The model gets a string as it is and any other value as JSON. It is also told of an error. */
  execute(input: Arguments, options: CallOptions): unknown;
}

/** Gives `execute` the type that `parameters` describes. */
export function tool<Arguments>(definition: Tool<Arguments>): Tool<Arguments> {
  return definition;
}

/** An MCP call that waits for a yes or a no. */
export interface ApprovalRequest {
  serverLabel: string;
  name: string;
  /** JSON. */
  arguments: string;
}

export interface ToolOptions {
  /** The functions that the model may call, by name. */
  tools?: Record<string, Tool>;
  /** Decides on MCP approval requests. Without this, such a request ends the loop. */
  approver?: (request: ApprovalRequest) => boolean | Promise<boolean>;
  /** How many times the loop answers the model before it throws `UnansweredError`: 10. */
  maxRounds?: number;
}

type Job = () => Promise<pb.Input>;

/** Answers the model's calls until a run completes. */
export async function runWithTools(
  call: Call,
  input: Input,
  request: StartOptions,
  { tools = {}, approver, maxRounds = 10 }: ToolOptions,
): Promise<Snapshot> {
  if (Array.isArray(tools)) throw new InvalidError("tools is an object that maps names to tools");

  /** The work that answers the item, not yet begun. */
  function prepare({ action, type }: pb.Item, asking: Snapshot): Job {
    if (action.case === "toolCall") {
      const { name } = action.value;
      const named = Object.hasOwn(tools, name) && tools[name];
      if (!named) throw new UnansweredError(asking, `no function is named ${JSON.stringify(name)}`);
      return () => use(call, named, action.value);
    }
    if (action.case === "approvalRequest") {
      if (!approver) throw new UnansweredError(asking, "no approver is set");
      return () => ask(call, approver, action.value);
    }
    throw new UnansweredError(asking, `the loop cannot answer a ${JSON.stringify(type)}`);
  }

  let latest = await run(call, startRequest(input, declared(request, tools)));
  for (let rounds = 0; latest.run.state === pb.RunState.INPUT_REQUIRED; rounds++) {
    if (!(rounds < maxRounds)) {
      throw new UnansweredError(latest, `the cap of ${maxRounds} rounds is reached`);
    }
    // No function runs unless all the calls can be answered.
    const jobs = latest.pending.map((item) => prepare(item, latest));
    const answers = await concurrently(jobs, call.signal);
    // The server carries over the agent, the model, the instructions and the options.
    const followUp = startRequest(answers, {
      session: latest.run.sessionId,
      // Not random, so that a loop which is repeated after a crash finds its own runs.
      requestId: `answer-${latest.run.id}`,
      labels: request.labels,
      maxAttempts: request.maxAttempts,
      runTimeoutMs: request.runTimeoutMs,
    });
    latest = await run(call, followUp);
  }
  return latest;
}

function declared(request: StartOptions, tools: Record<string, Tool>): StartOptions {
  const declarations = Object.entries(tools)
    .filter(([, { declare = true }]) => declare)
    .map(([name, { description, parameters = { type: "object", properties: {} } }]) => ({
      type: "function",
      name,
      description,
      parameters:
        parameters["~standard"]?.jsonSchema.input({ target: "draft-2020-12" }) ?? parameters,
    }));
  if (declarations.length === 0) return request;
  return { ...request, extraTools: [request.extraTools ?? [], declarations].flat() };
}

/** An abort ends the wait even if a function ignores the signal. */
function concurrently(jobs: Job[], signal: AbortSignal | undefined): Promise<pb.Input[]> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => reject(signal?.reason);
    signal?.addEventListener("abort", abort);
    Promise.all(jobs.map((job) => job()))
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}

async function use(call: Call, named: Tool, asked: pb.ToolCall): Promise<pb.Input> {
  const json = await read(call, asked.arguments);
  let output: string;
  try {
    const result = await named.execute(await parse(named, json), { signal: call.signal });
    output = typeof result === "string" ? result : JSON.stringify(result ?? null);
  } catch (error) {
    output = `Error: ${error instanceof Error ? error.message : String(error)}`;
  }
  const value = { callId: asked.callId, output };
  return create(pb.InputSchema, { kind: { case: "toolOutput", value } });
}

async function parse({ parameters }: Tool, json: string): Promise<unknown> {
  // Some models send nothing at all to a function without parameters.
  const value: unknown = JSON.parse(json || "{}");
  const checked = await parameters?.["~standard"]?.validate(value);
  if (checked?.issues) throw new Error(`invalid arguments: ${JSON.stringify(checked.issues)}`);
  return checked ? checked.value : value;
}

async function ask(
  call: Call,
  approver: NonNullable<ToolOptions["approver"]>,
  { id, serverLabel, name, arguments: payload }: pb.ApprovalRequest,
): Promise<pb.Input> {
  const verdict = await approver({ serverLabel, name, arguments: await read(call, payload) });
  const value = { approvalRequestId: id, approve: verdict === true };
  return create(pb.InputSchema, { kind: { case: "approval", value } });
}
