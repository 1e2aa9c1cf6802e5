import { join } from "node:path";
import { type Attempt, RESULTS_SCHEMA_VERSION } from "@evalfarm/protocol";
import { MIB } from "@evalfarm/util";
import { Appender } from "./appender.ts";

export const ATTEMPTS_FILE = "attempts.jsonl";
const SHARD_BYTES = 64 * MIB;

interface TracePointer {
  file: string;
  offset: number;
  bytes: number;
}

export function rowOf(attempt: Attempt, trace: TracePointer): object {
  const {
    group,
    suite,
    input,
    expected,
    case_files,
    stderr,
    transcript,
    calls,
    files,
    stop_reason,
    model,
    ...row
  } = attempt;
  return {
    ...row,
    ...(calls.some((call) => call.estimated) && { cost_is_estimate: true }),
    passed: row.status === "error" ? null : row.status === "passed",
    trace,
  };
}

/** A result file has a size limit, and no verdict reads a call's bodies or the app's files. The traces keep them. */
export function withLightCalls(attempt: Attempt): Attempt {
  return {
    ...attempt,
    files: undefined,
    calls: attempt.calls.map((call) => ({ ...call, request: null, response: null })),
  };
}

export function resultsStart(
  form: "run" | "evaluate",
  incomplete: string | null,
  dropped_after?: number,
): string {
  return `${JSON.stringify({ schema_version: RESULTS_SCHEMA_VERSION, form, incomplete, dropped_after }).slice(0, -1)},"attempts":[\n`;
}

export const RESULTS_END = "\n]}\n";

/** A result file of our own that an attempt belongs in. */
export interface ResultFile {
  path: string;
  start: string;
}

/** Writes `attempts.jsonl`, the trace shards, and a result file for each measurement that needs one. */
export class AttemptFiles {
  /** Relative paths of the files so far. */
  readonly paths: string[] = [];
  readonly #root: string;
  readonly #resultFor: (attempt: Attempt) => ResultFile | undefined;
  #shard: { path: string; number: number; file: Appender } | undefined;
  #result: { path: string; file: Appender } | undefined;

  constructor(root: string, resultFor: (attempt: Attempt) => ResultFile | undefined) {
    this.#root = root;
    this.#resultFor = resultFor;
  }

  /**
   * Attempts must come grouped by version and measurement.
   * @param passOn gets each with its JSON, which is costly to make twice.
   */
  async write(
    attempts: AsyncIterable<Attempt>,
    passOn: (attempt: Attempt, json: string) => Promise<void>,
  ): Promise<void> {
    const rows = await this.#create(ATTEMPTS_FILE);
    for await (const attempt of attempts) {
      const whole = JSON.stringify(attempt);
      await rows.add(`${JSON.stringify(rowOf(attempt, await this.#addTrace(whole)))}\n`);
      await passOn(attempt, whole);
      const result = this.#resultFor(attempt);
      if (result) {
        await this.#addToResult(
          result,
          attempt.calls.length > 0 || attempt.files ? JSON.stringify(withLightCalls(attempt)) : whole,
        );
      }
    }
    await this.#endResult();
    await this.#shard?.file.close();
    await rows.close();
  }

  async #addTrace(line: string): Promise<TracePointer> {
    if (!this.#shard || this.#shard.file.bytes >= SHARD_BYTES) {
      await this.#shard?.file.close();
      const number = (this.#shard?.number ?? 0) + 1;
      const path = `traces/${String(number).padStart(4, "0")}.jsonl`;
      this.#shard = { path, number, file: await this.#create(path) };
    }
    const { path, file } = this.#shard;
    const offset = file.bytes;
    await file.add(`${line}\n`);
    return { file: path, offset, bytes: file.bytes - offset };
  }

  async #addToResult(result: ResultFile, attempt: string): Promise<void> {
    if (this.#result?.path === result.path) return this.#result.file.add(`,\n${attempt}`);
    await this.#endResult();
    this.#result = { path: result.path, file: await this.#create(result.path) };
    return this.#result.file.add(`${result.start}${attempt}`);
  }

  async #endResult(): Promise<void> {
    await this.#result?.file.close(RESULTS_END);
    this.#result = undefined;
  }

  #create(path: string): Promise<Appender> {
    this.paths.push(path);
    return Appender.create(join(this.#root, path));
  }
}
