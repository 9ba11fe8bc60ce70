import assert from "node:assert/strict";
import { test } from "node:test";
import OpenAI from "openai";
import { FAILS, GATED, says } from "./replies.js";
import { openai, readToGate } from "./sdks.js";
import { serve } from "./servers.js";

const ASK = { model: "gpt-5", input: "Hello" };

const raises = (promise, kind, members) =>
  assert.rejects(promise, (error) => {
    assert.equal(error.constructor, kind, error);
    for (const [name, value] of Object.entries(members)) assert.equal(error[name], value);
    return true;
  });

test("the service's refusals raise the usual classes", async (t) => {
  const { service } = await serve(t, [says("Hi."), GATED], { keyed: true });
  const { responses, conversations } = openai(service);

  await raises(openai(service, "wrong").responses.create(ASK), OpenAI.AuthenticationError, {
    code: "invalid_api_key",
  });
  await raises(responses.create({ ...ASK, input: 7 }), OpenAI.BadRequestError, { param: "input" });
  await raises(responses.retrieve("resp_unknown"), OpenAI.NotFoundError, {
    code: "response_not_found",
  });
  await raises(
    responses.create({ ...ASK, previous_response_id: "resp_unknown" }),
    OpenAI.BadRequestError,
    {
      code: "previous_response_not_found",
    },
  );

  const once = { headers: { "Idempotency-Key": "once" } };
  await responses.create(ASK, once);
  await raises(responses.create({ ...ASK, input: "Bye" }, once), OpenAI.UnprocessableEntityError, {
    code: "request_id_reused",
  });

  const turn = { ...ASK, background: true, conversation: (await conversations.create()).id };
  await responses.create(turn);
  await raises(responses.create(turn, { maxRetries: 0 }), OpenAI.ConflictError, {
    code: "conversation_locked",
  });
});

for (const [status, code, kind] of [
  [400, "context_length_exceeded", OpenAI.BadRequestError],
  [404, "model_not_found", OpenAI.NotFoundError],
  [429, "insufficient_quota", OpenAI.RateLimitError],
]) {
  test(`an upstream's ${code} raises ${kind.name}`, async (t) => {
    const { service } = await serve(t, [{ refuse: { status, code } }]);
    await raises(openai(service).responses.create(ASK), kind, { status, code });
  });
}

test("a failure after billing raises, and is not repeated", async (t) => {
  const { service, upstream } = await serve(t, [FAILS]);

  await raises(openai(service).responses.create(ASK), OpenAI.InternalServerError, {
    code: "server_error",
  });
  assert.equal((await upstream.counts()).creates, 1);
});

for (const helper of ["create", "stream"]) {
  test(`a stream from ${helper} raises when the response fails`, async (t) => {
    const { service, upstream } = await serve(t, [{ ...FAILS, ...GATED }]);
    const { rest } = await readToGate(
      await openai(service).responses[helper]({ ...ASK, stream: true }),
    );
    const raised = raises(Array.fromAsync(rest), OpenAI.APIError, { code: "server_error" });

    await upstream.openGate();
    await raised;
  });
}
