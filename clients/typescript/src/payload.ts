import { ProtocolError } from "./errors.js";
import * as pb from "./gen/continuo/v1/run_service_pb.js";
import { type Call, Retry } from "./retry.js";
import { Status } from "./status.js";

const { readBlob } = pb.RunService.method;

/** A payload's JSON. A blob is fetched, and resumed by offset if the read breaks. */
export async function read(call: Call, payload: pb.Payload | undefined): Promise<string> {
  if (payload?.content.case !== "blob") return payload?.content.value ?? "";
  const blobId = payload.content.value.id;
  // It is a number if the payload has been through JSON.
  const size = BigInt(payload.content.value.size);
  const chunks: Uint8Array[] = [];
  const retry = new Retry(call);
  let offset = 0n;
  while (offset < size) {
    try {
      const replies = call.connection.messages(readBlob, { blobId, offset }, call.signal);
      for await (const { data } of replies) {
        chunks.push(data);
        offset += BigInt(data.length);
        retry.progressed();
      }
      if (offset < size) throw new Status("the blob ended early");
    } catch (error) {
      await retry.backOff(error);
    }
  }
  if (offset !== size) throw new ProtocolError("the server sent a blob of the wrong size");
  return Buffer.concat(chunks).toString();
}

export async function readObject(
  call: Call,
  payload: pb.Payload,
): Promise<Record<string, unknown>> {
  return JSON.parse(await read(call, payload));
}

export async function readObjects(
  call: Call,
  payloads: pb.Payload[],
): Promise<Record<string, unknown>[]> {
  const objects = [];
  for (const payload of payloads) objects.push(await readObject(call, payload));
  return objects;
}
