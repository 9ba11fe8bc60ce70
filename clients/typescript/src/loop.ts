import { getAnswer } from "./answers.js";
import { InvalidError, RefusedError, StartUnconfirmedError, UnansweredError } from "./errors.js";
import * as pb from "./gen/continuo/v1/run_service_pb.js";
import type { Input } from "./input.js";
import { listRuns } from "./lists.js";
import { type StartOptions, startRequest } from "./request.js";
import type { Call } from "./retry.js";
import { answerCalls } from "./round.js";
import { poll, required, start, wait } from "./runs.js";
import type { Snapshot } from "./snapshot.js";
import type { ToolOptions } from "./tools.js";

/** `maxAttempts` and `runTimeoutMs` hold for each run that the loop starts. */
export interface LoopOptions
  extends ToolOptions,
    Pick<StartOptions, "maxAttempts" | "runTimeoutMs"> {}

/** The run whose calls are at stake once `settled` has settled; empty if it ends the loop. */
export function askerOf(settled: pb.Run): string {
  if (settled.state === pb.RunState.INPUT_REQUIRED) return settled.id;
  return settled.state === pb.RunState.FAILED ? settled.answerToRunId : "";
}

/** Leads from each run to the next. The server holds its progress, so any process can carry on. */
export class ToolLoop {
  readonly #call: Call;
  readonly #options: LoopOptions;
  #rounds = 0;

  constructor(call: Call, options: LoopOptions) {
    if (Array.isArray(options.tools)) {
      throw new InvalidError("tools is an object that maps names to tools");
    }
    this.#call = call;
    this.#options = options;
  }

  /** The last run of the loop that `settled` belongs to, even a failed one. */
  async finish(settled: Snapshot): Promise<Snapshot> {
    for (;;) {
      const next = await this.#next(settled.run, settled);
      if (!next) return settled;
      settled = await wait(this.#call, next.id);
    }
  }

  /** The id of the run that came, or now comes, straight after `settled`. */
  async successor(settled: pb.Run): Promise<string | undefined> {
    const next = await this.#next(settled);
    if (!next || next.isOwn) return next?.id;
    // The server names only the latest answer, and a stream owes the failed tries before it too.
    let earliest = next.id;
    const filter = { sessionId: settled.sessionId, state: pb.RunState.FAILED };
    for await (const { id, answerToRunId } of listRuns(this.#call, filter)) {
      if (id === settled.id) break;
      if (answerToRunId === askerOf(settled)) earliest = id;
    }
    return earliest;
  }

  async #next(
    settled: pb.Run,
    snapshot?: Snapshot,
  ): Promise<{ id: string; isOwn: boolean } | undefined> {
    const askerId = askerOf(settled);
    if (!askerId) return undefined;
    const hasFailed = askerId !== settled.id;

    let conflict: unknown;
    for (;;) {
      const state = await getAnswer(this.#call, askerId).catch((error) => {
        // The asking run may have expired, which must not hide the failure.
        if (!(hasFailed && error instanceof RefusedError && error.code === "NOT_FOUND"))
          throw error;
      });
      if (!state) return undefined;
      const { answer, waiting, attempts, pendingCallIds } = state;
      if (answer && answer.id !== settled.id) return { id: answer.id, isOwn: false };

      if (hasFailed && !(answer && waiting && this.#mayRetry(settled, attempts))) return undefined;
      if (!waiting) {
        const why = "its calls were dismissed, or its session has gone on";
        throw new UnansweredError(snapshot ?? (await poll(this.#call, askerId)), why);
      }
      // No other loop was first after all, so another try would only repeat the calls.
      if (conflict) throw conflict;

      try {
        const id = hasFailed
          ? await this.#start(settled, [], attempts)
          : await this.#answer(snapshot ?? (await poll(this.#call, askerId)), pendingCallIds);
        return id === settled.id ? undefined : { id, isOwn: true };
      } catch (error) {
        if (!isConflict(error)) throw error;
        conflict = error;
      }
    }
  }

  #mayRetry(failed: pb.Run, attempts: number): boolean {
    return Boolean(failed.failure?.retryable) && attempts < (this.#options.maxAttempts || 1);
  }

  async #answer(asking: Snapshot, openIds: string[]): Promise<string> {
    const { maxRounds = 10 } = this.#options;
    if (!(this.#rounds < maxRounds)) {
      throw new UnansweredError(asking, `the cap of ${maxRounds} rounds is reached`);
    }
    const last = await answerCalls(this.#call, asking, openIds, this.#options);
    this.#rounds++;
    return this.#start(asking.run, last, 0);
  }

  /** The server carries over the agent, the model, the instructions, the options and the labels. */
  async #start(settled: pb.Run, input: Input, usedAttempts: number): Promise<string> {
    const { maxAttempts, runTimeoutMs } = this.#options;
    const askerId = askerOf(settled);
    const request = startRequest(input, {
      session: settled.sessionId,
      answerToRunId: askerId,
      // Not random, so that two loops which race start one run.
      requestId: usedAttempts ? `answer-${askerId}-${usedAttempts}` : `answer-${askerId}`,
      maxAttempts: maxAttempts && maxAttempts - usedAttempts,
      runTimeoutMs,
    });
    return required((await start(this.#call, request)).run).id;
  }
}

/** Whether another loop may have been first. */
function isConflict(error: unknown): boolean {
  const cause = error instanceof StartUnconfirmedError ? error.cause : error;
  return (
    cause instanceof RefusedError && ["REQUEST_ID_REUSED", "RUN_NOT_WAITING"].includes(cause.reason)
  );
}
