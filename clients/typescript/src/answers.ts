import { create } from "@bufbuild/protobuf";
import * as pb from "./gen/continuo/v1/run_service_pb.js";
import { type Input, inputItems } from "./input.js";
import { type Call, Retry } from "./retry.js";
import { uploadMs } from "./runs.js";

const methods = pb.RunService.method;

export function getAnswer(call: Call, runId: string): Promise<pb.GetAnswerResponse> {
  return new Retry(call, runId).unary(methods.getAnswer, { runId });
}

export async function saveAnswers(call: Call, runId: string, answers: Input): Promise<void> {
  const request = create(pb.SaveAnswersRequestSchema, { runId, answers: inputItems(answers) });
  const extraMs = uploadMs(pb.SaveAnswersRequestSchema, request);
  await new Retry(call, runId).unary(methods.saveAnswers, request, extraMs);
}

export async function dismiss(call: Call, runId: string): Promise<void> {
  await new Retry(call, runId).unary(methods.dismissCalls, { runId });
}
