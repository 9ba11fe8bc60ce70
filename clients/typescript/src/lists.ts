import type { MessageInitShape } from "@bufbuild/protobuf";
import * as pb from "./gen/continuo/v1/run_service_pb.js";
import { type Call, Retry } from "./retry.js";

const methods = pb.RunService.method;

/** Fetches each page as it is read. */
export async function* pages<Page extends { nextPageToken: string }>(
  fetchPage: (pageToken: string) => Promise<Page>,
): AsyncGenerator<Page, void> {
  let pageToken = "";
  do {
    const page = await fetchPage(pageToken);
    yield page;
    pageToken = page.nextPageToken;
  } while (pageToken);
}

export async function* listRuns(
  call: Call,
  filter: MessageInitShape<typeof pb.ListRunsRequestSchema>,
): AsyncGenerator<pb.Run, void> {
  const fetchPage = (pageToken: string) =>
    new Retry(call).unary(methods.listRuns, { ...filter, pageToken });
  for await (const page of pages(fetchPage)) yield* page.runs;
}

export async function* listSessions(
  call: Call,
  filter: MessageInitShape<typeof pb.ListSessionsRequestSchema>,
): AsyncGenerator<pb.Session, void> {
  const fetchPage = (pageToken: string) =>
    new Retry(call).unary(methods.listSessions, { ...filter, pageToken });
  for await (const page of pages(fetchPage)) yield* page.sessions;
}
