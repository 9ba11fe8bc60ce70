import type * as pb from "./gen/continuo/v1/run_service_pb.js";

/** A run and all its output at one moment. */
export interface Snapshot {
  run: pb.Run;
  /** The answer so far. */
  text: string;
  items: pb.Item[];
  /** The calls that an INPUT_REQUIRED run waits on. */
  pending: pb.Item[];
  /** The tokens of this run and of all the tool rounds that led to it, once known. */
  usage: pb.Usage | undefined;
  /** Names the position just after this output; `undefined` once the run has settled. */
  resumeToken: string | undefined;
  /** The pause that the server suggests before the next poll. */
  retryAfterMs: number;
}
