import { RunFailedError } from "./errors.js";
import type * as pb from "./gen/continuo/v1/run_service_pb.js";
import { askerOf, type ToolLoop } from "./loop.js";
import { type OutputFormat, type Result, result } from "./output.js";
import type { Call } from "./retry.js";
import { hasFailed, poll, required, start } from "./runs.js";
import { textOf, updates } from "./updates.js";

/** One step of a run. */
export interface Update {
  /** The next piece of the answer; empty on other kinds of update. */
  text: string;
  /** Resumes just after this update; `undefined` on the last one of a run. */
  resumeToken: string | undefined;
  /** Counts from 1 in each run. */
  sequence: number;
  kind: pb.Update["kind"];
}

/**
 * A run's updates, each once and in order, whatever happens to the connection. If the run failed,
 * stopped short or was cancelled, `RunFailedError` follows the last one.
 * With a tool loop, it has those of every round, and of every failed try at one.
 *
 * Leaving a loop closes its connection, and a later loop carries on from there.
 */
export class RunStream<Parsed = undefined> implements AsyncIterable<Update> {
  readonly #call: Call;
  readonly #loop: ToolLoop | undefined;
  readonly #output: OutputFormat<Parsed> | undefined;
  /** The request until it has started, and then the position. */
  #source: pb.StartRunRequest | string;
  /** The run at that position, once its last update has been read. */
  #settled: pb.Run | undefined;
  #isOver = false;

  constructor(
    call: Call,
    source: pb.StartRunRequest | string,
    loop?: ToolLoop,
    output?: OutputFormat<Parsed>,
  ) {
    this.#call = call;
    this.#source = source;
    this.#loop = loop;
    this.#output = output;
  }

  /** Names the updates that are yet to be read; `undefined` before the start and at the end. */
  get resumeToken(): string | undefined {
    return typeof this.#source === "string" && !this.#isOver ? this.#source : undefined;
  }

  /** Reads past the updates that are left, and returns what `run` would have. */
  async result(): Promise<Result<Parsed>> {
    for await (const _ of this);
    return result(this.#call, await poll(this.#call, required(this.#settled).id), this.#output);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Update, void> {
    if (typeof this.#source !== "string") {
      this.#source = (await start(this.#call, this.#source)).resumeToken;
    }
    while (!this.#isOver) {
      if (this.#settled) await this.#moveOn(this.#settled);
      else yield* this.#follow(this.#source);
    }
    if (this.#settled && hasFailed(this.#settled)) {
      // This stream may have begun in the middle, so only the server has all the output.
      throw new RunFailedError(await poll(this.#call, this.#settled.id));
    }
  }

  async *#follow(position: string): AsyncGenerator<Update, void> {
    for await (const update of updates(this.#call, position)) {
      const { kind, sequence } = update;
      const resumeToken = update.resumeToken || undefined;
      this.#source = resumeToken ?? this.#source;
      if (kind.case === "settled") {
        this.#settled = kind.value;
        this.#isOver = !(this.#loop && askerOf(kind.value));
      }
      yield { text: textOf(update), resumeToken, sequence: Number(sequence), kind };
    }
  }

  async #moveOn(settled: pb.Run): Promise<void> {
    const next = await this.#loop?.successor(settled);
    if (next) [this.#source, this.#settled] = [next, undefined];
    else this.#isOver = true;
  }
}
