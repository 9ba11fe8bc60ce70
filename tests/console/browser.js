// A page of the console in headless Chromium, and the commands that give it something to show.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { after } from "node:test";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.env.CONTINUO_TEST_CHROMIUM });
after(() => browser.close());

/** The test fails if the page throws, breaks its content security policy or asks another host for anything. */
export async function open(t, service, path, options = {}) {
  const baseURL = `http://${service.address}`;
  const context = await browser.newContext({ baseURL, viewport: { width: 1280, height: 800 }, ...options });
  const [page, faults] = [await context.newPage(), []];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
  page.on("request", (request) => request.url().startsWith(`${baseURL}/`) || faults.push(request.url()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`/console${path}`);
  return page;
}

/** Runs a command against the service, and returns its lines of JSON. */
export async function command(service, ...args) {
  const env = { CONTINUO_SERVER: service.address, CONTINUO_JSON: "true" };
  const running = promisify(execFile)(process.env.CONTINUO_TEST_BINARY, args, { env });
  running.child.stdin.end();
  // The exit code tells how the run has ended, and any ending will do.
  const { stdout, stderr } = await running.catch((error) => error);
  assert(stdout, stderr);
  return stdout.trim().split("\n").map(JSON.parse);
}

/** Starts a run, and returns its id. */
export async function start(service, ...args) {
  return (await command(service, "run", "--detach", ...args))[0].run.id;
}

/** The same, once the run has settled. */
export async function finish(service, ...args) {
  return (await command(service, "run", ...args)).at(-1).settled.id;
}

/** The text of the answer, once its stream has ended. */
export async function wholeAnswer(page) {
  await page.locator("#answer[aria-busy=false]").waitFor();
  return page.locator("#answer").textContent();
}

export function state(page, name) {
  return page.locator("#head .badge", { hasText: name }).waitFor();
}
