import type { StandardSchemaV1 } from "@standard-schema/spec";
import { InvalidError, OutputError, UnansweredError } from "./errors.js";
import { RunState } from "./gen/continuo/v1/run_service_pb.js";
import { read } from "./payload.js";
import { refuseUnknown, type StartOptions } from "./request.js";
import type { Call } from "./retry.js";
import { unlessFailed } from "./runs.js";
import { type JsonSchema, jsonSchemaOf } from "./schema.js";
import type { Snapshot } from "./snapshot.js";

export interface OutputFormat<Parsed = unknown> {
  /** Checks the answer, and gives it its type. */
  schema: StandardSchemaV1<unknown, Parsed>;
  /** What the model is told, in place of the JSON Schema that `schema` may offer. */
  jsonSchema?: JsonSchema;
  /** The format's name. The default is `output`. */
  name?: string;
  /** Has the upstream enforce the JSON Schema, which it does only for some. By default, no. */
  strict?: boolean;
}

export interface OutputOptions<Parsed = unknown> {
  /** A Standard Schema such as Zod's, which the answer is to fit. */
  output?: StandardSchemaV1<unknown, Parsed> | OutputFormat<Parsed>;
}

/** A run that has settled without failing. */
export interface Result<Parsed = undefined> extends Snapshot {
  /** The answer as the `output` schema returned it. */
  parsed: Parsed;
}

export function outputFormat<Parsed>(
  output: OutputOptions<Parsed>["output"],
): OutputFormat<Parsed> | undefined {
  if (output === undefined || isSchema(output)) return output && { schema: output };
  if (!isSchema(output?.schema)) {
    throw new InvalidError("output is a Standard Schema, or { schema, jsonSchema } with one");
  }
  const { schema, jsonSchema, name, strict, ...unknown } = output;
  refuseUnknown(unknown);
  return { schema, jsonSchema, name, strict };
}

function isSchema(value: unknown): value is StandardSchemaV1 {
  return typeof (value as Partial<StandardSchemaV1>)?.["~standard"]?.validate === "function";
}

/** Asks the model for the format, unless the request has one of its own. */
export function formatted(request: StartOptions, output: OutputFormat | undefined): StartOptions {
  if (!output) return request;
  const text = request.options?.text as { format?: unknown } | undefined;
  if (text?.format) {
    if ((output.jsonSchema ?? output.name ?? output.strict) === undefined) return request;
    throw new InvalidError("output and options.text.format both describe the format; keep one");
  }
  const { name = "output", strict = false } = output;
  const schema = output.jsonSchema ?? jsonSchemaOf(output.schema);
  if (!schema) return request;
  const format = { type: "json_schema", name, schema, strict };
  return { ...request, options: { ...request.options, text: { ...text, format } } };
}

/** What a call returns for the run that it ends on, or else the error. */
export async function result<Parsed>(
  call: Call,
  settled: Snapshot,
  output: OutputFormat<Parsed> | undefined,
): Promise<Result<Parsed>> {
  unlessFailed(settled);
  if (!output) return settled as Result<Parsed>;
  if (settled.run.state === RunState.INPUT_REQUIRED) {
    throw new UnansweredError(settled, "no tools are set, and so there is no output to parse");
  }
  const text = await lastMessage(call, settled);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw new OutputError(settled, [{ message: "it is not JSON" }]);
  }
  const checked = await output.schema["~standard"].validate(value);
  if (checked.issues) throw new OutputError(settled, checked.issues);
  return { ...settled, parsed: checked.value };
}

/** A model may say what it is about to do before it answers, and `text` joins the two. */
async function lastMessage(call: Call, { items, text }: Snapshot): Promise<string> {
  const messages = items.filter(({ type }) => type === "message");
  if (messages.length < 2) return text;
  const { content = [] } = JSON.parse(await read(call, messages.at(-1)?.payload));
  return content.map((part: { text?: string }) => part.text ?? "").join("");
}
