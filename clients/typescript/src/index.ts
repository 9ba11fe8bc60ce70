export {
  type Attachment,
  type AttachmentOptions,
  attachment,
  type FileSource,
} from "./attachment.js";
export {
  type CancelOptions,
  Client,
  type FollowOptions,
  type RunFilter,
  type RunOptions,
  type SessionFilter,
  type UsageFilter,
} from "./client.js";
export type { Description } from "./description.js";
export * from "./errors.js";
export * as pb from "./gen/continuo/v1/run_service_pb.js";
export { RunState } from "./gen/continuo/v1/run_service_pb.js";
export type { Answer, Input } from "./input.js";
export type { OutputFormat, OutputOptions, Result } from "./output.js";
export type { Period } from "./period.js";
export { type CallOptions, SESSION_START, type StartOptions } from "./request.js";
export type { NewSession, Question, Transcript, TranscriptEntry } from "./sessions.js";
export type { Settings } from "./settings.js";
export type { Snapshot } from "./snapshot.js";
export type { RunStream, Update } from "./stream.js";
export {
  type ApprovalRequest,
  type Tool,
  type ToolContext,
  type ToolOptions,
  tool,
} from "./tools.js";
