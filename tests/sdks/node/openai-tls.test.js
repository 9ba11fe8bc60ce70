import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setDefaultCACertificates } from "node:tls";
import OpenAI from "openai";
import { says } from "./replies.js";
import { openai, textOf } from "./sdks.js";
import { newFolder, serve } from "./servers.js";

const ASK = { model: "gpt-5", input: "Hello" };

test("TLS works once the certificate is trusted", async (t) => {
  const folder = newFolder();
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const request =
    "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...request.split(" "), "-out", cert, "-keyout", key], { stdio: "pipe" });
  const flags = [`--tls-cert=${cert}`, `--tls-key=${key}`];
  const { service } = await serve(t, [says("In private.")], { keyed: true, flags });
  const { responses } = openai({ baseURL: service.baseURL.replace("http:", "https:") });

  await assert.rejects(responses.create(ASK, { maxRetries: 0 }), OpenAI.APIConnectionError);
  setDefaultCACertificates([readFileSync(cert)]);
  assert.equal((await responses.create(ASK)).output_text, "In private.");
  assert.equal(textOf(await Array.fromAsync(responses.stream(ASK))), "In private.");
});
