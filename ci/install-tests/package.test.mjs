// The installed npm package. ci/test-install runs this outside the checkout, after `init node`.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import test from "node:test";
import { check } from "staleproof";

const ADAPTER = `
const { serve, ReaderError } = require("staleproof");
console.log("loading");
serve(async () => ({
  count: () => (process.stdout.write("noise"), 2n),
  get: async (ids) => ids.map((id) => [id, "é"]),
  scan() { throw new Error("wrapped", { cause: { code: "SQLITE_BUSY_RECOVERY" } }); },
  "top-ten": () => new Map([["a", new Set([1])]]),
  write() { throw new ReaderError("refused", "no"); },
}));`;

test("serve answers from CommonJS, sorts errors and keeps prints off the protocol", async (context) => {
  const exchanges = [
    [{ op: "open" }, { ok: null }],
    [{ op: "count" }, { ok: 2 }],
    [{ op: "get", ids: ["a"] }, { ok: [{ id: "a", text: "é" }] }],
    [{ op: "scan" }, { error: "busy", message: "Error: wrapped" }],
    [{ op: "query", name: "top-ten" }, { ok: { a: [1] } }],
    [{ op: "nearest" }, { error: "other", message: "TypeError: the reader has no method nearest" }],
    [{ op: "write", call: 7 }, { call: 7, error: "refused", message: "no" }],
    [{ op: "close" }, { ok: null }],
  ];
  const child = spawn("node", ["-e", ADAPTER], { env: { ...process.env, STALEPROOF_ADAPTER: "1" } });
  context.after(() => child.kill());
  const replies = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  for (const [sent, due] of exchanges) {
    child.stdin.write(`${JSON.stringify(sent)}\n`);
    assert.deepEqual(JSON.parse((await replies.next()).value), due);
  }
});

test("check passes the template, and locates a cache that is never checked", async () => {
  (await check("staleproof.toml", { seed: 3 })).assertPassed();
  const file = "staleproof-reader/reader.mjs";
  const cached = readFileSync(file, "utf8").replace("count: () =>", "count: () => db.total ??=");
  writeFileSync(file, cached);
  const report = await check(new URL("staleproof.toml", import.meta.url), { time: 12, seed: 2 });
  assert.deepEqual([report.verdict, report.causes.length], ["fail", 1]);
  assert.match(cached.split("\n")[report.causes[0].locations[0].line - 1], /db.total/);
  assert.throws(report.assertPassed, /a cache that is used with no look/);
  await assert.rejects(check("absent.toml"), /no backend file/);
});
