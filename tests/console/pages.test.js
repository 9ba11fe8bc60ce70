// Every page, with a little of everything on it: light and dark, wide and narrow.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import axe from "axe-core";
import { KEY, serve } from "../sdks/node/servers.js";
import { command, finish, open, start, wholeAnswer } from "./browser.js";

const LOOKS = {
  light: {},
  dark: { colorScheme: "dark" },
  narrow: { viewport: { width: 360, height: 740 } },
};
const CONFIG = `
operators.olga.keys = [{ file = "olga" }]
agents.analyst = { model = "simulated", instructions = "You review incidents. Be exact." }
`;
const REPORT =
  "The outage began at 09:12, when a deploy halved the connection pool. Checkout requests queued behind it and " +
  "timed out, and their retries doubled the load.\n\nThe rollback at 09:31 restored the pool, and the queue was " +
  "empty four minutes later. No order was lost or charged twice.";
const RULES = [
  {
    when: "outage",
    replies: [
      { refuse: { status: 429, code: "rate_limit_exceeded", headers: { "retry-after": "1" } } },
      {
        output: [{ reasoning: "The deploy log and the pool's metrics agree on the time." }, { text: REPORT }],
        pace: "40ms",
        delay: "400ms",
        usage: { input: 1840, output: 212, cached: 1024, reasoning: 96 },
        faults: [{ cut: { deltas: 18 } }],
        gates: [{ name: "gate", at: { deltas: 34 } }],
      },
    ],
  },
  {
    when: "Email",
    replies: [{ output: [{ approval: { server_label: "mail", name: "send", arguments: '{"to": "team"}' } }] }],
  },
  { when: "Translate", replies: [{ refuse: { status: 400, message: "The model does not take audio." } }] },
  { when: "novel", replies: [{ output: [{ words: 90 }], gates: [{ name: "never", at: { deltas: 60 } }] }] },
];

async function check(page, name) {
  const folder = process.env.CONTINUO_TEST_SCREENSHOTS;
  // Hiding the caret takes a style element, which the content security policy refuses.
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true, caret: "initial" });
  const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  assert(overflow <= 0, `${name} is ${overflow} px too wide`);
  await page.evaluate(axe.source);
  // Its preload would fetch the style sheet again, and nothing here needs that.
  const { violations } = await page.evaluate(() => axe.run({ preload: false }));
  assert.deepEqual(
    violations.map((it) => `${name}: ${it.help}: ${it.nodes[0].html}`),
    [],
  );
}

test("every page fits its screen and breaks no rule of accessibility", async (t) => {
  const options = { keyed: true, config: CONFIG, files: { olga: "olga" }, rules: RULES };
  const { upstream, service } = await serve(
    t,
    [{ output: [{ words: 40 }], usage: { input: 950, output: 410 } }],
    options,
  );
  const visit = async (look, key, pages) => {
    const page = await open(t, service, "", LOOKS[look]);
    await check(page, `sign-in-${look}`);
    await page.getByLabel("Key").fill(key);
    await page.keyboard.press("Enter");
    await page.getByRole("button", { name: "Sign out" }).waitFor();
    for (const [name, path] of Object.entries(pages)) {
      await page.goto(`/console${path}`);
      if (name === "live") await page.locator(".piece").waitFor();
      else if (await page.locator("#answer").count()) await wholeAnswer(page);
      await check(page, `${name}-${look}`);
    }
    await page.close();
  };
  await visit("light", KEY, { "empty-overview": "", "empty-runs": "/runs", "empty-sessions": "/sessions" });

  const team = ["--api-key", KEY];
  const report = await start(
    service,
    "What caused this morning's outage?",
    "--agent",
    "analyst",
    "--label",
    "ticket=4182",
    ...team,
  );
  await upstream.waitAtGate();
  await service.crashAndRestart(() => setTimeout(300));
  await upstream.openGate();
  await command(service, "poll", "--wait", report, ...team);
  for (const text of ["What is a lighthouse for?", "And in fog?"])
    await finish(service, text, "--session", "lighthouses", ...team);
  const pages = {
    overview: "",
    runs: "/runs",
    run: `/runs/${report}`,
    waiting: `/runs/${await finish(service, "Email the team", ...team)}`,
    failed: `/runs/${await finish(service, "Translate this call", ...team)}`,
    live: `/runs/${await start(service, "Write a novel", "--label", "batch=drafts", ...team)}`,
    sessions: "/sessions",
    session: "/session?id=lighthouses",
    try: "/try",
    missing: `/runs/run_${"0".repeat(32)}`,
  };
  for (const look of Object.keys(LOOKS)) await visit(look, KEY, pages);
  await visit("light", "olga", {
    "operator-overview": "?period=month",
    "operator-runs": "/runs",
    "operator-run": pages.run,
  });
});
