// The page of one run: its answer through reloads and restarts, and what can be done from there.

import assert from "node:assert/strict";
import { test } from "node:test";
import { KEY, serve, waitUntil } from "../sdks/node/servers.js";
import { command, finish, open, start, state, wholeAnswer } from "./browser.js";

const gate = (name, deltas) => ({ name, at: { deltas } });
const approval = (name) => ({ approval: { server_label: "mail", name, arguments: '{"to": "team"}' } });

test("a newcomer's answer outlasts a reload and a restart, and has every word once", async (t) => {
  const gates = [gate("gate", 50), gate("second", 100), gate("third", 150)];
  const { upstream, service } = await serve(t, [{ output: [{ words: 200 }], gates }]);
  const page = await open(t, service, "");
  const words = async () => (await page.locator("#answer").textContent()).trim().split(/\s+/).length;
  await page.getByRole("link", { name: "Start one now" }).click();
  await page.getByRole("button", { name: "Start a run" }).click();
  await waitUntil(async () => (await words()) === 50);

  await page.reload();
  await upstream.openGate();
  await waitUntil(async () => (await words()) === 100);
  await service.crashAndRestart(async () => {
    await page.locator("#offline").waitFor();
    await upstream.openGate("second");
  });
  await waitUntil(async () => (await words()) === 150);
  await upstream.openGate("third");

  assert.equal(await wholeAnswer(page), await upstream.onlyText());
  await state(page, "Completed");
  await page.locator("#offline").waitFor({ state: "hidden" });
  const events = await page.locator(".waterfall strong").allTextContents();
  assert.deepEqual(events, ["Stored", "Generation", "First token", "Taken over", "Recovered", "Settled"]);
});

test("a run is cancelled with the keyboard alone, while the page renews itself", async (t) => {
  const { upstream, service } = await serve(t, [{ output: [{ words: 20 }], gates: [gate("gate", 5)] }]);
  const page = await open(t, service, `/runs/${await start(service, "Hello")}`);
  const isOnCancel = () => page.evaluate(() => document.activeElement.id === "cancel");
  for (let presses = 0; !(await isOnCancel()); presses++) {
    assert(presses < 10);
    await page.keyboard.press("Tab");
  }
  await state(page, "Running");
  await page.waitForResponse(/status$/);
  await page.keyboard.press("Enter");

  await state(page, "Cancelled");
  await waitUntil(async () => (await upstream.counts()).cancels === 1);
});

test("the last decision about a run's calls starts the next run", async (t) => {
  const replies = [{ output: [approval("send"), approval("erase")] }, { output: [{ text: "Sent." }] }];
  const { upstream, service } = await serve(t, replies);
  const asker = await finish(service, "Write to the team");
  const page = await open(t, service, `/runs/${asker}`);
  await page.getByRole("button", { name: "Approve" }).first().click();
  await waitUntil(async () => (await page.getByLabel("Reason").count()) === 1);
  await page.getByLabel("Reason").fill("Keep it");
  await page.getByLabel("Reason").press("Enter");
  await page.getByRole("button", { name: "Deny" }).click();

  await state(page, "Completed");
  assert.equal(await wholeAnswer(page), "Sent.");
  const answers = (await upstream.requests())[1].input.filter((it) => it.type === "mcp_approval_response");
  assert.deepEqual(
    answers.map((it) => [it.approve, it.reason ?? ""]),
    [
      [true, ""],
      [false, "Keep it"],
    ],
  );
  await page.getByRole("link", { name: asker, exact: true }).click();
  await page.getByText("It has been answered by").waitFor();
});

test("waiting calls can be dismissed", async (t) => {
  const { service } = await serve(t, [{ output: [{ function_call: { name: "weather", arguments: "{}" } }] }]);
  await finish(service, "Do I need a coat?");
  const page = await open(t, service, "/runs?state=unanswered");
  await page.locator("a.id").click();
  await page.getByRole("button", { name: "Dismiss the calls" }).click();
  await page.getByText("no longer wait for an answer").waitFor();
  await page.goto("/console/runs?state=unanswered");
  await page.getByText("No run matches").waitFor();
});

test("whatever callers and models write stays text", async (t) => {
  const markup = `"'></pre></script><img src=x onerror=alert(1)><b>bold</b>`;
  const output = [
    { reasoning: markup },
    { function_call: { name: markup, arguments: markup, call_id: markup } },
    { raw: { type: markup, status: markup } },
    { text: markup },
  ];
  const rules = [{ when: "fail", replies: [{ refuse: { status: 400, message: markup } }] }];
  const { service } = await serve(t, [{ output, headers: { "x-request-id": markup } }], { rules });
  const flags = ["--session", markup, "--label", `${markup.replaceAll("=", "")}=${markup}`, "--model", markup];
  const run = await finish(service, markup, "--instructions", markup, ...flags);
  const failed = await finish(service, "fail");

  const page = await open(t, service, `/runs/${run}`);
  assert((await wholeAnswer(page)).endsWith(markup));
  const query = encodeURIComponent(markup);
  for (const path of [
    "",
    `/runs/${failed}`,
    "/runs",
    "/sessions",
    `/session?id=${query}`,
    `/runs?find=${query}`,
    "..",
  ]) {
    assert.equal(await page.locator("main img, main b").count(), 0, page.url());
    assert(
      (await page.locator("main").innerHTML()).includes("&lt;b&gt;bold") || page.url().includes("find="),
      page.url(),
    );
    if (path !== "..") await page.goto(`/console${path}`);
  }
});

test("an answer of 5 MB is whole, in pieces that the browser can skip", async (t) => {
  const text = `${"A line.\n".repeat(9000)}${"🌊".repeat(30_001)}x${"🌊".repeat(30_000)}`;
  const { upstream, service } = await serve(t, [{ output: [{ text }, { bytes: 5_000_000 }], delta_bytes: 999 }]);
  const page = await open(t, service, `/runs/${await start(service, "Go on and on")}`);

  assert((await wholeAnswer(page)) === (await upstream.onlyText()));
  const isSound = (pieces) => pieces.every((it) => it.textContent.length < 25_000 && it.textContent.isWellFormed());
  assert(await page.locator(".piece").evaluateAll(isSound));
});

test("the list gains a new run by itself, and its filters lead to that", async (t) => {
  const { service } = await serve(t, [{ output: [{ words: 2 }] }]);
  const page = await open(t, service, "/runs");
  await page.getByText("There are no runs yet").waitFor();
  const run = await finish(service, "Hello", "--label", "batch=7");
  await Promise.all(
    Array.from({ length: 50 }, () =>
      fetch(`${service.baseURL}/responses`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: '{"input": "Hi"}',
      }),
    ),
  );

  await page.getByRole("link", { name: "Older" }).click();
  await page.getByRole("link", { name: "batch=7" }).click();
  await page.getByLabel("State").selectOption("Completed");
  await page.getByRole("button", { name: "Filter" }).click();
  await page.waitForURL(/state=COMPLETED/);
  assert.deepEqual(await page.locator("a.id").evaluateAll((all) => all.map((it) => it.title)), [run]);
  await page.getByLabel("Find").fill(run.replace("run_", "resp_"));
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: run }).waitFor();

  assert.equal((await command(service, "usage"))[0].total.completed, 51);
});

test("a key is asked for once, and is in no address and no cookie", async (t) => {
  const { service } = await serve(t, [{ output: [{ text: "Hi." }] }], { keyed: true });
  const run = await finish(service, "Hello", "--api-key", KEY);
  const [page, addresses] = [await open(t, service, `/runs/${run}`), []];
  page.on("request", (request) => addresses.push(request.url()));
  for (const key of ["a wrong one", KEY]) {
    await page.getByLabel("Key").fill(key);
    await page.getByRole("button", { name: "Sign in" }).click();
    if (key !== KEY) await page.getByRole("alert").waitFor();
  }

  assert.equal(await wholeAnswer(page), "Hi.");
  assert(!JSON.stringify([addresses, await page.context().storageState()]).includes(KEY));
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
});
