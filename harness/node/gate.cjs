// Runs `staleproof check`, and reads what it wrote.
const { AssertionError } = require("node:assert");
const { execFile } = require("node:child_process");
const { readFile } = require("node:fs/promises");
const { join, parse } = require("node:path");
const { fileURLToPath } = require("node:url");
const { binary } = require("./binary.cjs");

/** @type {Record<string, import("./index.d.cts").Report["verdict"] | undefined>} */
const VERDICTS = { 0: "pass", 1: "fail", 3: "inconclusive" };

/** @type {typeof import("./index.d.cts").check} */
exports.check = async (backend = "staleproof.toml", { time, seed, out, signal } = {}) => {
  const file = typeof backend === "string" ? backend : fileURLToPath(backend);
  const folder = out ?? join(parse(file).dir, "staleproof-out", parse(file).name);
  const limit = typeof time === "number" ? `${Math.round(time * 1000)}ms` : time;
  const options = Object.entries({ backend: file, out: folder, time: limit, seed });
  const words = options.filter(([, value]) => value !== undefined).map(([key, value]) => `--${key}=${value}`);
  const env = { ...process.env, GITHUB_ACTIONS: "", NO_COLOR: "1" };
  /** @type {[import("./index.d.cts").Report["verdict"], string]} */
  const [verdict, text] = await new Promise((resolve, reject) => {
    execFile(binary(), ["check", ...words], { env, signal, maxBuffer: Infinity }, (error, stdout, stderr) => {
      const verdict = VERDICTS[String(error ? error.code : 0)];
      if (verdict) resolve([verdict, (stdout || stderr).trim()]);
      else reject(stderr ? new Error(stderr.trim()) : error);
    });
  });
  const causes = verdict === "fail" ? JSON.parse(await readFile(join(folder, "summary.json"), "utf8")).causes : [];
  function assertPassed() {
    if (verdict !== "pass") throw new AssertionError({ message: text, stackStartFn: assertPassed });
  }
  return { verdict, causes, text, out: folder, assertPassed };
};
