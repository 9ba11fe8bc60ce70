import type { DescMessage, MessageInitShape } from "@bufbuild/protobuf";
import { dismiss, getAnswer, saveAnswers } from "./answers.js";
import { Connection, type Method } from "./connection.js";
import { type Description, describe } from "./description.js";
import { InvalidError, RefusedError } from "./errors.js";
import * as pb from "./gen/continuo/v1/run_service_pb.js";
import type { Input } from "./input.js";
import { listRuns, listSessions } from "./lists.js";
import { type LoopOptions, ToolLoop } from "./loop.js";
import { formatted, type OutputOptions, outputFormat, type Result, result } from "./output.js";
import { read } from "./payload.js";
import { type Period, period } from "./period.js";
import {
  type CallOptions,
  refuseUnknown,
  type StartOptions,
  startRequest,
  target,
} from "./request.js";
import { type Call, Retry } from "./retry.js";
import { poll, required, run, snapshot, start, wait } from "./runs.js";
import {
  createSession,
  history,
  type NewSession,
  type Transcript,
  transcript,
} from "./sessions.js";
import { configure, type Settings } from "./settings.js";
import type { Snapshot } from "./snapshot.js";
import { RunStream } from "./stream.js";
import { declared } from "./tools.js";

const { cancelRun, cancelRuns, deleteRun, deleteSession, getSession, getUsage, listAgents } =
  pb.RunService.method;

/** The options of a call that takes up a run which has started. */
export interface FollowOptions<Parsed = undefined>
  extends CallOptions,
    LoopOptions,
    OutputOptions<Parsed> {}

export interface RunOptions<Parsed = undefined> extends StartOptions, FollowOptions<Parsed> {}

export interface CancelOptions extends CallOptions {
  /** Leaves the session as it was. Otherwise a run that has shown text adds its input and that text. */
  discardTurn?: boolean;
}

export interface SessionFilter extends CallOptions {
  labels?: Record<string, string>;
  pageSize?: number;
}

export interface RunFilter extends SessionFilter, Period {
  state?: pb.RunState;
  agent?: string;
  session?: string;
  /** Only the runs that still wait for an answer. */
  unanswered?: boolean;
}

/** The period is widened to whole hours. */
export interface UsageFilter extends CallOptions, Period {
  agent?: string;
  labels?: Record<string, string>;
  /** Days are in UTC. */
  groupBy?: ("hour" | "day" | "tenant" | "agent" | "model" | "upstream" | `label:${string}`)[];
}

/** A client that retries, reconnects and resumes by itself. A `position` is a token or a run id. */
export class Client {
  readonly #connection: Connection;

  /**
   * Checks the settings and reads their files. The client connects on first use.
   *
   * @param address `host:port`, or `https://host:port` for TLS.
   */
  constructor(address = "localhost:50051", settings: Settings = {}) {
    this.#connection = new Connection(configure(address, settings));
  }

  /**
   * Starts a run and waits until it settles. A failed run throws `RunFailedError`. With `tools` or
   * an `approver`, it answers the model's calls until a run completes.
   */
  async run<Parsed = undefined>(
    input: Input,
    options: RunOptions<Parsed> = {},
  ): Promise<Result<Parsed>> {
    const { call, loop, output, request } = this.#starting(input, options);
    const settled = await run(call, request);
    return result(call, loop ? await loop.finish(settled) : settled, output);
  }

  /** Starts a run and returns once it is stored, with the token of its beginning. */
  async start(
    input: Input,
    options: StartOptions & OutputOptions = {},
  ): Promise<Snapshot & { resumeToken: string }> {
    const { output, ...settings } = options;
    const request = startRequest(input, formatted(settings, outputFormat(output)));
    const reply = await start(this.#call({ signal: options.signal }), request);
    return { ...snapshot(reply), resumeToken: reply.resumeToken };
  }

  /** The run as it stands, even a failed one. */
  async poll(position: string, options?: CallOptions): Promise<Snapshot> {
    return poll(this.#call(options), position);
  }

  /** Like `run`, for a run that has started, which may be any round of a tool loop. */
  async wait<Parsed = undefined>(
    position: string,
    options: FollowOptions<Parsed> = {},
  ): Promise<Result<Parsed>> {
    const { call, loop, output } = this.#resuming(options);
    const settled = await wait(call, position);
    return result(call, loop ? await loop.finish(settled) : settled, output);
  }

  /** Streams a new run, which starts at the first read, and with `tools` its later rounds too. */
  stream<Parsed = undefined>(input: Input, options: RunOptions<Parsed> = {}): RunStream<Parsed> {
    const { call, loop, output, request } = this.#starting(input, options);
    return new RunStream(call, request, loop, output);
  }

  /** Streams the updates after a token, or all the updates of a run that is named by its id. */
  resume<Parsed = undefined>(
    position: string,
    options: FollowOptions<Parsed> = {},
  ): RunStream<Parsed> {
    const { call, loop, output } = this.#resuming(options);
    return new RunStream(call, target(position).value, loop, output);
  }

  /** Stops the run, here and upstream. A settled run is returned unchanged. */
  async cancel(position: string, options: CancelOptions = {}): Promise<pb.Run> {
    const { discardTurn, ...rest } = options;
    const retry = new Retry(this.#call(rest), position);
    return required((await retry.unary(cancelRun, { target: target(position), discardTurn })).run);
  }

  /**
   * Stops every live run that has all these labels, and returns how many that were. If the call has
   * to be retried, the count leaves out those that its earlier tries stopped.
   */
  async cancelAll(labels: Record<string, string>, options?: CallOptions): Promise<number> {
    const reply = await new Retry(this.#call(options)).unary(cancelRuns, { labels });
    return Number(reply.cancelledCount);
  }

  /** Whether a run that asked for input still waits, and which run has answered it. */
  async getAnswer(runId: string, options?: CallOptions): Promise<pb.GetAnswerResponse> {
    return getAnswer(this.#call(options), runId);
  }

  /** Stores answers to some of a waiting run's calls, and starts nothing. */
  async saveAnswers(runId: string, answers: Input, options?: CallOptions): Promise<void> {
    await saveAnswers(this.#call(options), runId, answers);
  }

  /** Closes a waiting run's calls as unanswered, and starts nothing. */
  async dismiss(runId: string, options?: CallOptions): Promise<void> {
    await dismiss(this.#call(options), runId);
  }

  /** Removes a settled run, its blobs and the upstream's stored copy. */
  async delete(position: string, options?: CallOptions): Promise<void> {
    await remove(this.#call(options), deleteRun, { target: target(position) });
  }

  /** A payload's JSON, which is fetched first if it is a blob. */
  async read(payload: pb.Payload | undefined, options?: CallOptions): Promise<string> {
    return read(this.#call(options), payload);
  }

  /** The runs that match every filter, newest first. Pages are fetched as they are read. */
  async *listRuns(filter: RunFilter = {}): AsyncGenerator<pb.Run, void> {
    const { state, agent, session: sessionId, labels, unanswered, pageSize, ...more } = filter;
    const { since, until, ...options } = more;
    const request = { state, agent, sessionId, labels, unanswered, pageSize };
    yield* listRuns(this.#call(options), { ...request, ...period({ since, until }) });
  }

  /** A run's input, settings and timeline. */
  async describe(runId: string, options?: CallOptions): Promise<Description> {
    return describe(this.#call(options), runId);
  }

  /** Counts the runs that match every filter by their state, and adds up their tokens. */
  async getUsage(filter: UsageFilter = {}): Promise<pb.GetUsageResponse> {
    const { since, until, agent, labels, groupBy, ...options } = filter;
    const request = { agent, labels, groupBy, ...period({ since, until }) };
    return new Retry(this.#call(options)).unary(getUsage, request);
  }

  /** The agents that this client may use. */
  async listAgents(options?: CallOptions): Promise<pb.Agent[]> {
    return (await new Retry(this.#call(options)).unary(listAgents, {})).agents;
  }

  /** Stores a session with labels and a history, and starts nothing. */
  async createSession(session: NewSession = {}): Promise<pb.Session> {
    const { id, labels, items, ...options } = session;
    return createSession(this.#call(options), { id, labels, items });
  }

  /** The sessions that have all the labels, most recently used first. */
  async *listSessions(filter: SessionFilter = {}): AsyncGenerator<pb.Session, void> {
    const { labels, pageSize, ...options } = filter;
    yield* listSessions(this.#call(options), { labels, pageSize });
  }

  /** A session without its history. */
  async getSession(sessionId: string, options?: CallOptions): Promise<pb.Session> {
    const page = await new Retry(this.#call(options)).unary(getSession, { sessionId, pageSize: 1 });
    return required(page.session);
  }

  /** A session's Responses items, oldest first. */
  async *history(
    sessionId: string,
    options?: CallOptions,
  ): AsyncGenerator<Record<string, unknown>, void> {
    yield* history(this.#call(options), sessionId);
  }

  /** A session's history with each item's run, and the questions that have yet to join it. */
  async transcript(sessionId: string, options?: CallOptions): Promise<Transcript> {
    return transcript(this.#call(options), sessionId);
  }

  /** Removes a session and its history, but not its runs. */
  async deleteSession(sessionId: string, options?: CallOptions): Promise<void> {
    await remove(this.#call(options), deleteSession, { sessionId });
  }

  /** Closes the connection. Calls that are under way get `ClosedError`, and runs go on. */
  close(): void {
    this.#connection.close();
  }

  /** Takes what following a run needs out of the options. */
  #following<Parsed>(options: RunOptions<Parsed>) {
    const { signal, output, tools, approver, needsApproval, maxRounds, ...more } = options;
    const { maxAttempts, runTimeoutMs, ...rest } = more;
    const call = this.#call({ signal });
    const settings = { tools, approver, needsApproval, maxRounds, maxAttempts, runTimeoutMs };
    const loop = tools || approver ? new ToolLoop(call, settings) : undefined;
    return { call, loop, output: outputFormat(output), rest };
  }

  #resuming<Parsed>(options: FollowOptions<Parsed>) {
    const { rest, ...following } = this.#following(options);
    refuseUnknown(rest);
    if (!following.loop && (options.maxAttempts ?? options.runTimeoutMs) !== undefined) {
      throw new InvalidError("without tools, this call takes no maxAttempts or runTimeoutMs");
    }
    return following;
  }

  #starting<Parsed>(input: Input, options: RunOptions<Parsed>) {
    const { call, loop, output, rest } = this.#following(options);
    const { tools, maxAttempts, runTimeoutMs } = options;
    const settings = formatted(declared({ ...rest, maxAttempts, runTimeoutMs }, tools), output);
    return { call, loop, output, request: startRequest(input, settings) };
  }

  #call({ signal, ...unknown }: CallOptions = {}): Call {
    refuseUnknown(unknown);
    return { connection: this.#connection, signal };
  }
}

async function remove<I extends DescMessage>(
  call: Call,
  method: Method<I, DescMessage>,
  request: MessageInitShape<I>,
): Promise<void> {
  const retry = new Retry(call);
  await retry.unary<I, DescMessage>(method, request).catch((error) => {
    // An earlier try may have done the work, and its answer been lost.
    const isGone = error instanceof RefusedError && error.code === "NOT_FOUND";
    if (!(isGone && retry.inDoubt)) throw error;
  });
}
