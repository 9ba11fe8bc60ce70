import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { InvalidError } from "./errors.js";
import { outputText } from "./input.js";
import type { CallOptions, StartOptions } from "./request.js";
import { type JsonSchema, jsonSchemaOf } from "./schema.js";

type Schema<Arguments> = StandardSchemaV1<unknown, Arguments> &
  StandardJSONSchemaV1<unknown, Arguments>;

export interface ToolContext extends CallOptions {
  /** The same if a crash has the call repeated, so it can serve as an idempotency key. */
  readonly callId: string;
}

/** A function that the model may call. */
export interface Tool<Arguments = unknown> {
  description?: string;
  /** A Standard Schema such as Zod's, which also checks the arguments, or plain JSON Schema. */
  parameters?: Schema<Arguments> | JsonSchema;
  /** `false` if the agent or the options already describe the function to the model. */
  declare?: boolean;
  /** Whether the approver is asked before each call. */
  needsApproval?: boolean;
  /** The model gets a string as it is and any other value as JSON. It is also told of an error. */
  execute(input: Arguments, context: ToolContext): unknown;
}

/** Gives `execute` the type that `parameters` describes. */
export function tool<Arguments>(definition: Tool<Arguments>): Tool<Arguments> {
  return definition;
}

/** A call that waits for a yes or a no. */
export interface ApprovalRequest {
  /** The id of the function call, or of the MCP approval request. */
  id: string;
  /** The MCP server; empty for one of your own functions. */
  serverLabel: string;
  name: string;
  /** JSON. */
  arguments: string;
}

export interface ToolOptions {
  /** The functions that the model may call, by name. */
  tools?: Record<string, Tool>;
  /** Decides on MCP calls and on functions that need approval. Without it, those end the loop. */
  approver?: (request: ApprovalRequest) => boolean | Promise<boolean>;
  /** Whether every function needs approval. */
  needsApproval?: boolean;
  /** How many times the loop answers the model before it throws `UnansweredError`: 10. */
  maxRounds?: number;
}

/** Describes the functions to the model. */
export function declared(request: StartOptions, tools: Record<string, Tool> = {}): StartOptions {
  const declarations = Object.entries(tools)
    .filter(([, { declare = true }]) => declare)
    .map(([name, { description, parameters = { type: "object", properties: {} } }]) => {
      const schema = parameters["~standard"]
        ? jsonSchemaOf(parameters as Schema<unknown>)
        : parameters;
      if (!schema) throw new InvalidError(`the parameters of ${name} offer no JSON Schema`);
      return { type: "function", name, description, parameters: schema };
    });
  if (declarations.length === 0) return request;
  return { ...request, extraTools: [request.extraTools ?? [], declarations].flat() };
}

/** Calls the function, and returns what the model is to be told. */
export async function execute(
  named: Tool,
  json: string,
  { signal, callId }: ToolContext,
): Promise<string> {
  // The id is not enumerable, so that a function can pass its context on as a call's options.
  const context = Object.defineProperty({ signal, callId }, "callId", { enumerable: false });
  try {
    return outputText(await named.execute(await parse(named, json), context));
  } catch (error) {
    return `Error: ${error instanceof Error ? error.message : String(error)}`;
  }
}

async function parse({ parameters }: Tool, json: string): Promise<unknown> {
  // Some models send nothing at all to a function without parameters.
  const value: unknown = JSON.parse(json || "{}");
  const checked = await parameters?.["~standard"]?.validate(value);
  if (checked?.issues) throw new Error(`invalid arguments: ${JSON.stringify(checked.issues)}`);
  return checked ? checked.value : value;
}
