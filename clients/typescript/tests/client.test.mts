// What needs no server. ../../conformance has the rest.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import { inspect } from "node:util";
import { Client, ClosedError, InvalidError } from "continuo";

const invalid = (cause: RegExp) => (error: unknown) =>
  error instanceof InvalidError && cause.test(error.message) && !inspect(error).includes("secret");

test("good addresses are accepted", () => {
  for (const address of ["127.0.0.1:7", " localhost\n", "[::1]:7", "HTTPS://localhost/"]) {
    assert.doesNotThrow(() => new Client(address), address);
  }
});

test("bad addresses are refused without being repeated", () => {
  for (const address of ["", "7", ":7", "a:b", "a b", "ftp://a", "a/v1", "me:secret@a:7"]) {
    assert.throws(() => new Client(address), invalid(/host:port/), address);
  }
});

test("bad settings are named", () => {
  const notPem = "/dev/null";
  for (const [settings, cause] of [
    [{ apiKey: "secret\nsecret" }, /printable/],
    [{ tenant: "two\nlines" }, /tenant/],
    [{ caFile: "missing.pem" }, /cannot read missing.pem/],
    [{ caFile: notPem }, /no PEM CERTIFICATE/],
    [{ certFile: notPem }, /go together/],
    [{ idleLimitMs: 0 }, /idleLimitMs/],
    [{ apikey: "secret" }, /takes no apikey/],
  ] as const) {
    assert.throws(() => new Client("localhost", settings as object), invalid(cause));
  }
});

test("nothing in a request is dropped", async () => {
  const client = new Client();
  await assert.rejects(client.run("Hello", { sesion: "chat" } as object), invalid(/sesion/));
  await assert.rejects(client.run("Hello", { resumeToken: "a" } as object), invalid(/input/));
  await assert.rejects(client.run("Hello", { tools: [] } as object), invalid(/maps names/));
  await assert.rejects(client.wait("token", { input: "Hello" } as object), invalid(/input/));
  assert.throws(() => client.stream("Hello", { ifBusy: "wait" } as object), invalid(/ifBusy/));
  assert.throws(() => client.resume("token", { maxAttempts: 2 }), invalid(/maxAttempts/));
  await assert.rejects(client.start("Hello", { tools: {} } as object), invalid(/tools/));
  assert.throws(() => client.resume(""), invalid(/no resume token/));
});

test("a time that is not a valid Date is named", async () => {
  const client = new Client();
  await assert.rejects(client.getUsage({ since: new Date("soon") }), invalid(/since/));
  await assert.rejects(client.listRuns({ until: "2030-01-01" } as object).next(), invalid(/until/));
});

test("an aborted call throws its signal's reason", async () => {
  const reason = new Error("enough");
  const signal = AbortSignal.abort(reason);
  await assert.rejects(new Client().run("Hello", { signal }), (error) => error === reason);
});

test("a closed client stays closed", async () => {
  const client = new Client();
  client.close();
  await assert.rejects(client.listAgents(), ClosedError);
});

test("CommonJS can require the package", () => {
  assert.equal(createRequire(import.meta.url)("continuo").Client, Client);
});
