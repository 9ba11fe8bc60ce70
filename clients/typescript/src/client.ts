import type { DescMessage, MessageInitShape } from "@bufbuild/protobuf";
import { Connection, type Method } from "./connection.js";
import { RefusedError } from "./errors.js";
import * as pb from "./gen/continuo/v1/run_service_pb.js";
import { read } from "./payload.js";
import {
  type CallOptions,
  type Input,
  refuseUnknown,
  type StartOptions,
  startRequest,
  target,
} from "./request.js";
import { type Call, Retry } from "./retry.js";
import { poll, required, run, snapshot, start, wait } from "./runs.js";
import { configure, type Settings } from "./settings.js";
import type { Snapshot } from "./snapshot.js";
import { RunStream } from "./stream.js";
import { runWithTools, type ToolOptions } from "./tools.js";

const { cancelRun, deleteRun, deleteSession, getSession, listAgents, listRuns } =
  pb.RunService.method;

export interface RunOptions extends StartOptions, ToolOptions {}

export interface RunFilter extends CallOptions {
  state?: pb.RunState;
  agent?: string;
  session?: string;
  labels?: Record<string, string>;
  pageSize?: number;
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
  async run(input: Input, options: RunOptions = {}): Promise<Snapshot> {
    const { tools, approver, maxRounds, ...request } = options;
    const call = this.#call({ signal: options.signal });
    return tools || approver
      ? runWithTools(call, input, request, { tools, approver, maxRounds })
      : run(call, startRequest(input, request));
  }

  /** Starts a run and returns once it is stored, with the token of its beginning. */
  async start(
    input: Input,
    options: StartOptions = {},
  ): Promise<Snapshot & { resumeToken: string }> {
    const reply = await start(this.#call({ signal: options.signal }), startRequest(input, options));
    return { ...snapshot(reply), resumeToken: reply.resumeToken };
  }

  /** The run as it stands, even a failed one. */
  async poll(position: string, options?: CallOptions): Promise<Snapshot> {
    return poll(this.#call(options), position);
  }

  /** Waits until the run settles. A failed run throws `RunFailedError`. */
  async wait(position: string, options?: CallOptions): Promise<Snapshot> {
    return wait(this.#call(options), position);
  }

  /** Streams a new run, which starts at the first read. */
  stream(input: Input, options: StartOptions = {}): RunStream {
    return new RunStream(this.#call({ signal: options.signal }), startRequest(input, options));
  }

  /** Streams the updates after a token, or all the updates of a run that is named by its id. */
  resume(position: string, options?: CallOptions): RunStream {
    return new RunStream(this.#call(options), target(position).value);
  }

  /** Stops the run, here and upstream. A settled run is returned unchanged. */
  async cancel(position: string, options?: CallOptions): Promise<pb.Run> {
    const retry = new Retry(this.#call(options), position);
    return required((await retry.unary(cancelRun, { target: target(position) })).run);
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
    const { state, agent, session: sessionId, labels, pageSize, ...options } = filter;
    const call = this.#call(options);
    let pageToken = "";
    do {
      const request = { state, agent, sessionId, labels, pageSize, pageToken };
      const page = await new Retry(call).unary(listRuns, request);
      yield* page.runs;
      pageToken = page.nextPageToken;
    } while (pageToken);
  }

  /** The agents that this client may use. */
  async listAgents(options?: CallOptions): Promise<pb.Agent[]> {
    return (await new Retry(this.#call(options)).unary(listAgents, {})).agents;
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
    const call = this.#call(options);
    let pageToken = "";
    do {
      const page = await new Retry(call).unary(getSession, { sessionId, pageToken });
      for (const item of page.items) yield JSON.parse(await read(call, item));
      pageToken = page.nextPageToken;
    } while (pageToken);
  }

  /** Removes a session and its history, but not its runs. */
  async deleteSession(sessionId: string, options?: CallOptions): Promise<void> {
    await remove(this.#call(options), deleteSession, { sessionId });
  }

  /** Closes the connection. Calls that are under way get `ClosedError`, and runs go on. */
  close(): void {
    this.#connection.close();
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
