export type ErrorKind = "refused" | "busy" | "closed" | "other";

/** Throw it to give an error another kind than `serve` would. */
export class ReaderError extends Error {
  constructor(kind: ErrorKind, message: string);
  kind: ErrorKind;
}

/**
 * Answers the harness until its input ends. `open` returns an object with a method for each read
 * or query, and optionally `close`. Any of them may be async.
 */
export function serve(open: (path: string) => object | Promise<object>): Promise<void>;

export interface Options {
  /** In seconds, or as `--time` takes it. */
  time?: number | string;
  seed?: number | bigint;
  /** By default each backend file has its own folder of results, so that several can run at once. */
  out?: string;
  /** Ends the run, as Ctrl-C would. */
  signal?: AbortSignal;
}

/** One bug. */
export interface Cause {
  title: string;
  /** Innermost first. There may be none. */
  locations: { file: string; line: number }[];
  text: string;
}

export interface Report {
  verdict: "pass" | "fail" | "inconclusive";
  causes: Cause[];
  /** What the command printed. */
  text: string;
  out: string;
  /** Throws the text unless the verdict is a pass. */
  assertPassed(): void;
}

/** Runs `staleproof check`. It rejects if a backend file, a scenario or an option is wrong. */
export function check(backend?: string | URL, options?: Options): Promise<Report>;
