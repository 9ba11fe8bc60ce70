import type { status } from "@grpc/grpc-js";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { RunState } from "./gen/continuo/v1/run_service_pb.js";
import type { Snapshot } from "./snapshot.js";

/** The base of this package's errors. An aborted call throws its signal's reason instead. */
export class ContinuoError extends Error {
  override name = "ContinuoError";

  /** `JSON.stringify` would leave out the message. */
  toJSON(): object {
    return { ...this, message: this.message };
  }
}

/** A setting or a request is wrong, and nothing was sent. */
export class InvalidError extends ContinuoError {
  override name = "InvalidError";
}

/** The server refused the call, and would refuse it again. */
export class RefusedError extends ContinuoError {
  override name = "RefusedError";

  constructor(
    message: string,
    /** The gRPC status code, such as `NOT_FOUND`. */
    readonly code: keyof typeof status,
    /** The server's stable name for the cause; empty if the refusal came from a proxy. */
    readonly reason: string,
  ) {
    super(`${message} (${reason || code})`);
  }
}

/** The server stayed unreachable or overloaded for as long as the client retries. */
export class UnavailableError extends ContinuoError {
  override name = "UnavailableError";

  constructor(
    message: string,
    /** Where to carry on, if the call was about a run. The run itself is unaffected. */
    readonly resumeToken: string | undefined,
  ) {
    super(message);
  }
}

/** A start failed after the server may have received it. */
export class StartUnconfirmedError extends ContinuoError {
  override name = "StartUnconfirmedError";

  constructor(
    /** The same request with this id gets the run if it exists, and starts it otherwise. */
    readonly requestId: string,
    cause: Error,
  ) {
    super(`the run with request id ${requestId} may have started: ${cause.message}`, { cause });
  }
}

/** The run settled as FAILED, INCOMPLETE or CANCELLED. */
export class RunFailedError extends ContinuoError {
  override name = "RunFailedError";
  /** The stable name of its failure; empty if it was cancelled. */
  readonly reason: string;

  constructor(
    /** The run and all its partial output. */
    readonly snapshot: Snapshot,
  ) {
    const { id, state, failure } = snapshot.run;
    const cause = failure ? `: ${failure.message} (${failure.reason})` : "";
    super(`run ${id} is ${RunState[state]}${cause}`);
    this.reason = failure?.reason ?? "";
  }
}

/** A run asked for input that the client did not give. */
export class UnansweredError extends ContinuoError {
  override name = "UnansweredError";

  constructor(
    readonly snapshot: Snapshot,
    why: string,
  ) {
    super(`run ${snapshot.run.id} needs input, but ${why}`);
  }
}

/** The run completed, but its answer does not fit the `output` schema. */
export class OutputError extends ContinuoError {
  override name = "OutputError";
  /** What is wrong, and where in the answer. */
  readonly issues: { message: string; path: PropertyKey[] }[];

  constructor(
    readonly snapshot: Snapshot,
    issues: readonly StandardSchemaV1.Issue[],
  ) {
    // A library's own issues may hold anything, even what JSON cannot.
    const plain = issues.map(({ message, path = [] }) => ({
      message,
      path: Array.from(path, (step) => (typeof step === "object" ? step.key : step)),
    }));
    const causes = plain.map(({ message, path }) =>
      path.length > 0 ? `${path.map(String).join(".")}: ${message}` : message,
    );
    super(`the answer of run ${snapshot.run.id} does not fit the schema: ${causes.join("; ")}`);
    this.issues = plain;
  }
}

/** The client was closed. Its runs go on. */
export class ClosedError extends ContinuoError {
  override name = "ClosedError";
}

/** The server's reply breaks the contract. */
export class ProtocolError extends ContinuoError {
  override name = "ProtocolError";
}
