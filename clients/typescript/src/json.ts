import { isMessage } from "@bufbuild/protobuf";
import { TimestampSchema, timestampDate } from "@bufbuild/protobuf/wkt";

/** Lets `JSON.stringify` write a reply, which it otherwise refuses for its BigInts. */
export function serializable<T>(value: T): T {
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return value;
  let hasBigInt = false;
  for (const field of Object.values(value)) {
    if (typeof field === "bigint") hasBigInt = true;
    else serializable(field);
  }
  // Not enumerable, so that the message still compares and clones as a plain one.
  return hasBigInt ? Object.defineProperty(value, "toJSON", { value: toJSON }) : value;
}

function toJSON(this: object): unknown {
  if (isMessage(this, TimestampSchema)) return timestampDate(this).toISOString();
  // They count tokens, bytes and items, and so stay far below 2^53.
  const plain = (field: unknown) => (typeof field === "bigint" ? Number(field) : field);
  return Object.fromEntries(Object.entries(this).map(([name, field]) => [name, plain(field)]));
}
