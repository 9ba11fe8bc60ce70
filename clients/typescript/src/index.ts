export { Client, type RunFilter, type RunOptions } from "./client.js";
export * from "./errors.js";
export * as pb from "./gen/continuo/v1/run_service_pb.js";
export { RunState } from "./gen/continuo/v1/run_service_pb.js";
export type { CallOptions, Input, StartOptions } from "./request.js";
export type { Settings } from "./settings.js";
export type { Snapshot } from "./snapshot.js";
export type { RunStream, Update } from "./stream.js";
export { type ApprovalRequest, type Tool, type ToolOptions, tool } from "./tools.js";
