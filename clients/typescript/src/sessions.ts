import { randomUUID } from "node:crypto";
import { create } from "@bufbuild/protobuf";
import * as pb from "./gen/continuo/v1/run_service_pb.js";
import { type Input, inputItems } from "./input.js";
import { pages } from "./lists.js";
import { readObject, readObjects } from "./payload.js";
import type { CallOptions } from "./request.js";
import { type Call, Retry } from "./retry.js";
import { required, uploadMs } from "./runs.js";

const methods = pb.RunService.method;

/** A Responses input or output item. */
type Item = Record<string, unknown>;

export interface NewSession extends CallOptions {
  /** The same id with the same labels and items gives the same session. By default, a random one. */
  id?: string;
  labels?: Record<string, string>;
  /** The history to begin with. */
  items?: Input;
}

export interface TranscriptEntry {
  item: Item;
  /** The run that added the item; empty if it was imported. */
  runId: string;
  /** The `afterRunId` that replaces the item's turn and all that follows it. */
  afterRunId: string;
}

/** The input of a run that has not settled. */
export interface Question {
  runId: string;
  items: Item[];
}

/** All that a chat needs to show a conversation. */
export interface Transcript {
  session: pb.Session;
  /** The history, oldest first. */
  entries: TranscriptEntry[];
  /** The live run's question, and then those of the enqueued runs. */
  questions: Question[];
}

export async function createSession(
  call: Call,
  { id, labels, items = [] }: NewSession,
): Promise<pb.Session> {
  const request = create(pb.CreateSessionRequestSchema, {
    // Left to the server, a retry would make a second session.
    sessionId: id || randomUUID(),
    labels,
    items: inputItems(items),
  });
  const extraMs = uploadMs(pb.CreateSessionRequestSchema, request);
  return required((await new Retry(call).unary(methods.createSession, request, extraMs)).session);
}

export async function* history(call: Call, sessionId: string): AsyncGenerator<Item, void> {
  for await (const page of sessionPages(call, sessionId)) {
    for (const payload of page.items) yield await readObject(call, payload);
  }
}

export async function transcript(call: Call, sessionId: string): Promise<Transcript> {
  let session: pb.Session | undefined;
  const entries: TranscriptEntry[] = [];
  const questions: Question[] = [];
  for await (const page of sessionPages(call, sessionId)) {
    session = page.session;
    for (const [index, payload] of page.items.entries()) {
      const { runId, afterRunId } = required(page.origins[index]);
      entries.push({ item: await readObject(call, payload), runId, afterRunId });
    }
    for (const { runId, items } of page.questions) {
      questions.push({ runId, items: await readObjects(call, items) });
    }
  }
  return { session: required(session), entries, questions };
}

function sessionPages(call: Call, sessionId: string): AsyncGenerator<pb.GetSessionResponse, void> {
  return pages((pageToken) => new Retry(call).unary(methods.getSession, { sessionId, pageToken }));
}
