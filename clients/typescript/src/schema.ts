import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { InvalidError } from "./errors.js";

export type JsonSchema = { "~standard"?: never; [keyword: string]: unknown };

/** What the model is to write, which is the schema's input, if the schema's library can say. */
export function jsonSchemaOf(schema: StandardSchemaV1): Record<string, unknown> | undefined {
  const { jsonSchema } = schema["~standard"] as Partial<StandardJSONSchemaV1.Props>;
  try {
    return jsonSchema?.input({ target: "draft-2020-12" });
  } catch (cause) {
    throw new InvalidError(`the schema cannot be written as JSON Schema: ${cause}`, { cause });
  }
}
