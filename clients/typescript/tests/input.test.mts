import assert from "node:assert/strict";
import { mkdtemp, rm, truncate, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { create, toJson } from "@bufbuild/protobuf";
import { attachment, type Input, pb } from "continuo";
import { answering } from "./fake.mjs";

const invalid = (message: RegExp) => ({ name: "InvalidError", message });

test("each spelling of an answer is sent as one", async (t) => {
  const { client, requests } = await answering(t, "Done.");
  const toolOutput = { callId: "call_1", output: "Sunny" };
  const approval = { approvalRequestId: "mcpr_1", approve: true };
  const raw = { type: "function_call_output", call_id: "call_1", output: "Sunny" };
  const cases: [Input, object][] = [
    [toolOutput, { toolOutput }],
    [{ call_id: "call_1", output: "Sunny" }, { toolOutput }],
    [{ toolOutput }, { toolOutput }],
    [{ tool_output: toolOutput }, { toolOutput }],
    [{ kind: { case: "toolOutput", value: toolOutput } }, { toolOutput }],
    [create(pb.ToolOutputSchema, toolOutput), { toolOutput }],
    [create(pb.InputSchema, { kind: { case: "toolOutput", value: toolOutput } }), { toolOutput }],
    [{ callId: "a", output: { c: 2 } }, { toolOutput: { callId: "a", output: '{"c":2}' } }],
    [approval, { approval }],
    [create(pb.InputSchema, { kind: { case: "approval", value: approval } }), { approval }],
    [{ kind: { case: "text", value: "Hello" } }, { text: "Hello" }],
    [raw, { itemJson: JSON.stringify(raw) }],
    [{ id: "msg_1" }, { itemJson: '{"id":"msg_1"}' }],
  ];
  for (const [input, expected] of cases) {
    await client.run(input);
    assert.deepEqual(
      requests.pop()?.input.map((it) => toJson(pb.InputSchema, it)),
      [expected],
    );
  }
});

test("what is neither an answer nor an item is not sent", async (t) => {
  const { client, requests } = await answering(t, "Done.");
  const cases: [unknown, RegExp][] = [
    [{ callId: "a" }, /callId: string, output/],
    [{ callId: "", output: "b" }, /callId: string, output/],
    [{ callId: "a", output: "b", isError: true }, /nothing else/],
    [{ callId: "a", output: 1n }, /JSON/],
    [{ approvalRequestId: "a", approve: "no" }, /approve: boolean/],
    [{ type: "function_call_output", callId: "a", output: "b" }, /call_id/],
    [{ id: "a", result: "b" }, /cannot hold { id, result }/],
    [{ kind: { case: "text", value: 1 } }, /cannot hold { kind }/],
    [Promise.resolve("Hello"), /await/],
    [Buffer.from("Hello"), /attachment/],
  ];
  for (const [input, cause] of cases) {
    await assert.rejects(client.run(input as Input), invalid(cause));
  }
  assert.deepEqual(requests, []);
});

test("an image is known by its bytes", async () => {
  const bytes = new Uint8Array([0, 0x89, 0x50, 0x4e, 0x47]).subarray(1);
  const part = { type: "input_image", image_url: "data:image/png;base64,iVBORw==", detail: "low" };
  for (const source of [bytes, bytes.slice().buffer, new Blob([bytes], { type: "text/plain" })]) {
    assert.deepEqual(await attachment(source, { detail: "low" }), {
      role: "user",
      content: [part],
    });
  }
});

test("another file gets a media type and a name that fits it", async (t) => {
  const folder = await mkdtemp(join(tmpdir(), "attachment-"));
  t.after(() => rm(folder, { recursive: true }));
  const path = join(folder, "my notes.CSV");
  await writeFile(path, "a,b");
  for (const [{ content }, filename, data] of [
    [await attachment(path), "my notes.CSV", "text/csv;base64,YSxi"],
    [await attachment(pathToFileURL(path)), "my notes.CSV", "text/csv;base64,YSxi"],
    [await attachment(Buffer.from("%PDF-")), "file.pdf", "application/pdf;base64,JVBERi0="],
    [await attachment(new File(["a,b"], "a.md")), "a.md", "text/markdown;base64,YSxi"],
    [
      await attachment(new Blob(["a,b"], { type: "text/plain; charset=utf-8" })),
      "file.txt",
      "text/plain;base64,YSxi",
    ],
    [
      await attachment(path, { mediaType: "text/x-c", filename: "a.c" }),
      "a.c",
      "text/x-c;base64,YSxi",
    ],
  ] as const) {
    assert.deepEqual(content, [{ type: "input_file", filename, file_data: `data:${data}` }]);
  }

  await assert.rejects(attachment(join(folder, "missing")), invalid(/cannot read/));
  await assert.rejects(attachment(Buffer.from("a,b")), invalid(/mediaType/));
  await assert.rejects(attachment(Buffer.alloc(0)), invalid(/empty/));
  await truncate(path, 91 << 20);
  await assert.rejects(attachment(path), invalid(/90 MiB/));
});
