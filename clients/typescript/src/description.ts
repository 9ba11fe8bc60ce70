import * as pb from "./gen/continuo/v1/run_service_pb.js";
import { readObject, readObjects } from "./payload.js";
import { type Call, Retry } from "./retry.js";
import { required } from "./runs.js";

const { describeRun } = pb.RunService.method;

/** What a run was asked, and what has happened to it. */
export interface Description {
  run: pb.Run;
  /** The run's own Responses items, without its history. */
  input: Record<string, unknown>[];
  /** Responses request fields, less any credentials. Only operators see an agent's. */
  settings: Record<string, unknown>;
  timeline: pb.TimelineEvent[];
  /** How many events were left out of the middle of a long timeline. */
  omittedEventCount: number;
}

export async function describe(call: Call, runId: string): Promise<Description> {
  const reply = await new Retry(call).unary(describeRun, { runId });
  return {
    run: required(reply.run),
    input: await readObjects(call, reply.input),
    settings: await readObject(call, required(reply.settings)),
    timeline: reply.timeline,
    omittedEventCount: reply.omittedEventCount,
  };
}
