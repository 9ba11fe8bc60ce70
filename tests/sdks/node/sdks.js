// The two SDKs, with nothing changed but the base URL and the key.

import { createOpenAI } from "@ai-sdk/openai";
import OpenAI from "openai";
import { KEY } from "./servers.js";

export const openai = ({ baseURL }, apiKey = KEY) => new OpenAI({ baseURL, apiKey });

/** The settings that each of Vercel's calls starts from. */
export const vercel = ({ baseURL }, model = "gpt-5") => ({
  model: createOpenAI({ baseURL, apiKey: KEY })(model),
  telemetry: { isEnabled: false },
});

/** The text of OpenAI's events. */
export const textOf = (events) =>
  events
    .filter((event) => event.type === "response.output_text.delta")
    .map((event) => event.delta)
    .join("");

/** Reads one of OpenAI's streams to its tenth word, and leaves it open. */
export async function readToGate(stream) {
  const iterator = stream[Symbol.asyncIterator]();
  const head = [];
  while (head.filter((event) => event.type === "response.output_text.delta").length < 10) {
    head.push((await iterator.next()).value);
  }
  return { id: head[0].response.id, head, rest: { [Symbol.asyncIterator]: () => iterator } };
}

/** The text and the errors of `streamText`, which does not throw them. */
export async function readParts(result) {
  const parts = await Array.fromAsync(result.stream);
  const ofType = (type) => parts.filter((part) => part.type === type);
  const deltas = ofType("text-delta").map((part) => part.text);
  return { text: deltas.join(""), errors: ofType("error").map((part) => part.error) };
}
