import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { Client as Channel, type ServiceError } from "@grpc/grpc-js";
import { ClosedError } from "./errors.js";
import { serializable } from "./json.js";
import type { Config } from "./settings.js";
import { Status } from "./status.js";

export type Method<I extends DescMessage, O extends DescMessage> = DescMethod & {
  input: I;
  output: O;
};

const CHANNEL_OPTIONS = {
  // Otherwise a new channel would inherit the dead connection of the one that it replaces.
  "grpc.use_local_subchannel_pool": 1,
  // The client has its own backoff, and gRPC's would add up to two minutes to it.
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1000,
  "grpc.dns_min_time_between_resolutions_ms": 1000,
};

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** The channel that a client's calls share, and its replacement when it falls silent. */
export class Connection {
  /** Whether a server has ever replied, which tells an outage from a wrong address. */
  hasAnswered = false;
  #channel: Channel | undefined;
  #isClosed = false;
  readonly #cancellers = new Set<() => void>();

  constructor(readonly config: Config) {}

  /** Throws if a call is not to go on. */
  check(signal: AbortSignal | undefined): void {
    signal?.throwIfAborted();
    if (this.#isClosed) throw new ClosedError("the client is closed");
  }

  close(): void {
    this.#isClosed = true;
    for (const cancel of this.#cancellers) cancel();
    this.#channel?.close();
  }

  /** One try at a unary RPC, whose reply is on the wire a stream of one message. */
  async unary<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    signal: AbortSignal | undefined,
    extraMs: number,
  ): Promise<MessageShape<O>> {
    let reply: MessageShape<O> | undefined;
    for await (const message of this.messages(method, request, signal, extraMs)) reply = message;
    if (!reply) throw new Status("the reply was empty");
    return reply;
  }

  /** The messages of one try, each of which may take `extraMs` beyond the idle limit. */
  async *messages<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    signal: AbortSignal | undefined,
    extraMs = 0,
  ): AsyncGenerator<MessageShape<O>> {
    this.check(signal);
    const { authority, credentials, metadata, idleLimitMs } = this.config;
    const encoded = toBinary<I>(method.input, create<I>(method.input, request));
    this.#channel ??= new Channel(`dns:${authority}`, credentials, CHANNEL_OPTIONS);
    const channel = this.#channel;
    const rpc = channel.makeServerStreamRequest(
      `/${method.parent.typeName}/${method.name}`,
      (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length),
      (bytes) => serializable(fromBinary<O>(method.output, bytes)),
      encoded,
      metadata,
    );
    // Cancelling emits an error, by when nobody may be reading.
    rpc.on("error", () => {});
    const cancel = () => rpc.cancel();
    this.#cancellers.add(cancel);
    signal?.addEventListener("abort", cancel);

    const limitMs = Math.min(idleLimitMs + extraMs, LONGEST_TIMER_MS);
    let silence: Status | undefined;
    const giveUp = () => {
      silence = new Status(`no answer for ${Math.round(limitMs)} ms`);
      cancel();
      this.#discard(channel);
    };

    const replies = rpc[Symbol.asyncIterator]();
    try {
      for (;;) {
        const timer = setTimeout(giveUp, limitMs);
        const next = await replies
          .next()
          .catch((error: ServiceError) => {
            const status = silence ?? Status.of(error);
            this.hasAnswered ||= status.isAnswer;
            throw status;
          })
          .finally(() => clearTimeout(timer));
        if (next.done) return;
        this.hasAnswered = true;
        yield next.value;
      }
    } finally {
      cancel();
      this.#cancellers.delete(cancel);
      signal?.removeEventListener("abort", cancel);
    }
  }

  /** A channel reconnects only once its socket fails, which a lost peer may never cause. */
  #discard(channel: Channel): void {
    // Of all the calls that notice, only the first replaces it.
    if (this.#channel !== channel) return;
    this.#channel = undefined;
    channel.close();
  }
}
