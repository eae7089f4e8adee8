// Logs the stack and the SQL of each call that can reach the database. Loaded only to locate a finding.
const fs = require("node:fs");
const { dirname, join } = require("node:path");

const log = fs.openSync(join(__dirname, "stacks"), "a");
const { readFileSync, writeSync } = fs;
const scratch = dirname(__dirname);
/** @type {WeakMap<object, string>} */
const statements = new WeakMap();

/** @param {string} text */
function note(text) {
  writeSync(log, `\n@by ${process.pid}\n@${text}\n`);
}

/**
 * @template T
 * @param {any} self
 * @param {unknown[]} args
 * @param {() => T} call
 * @returns {T}
 */
function logged(self, args, call) {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 60;
  note(`call\n${new Error().stack}`);
  Error.stackTraceLimit = limit;
  const sql = statements.get(self) ?? args[0];
  const isSql = typeof sql === "string" && /^\s*[a-z]+(\s|;|$)/i.test(sql);
  if (isSql) note(`sql ${sql.slice(0, 1000).trim().replace(/\s+/g, " ")}`);
  let isOver = true;
  try {
    const result = call();
    if (isSql && result instanceof Object) statements.set(result, sql);
    isOver = !(result instanceof Promise) && typeof args.at(-1) !== "function";
    return result;
  } finally {
    if (isOver) note("returned");
  }
}

/**
 * @param {any} owner
 * @param {(args: unknown[]) => boolean} matters
 * @param {(name: string) => boolean} chosen
 */
function watch(owner, matters = () => true, chosen = () => true) {
  for (const [name, { value, writable }] of Object.entries(Object.getOwnPropertyDescriptors(owner ?? {}))) {
    if (typeof value !== "function" || !writable || name === "constructor" || !chosen(name)) continue;
    watch(value.prototype);
    owner[name] = new Proxy(value, {
      apply(target, self, args) {
        const call = () => Reflect.apply(target, self, args);
        return matters(args) ? logged(self, args, call) : call();
      },
      construct(target, args, made) {
        return logged(null, args, () => Reflect.construct(target, args, made === owner[name] ? target : made));
      },
    });
  }
}

/** @param {unknown[]} args */
const namesOurFile = ([file]) =>
  typeof file === "number" || ((typeof file === "string" || file instanceof URL) && String(file).includes(scratch));
/** @param {string} name */
const isFunction = (name) => /^[a-z]/.test(name);
watch(fs, namesOurFile, isFunction);
watch(fs.promises, namesOurFile, isFunction);
watch(require("node:child_process"), undefined, isFunction);
watch(process.getBuiltinModule?.("node:sqlite"));
require("node:module").syncBuiltinESMExports();

const { dlopen } = process;
process.dlopen = (module, file, ...flags) => {
  dlopen.call(process, module, file, ...flags);
  // An addon's name need not say what it binds, but its symbols or SQLite's own strings do.
  if (readFileSync(file).includes("sqlite")) watch(/** @type {any} */ (module).exports);
};
