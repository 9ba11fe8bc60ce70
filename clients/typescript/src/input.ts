import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { InvalidError } from "./errors.js";
import * as pb from "./gen/continuo/v1/run_service_pb.js";

/** The answer to a tool call, or to an MCP approval request. */
export type Answer =
  | { callId: string; output: unknown }
  | { approvalRequestId: string; approve: boolean; reason?: string };

type InputItem = string | Answer | pb.Input | Record<string, unknown>;
/** A prompt, an answer, a Responses input item, or a list of those. */
export type Input = InputItem | readonly InputItem[];

type Kind = NonNullable<MessageInitShape<typeof pb.InputSchema>["kind"]>;
type Fields = Record<string, unknown>;

export function inputItems(input: Input): pb.Input[] {
  return [input].flat().map((item) => create(pb.InputSchema, { kind: kindOf(item) } as pb.Input));
}

/** The model gets a string as it is, and any other value as JSON. */
export function outputText(output: unknown): string {
  return typeof output === "string" ? output : toJson(output ?? null);
}

function kindOf(item: unknown): Kind {
  if (typeof item === "string") return { case: "text", value: item };
  if (!isObject(item)) throw new InvalidError(`input cannot hold ${String(item)}`);
  if (item instanceof Promise) throw new InvalidError("input holds a promise; await it first");
  if (item instanceof Blob || item instanceof ArrayBuffer || ArrayBuffer.isView(item)) {
    throw new InvalidError("input cannot hold a file's bytes; pass them to `attachment`");
  }
  if ("type" in item || "role" in item) return responsesItem(item);

  const fields = fieldsOf(item);
  const names = Object.keys(fields);
  if ("callId" in fields) return toolOutput(fields);
  if ("approvalRequestId" in fields) return approval(fields);
  const [only] = names.length === 1 ? names : [];
  // A reference to a stored item is the one Responses item that needs neither a type nor a role.
  if (only === "id") return responsesItem(item);
  // A `pb.Input` as Protobuf-ES spells it, and then as Protobuf's JSON does.
  const { kind } = fields;
  const known =
    only === "kind" && isObject(kind)
      ? oneOf(kind.case, kind.value)
      : only && oneOf(only, fields[only]);
  if (known) return known;
  throw new InvalidError(
    `input cannot hold { ${names.join(", ")} }: give a string, { callId, output }, ` +
      "{ approvalRequestId, approve }, a pb.Input, or a Responses item with a type or a role",
  );
}

function oneOf(name: unknown, value: unknown): Kind | undefined {
  if (typeof value === "string") {
    return name === "text" || name === "itemJson" ? { case: name, value } : undefined;
  }
  if (name === "toolOutput" && isObject(value)) return toolOutput(fieldsOf(value));
  if (name === "approval" && isObject(value)) return approval(fieldsOf(value));
  return undefined;
}

function responsesItem(item: Fields): Kind {
  if ("callId" in item || "approvalRequestId" in item) {
    throw new InvalidError(
      "an item with a type or a role is sent as it is, and so needs call_id or " +
        "approval_request_id; or give only { callId, output } or { approvalRequestId, approve }",
    );
  }
  return { case: "itemJson", value: toJson(item) };
}

function toolOutput({ callId, output, ...rest }: Fields): Kind {
  if (!isId(callId) || output === undefined || Object.keys(rest).length > 0) {
    throw new InvalidError("a tool's answer is { callId: string, output }, and nothing else");
  }
  return { case: "toolOutput", value: { callId, output: outputText(output) } };
}

function approval({ approvalRequestId, approve, reason = "", ...rest }: Fields): Kind {
  const isTyped = typeof approve === "boolean" && typeof reason === "string";
  if (!isId(approvalRequestId) || !isTyped || Object.keys(rest).length > 0) {
    throw new InvalidError(
      "an approval is { approvalRequestId: string, approve: boolean, reason?: string }",
    );
  }
  return { case: "approval", value: { approvalRequestId, approve, reason } };
}

/** An object's fields in camel case, without those that Protobuf-ES adds. */
function fieldsOf(item: Fields): Fields {
  const camel = (name: string) => name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());
  const own = Object.entries(item).filter(([name]) => !name.startsWith("$"));
  return Object.fromEntries(own.map(([name, value]) => [camel(name), value]));
}

function toJson(value: unknown): string {
  let json: string | undefined;
  try {
    json = JSON.stringify(value);
  } catch (cause) {
    throw new InvalidError(`the value cannot be written as JSON: ${cause}`, { cause });
  }
  if (json === undefined) throw new InvalidError(`a ${typeof value} cannot be written as JSON`);
  return json;
}

function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null;
}

function isId(value: unknown): value is string {
  return typeof value === "string" && value !== "";
}
