// Speaks the protocol on behalf of a plain object.
const { createInterface } = require("node:readline");

const BUSY = /SQLITE_(BUSY|PROTOCOL)|database (table )?is locked|locking protocol/;
const ROW_READS = ["get", "scan", "nearest"];
const ARGUMENTS = ["ids", "vector", "k", "n", "changes"];
/** @typedef {{name: string, values: unknown[]}} Call */
/** @type {Call[]} */
const ANY_READ = [
  { name: "count", values: [] },
  { name: "scan", values: [] },
  { name: "get", values: [["a"]] },
  { name: "nearest", values: [[0, 1], 1] },
];

class ReaderError extends Error {
  /**
   * @param {import("./index.d.cts").ErrorKind} kind
   * @param {string} message
   */
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

/** @type {((line: string) => void) | undefined} */
let send;

/** From here on, `console.log` and `process.stdout` reach stderr. */
function claimStdout() {
  if (!send) {
    send = process.stdout.write.bind(process.stdout);
    process.stdout.write = process.stderr.write.bind(process.stderr);
  }
  return send;
}

/** @param {any} error */
function failure(error) {
  if (error instanceof ReaderError) return { error: error.kind, message: error.message };
  // Frameworks wrap SQLite's errors in their own.
  const causes = new Set([error]);
  for (const cause of causes) causes.add(cause?.cause);
  const busy = [...causes].some((cause) => BUSY.test(`${cause?.code} ${cause?.message}`));
  return { error: busy ? "busy" : "other", message: String(error) };
}

/**
 * For what JSON would refuse, or write as an empty object.
 * @param {string} _key
 * @param {any} value
 */
function plain(_key, value) {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (value instanceof Map) return Object.fromEntries(value);
  return typeof value === "object" && value?.[Symbol.iterator] && !Array.isArray(value) ? [...value] : value;
}

/** @param {any} value */
const row = (value) => (Array.isArray(value) ? { id: value[0], text: value[1], distance: value[2] } : value);

/**
 * A write may end with any expression, such as a statement. Only plain data is its reply.
 * @param {unknown} value
 */
function replyOfWrite(value) {
  if (value instanceof Object && !Array.isArray(value) && Object.getPrototypeOf(value) !== Object.prototype) return null;
  try {
    return JSON.parse(JSON.stringify(value, plain));
  } catch {
    return null;
  }
}

/** @param {Parameters<typeof import("./index.d.cts").serve>[0]} open */
function session(open) {
  /** @type {any} */
  let reader;
  /** @type {Call | undefined} */
  let lastRead;

  /** @param {Call} call */
  function perform({ name, values }) {
    const method = reader[name] ?? reader[name.replace(/\W/g, "_")];
    if (typeof method !== "function") throw new TypeError(`the reader has no method ${name}`);
    return method.apply(reader, values);
  }

  return async (/** @type {Record<string, any>} */ request) => {
    const values = ARGUMENTS.filter((key) => key in request).map((key) => request[key]);
    const call = { name: request.name ?? request.op, values };
    if (request.op === "open") reader = await open(request.path);
    else if (request.op === "close") await reader.close?.();
    else if (request.op === "reuse") {
      const read = lastRead ?? ANY_READ.find(({ name }) => name in reader) ?? ANY_READ[0];
      // A generator reads only when it is run.
      JSON.stringify(await perform(read), plain);
    } else if (request.op === "apply") return replyOfWrite(await perform(call));
    else if (["write", "commit"].includes(request.op)) await perform(call);
    else {
      const answer = await perform((lastRead = call));
      return ROW_READS.includes(request.op) ? Array.from(answer, row) : answer;
    }
  };
}

/** @type {typeof import("./index.d.cts").serve} */
function serve(open) {
  const [reply, perform] = [claimStdout(), session(open)];
  const lines = createInterface({ input: process.stdin });
  lines.on("line", async (line) => {
    const request = JSON.parse(line);
    try {
      reply(`${JSON.stringify({ call: request.call, ok: (await perform(request)) ?? null }, plain)}\n`);
    } catch (error) {
      reply(`${JSON.stringify({ call: request.call, ...failure(error) })}\n`);
    }
  });
  return new Promise((resolve) => lines.on("close", resolve));
}

// The reader's modules may print as they are loaded.
if (process.env.STALEPROOF_ADAPTER) {
  delete process.env.STALEPROOF_ADAPTER;
  claimStdout();
}

module.exports = { ReaderError, serve };
