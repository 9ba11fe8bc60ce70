// The real binary, as a simulator and as a service. Each ends with the test `t` that started it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

const PATIENCE = 90_000;
export const KEY = "the-right-key";

const folders = mkdtempSync(join(tmpdir(), "continuo-node-"));
process.on("exit", () => rmSync(folders, { recursive: true }));

export function newFolder(files = {}) {
  const folder = mkdtempSync(join(folders, "test-"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return folder;
}

export async function waitUntil(condition) {
  const limit = Date.now() + PATIENCE;
  while (!(await condition())) {
    assert(Date.now() < limit, `this never held: ${condition}`);
    await setTimeout(20);
  }
}

/** Runs a command until `kill` is called, or the test ends or outlasts all patience. */
export function launch(t, command, args, options) {
  const child = spawn(command, args, { timeout: 2 * PATIENCE, killSignal: "SIGKILL", ...options });
  const exited = once(child, "exit");
  const kill = () => {
    child.kill("SIGKILL");
    return exited;
  };
  t.after(kill);
  return { child, kill };
}

/** Resolves once the binary has printed its address. */
async function continuo(t, cwd, args) {
  const options = { cwd, env: { CONTINUO_LOG: "error" }, stdio: ["ignore", "pipe", "inherit"] };
  const { child, kill } = launch(t, process.env.CONTINUO_TEST_BINARY, args, options);
  for await (const line of createInterface(child.stdout)) {
    return { address: line.match(/127\.0\.0\.1:\d+/)[0], kill };
  }
  assert.fail(`continuo ${args.join(" ")} did not start`);
}

async function simulate(t, script) {
  const folder = newFolder({ "script.json": JSON.stringify(script) });
  const args = ["simulate", "--listen=127.0.0.1:0", "--script=script.json"];
  const { address } = await continuo(t, folder, args);
  const control = async (path) => (await fetch(`http://${address}/simulator/${path}`)).json();
  const order = (path) => fetch(`http://${address}/simulator/${path}`, { method: "POST" });
  return {
    baseURL: `http://${address}/v1`,
    counts: () => control("counts"),
    responses: () => control("responses"),
    requests: async () => (await control("responses")).map((it) => it.request),
    waitAtGate: () => waitUntil(async () => (await control("gates/gate")).held),
    openGate: (name = "gate") => order(`gates/${name}/open`),
    cutStreams: () => order("cut"),
    /** The whole text of the one response, which shows that it was billed once. */
    async onlyText() {
      const responses = await control("responses");
      assert.equal(responses.length, 1);
      return responses[0].text;
    },
  };
}

/** A service in front of `upstream`. It keeps its address and its store across a crash. */
export async function serveOn(
  t,
  upstream,
  { keyed = false, config = "", files = {}, flags = [] } = {},
) {
  const tenant = keyed ? '[tenants.team]\nkeys = [{ file = "keys" }]\n' : "";
  const folder = newFolder({ "continuo.toml": config + tenant, keys: KEY, ...files });
  const start = (address) =>
    continuo(t, folder, [
      "serve",
      `--listen=${address}`,
      `--base-url=${upstream.baseURL}`,
      "--config=continuo.toml",
      "--min-free-space=32MiB",
      ...flags,
    ]);
  let running = await start("127.0.0.1:0");
  return {
    baseURL: `http://${running.address}/v1`,
    address: running.address,
    async crashAndRestart(meanwhile = () => {}) {
      await running.kill();
      await meanwhile();
      running = await start(running.address);
    },
  };
}

/** A service in front of a simulator that gives these replies. */
export async function serve(t, replies, { dialect, rules, ...options } = {}) {
  const upstream = await simulate(t, { dialect, rules, replies });
  return { upstream, service: await serveOn(t, upstream, options) };
}
