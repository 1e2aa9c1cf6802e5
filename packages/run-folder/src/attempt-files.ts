import { join } from "node:path";
import { type Attempt, RESULTS_SCHEMA_VERSION, attemptScore, checkScore } from "@evalfarm/protocol";
import { MIB } from "@evalfarm/util";
import { Appender } from "./appender.ts";

export const ATTEMPTS_FILE = "attempts.jsonl";
export const SHARD_BYTES = 64 * MIB;

export function shardPath(number: number): string {
  return `traces/${String(number).padStart(4, "0")}.jsonl`;
}

interface TracePointer {
  file: string;
  offset: number;
  bytes: number;
}

/** An attempt's score, its metrics and each check's score, spelled out even where they follow from passes and fails. */
function scoresOf(attempt: Attempt): object {
  const checks = Object.entries(attempt.checks).map(
    ([name, check]) => [name, { score: checkScore(check), ...check }] as const,
  );
  return { checks: Object.fromEntries(checks), score: attemptScore(attempt), metrics: attempt.metrics ?? {} };
}

/**
 * An attempt's line in `attempts.jsonl`, without the details that only its trace keeps.
 * @param withScores false for a line as version 0.1.0 wrote it.
 */
export function rowOf(attempt: Attempt, trace: TracePointer, withScores = true): object {
  const { group, suite, input, expected, case_files, case_script, ...withoutCase } = attempt;
  const { stderr, transcript, calls, fetches, files, sources, changed_programs, stop_reason, model, ...row } =
    withoutCase;
  return Object.assign(
    row,
    withScores && scoresOf(attempt),
    calls.some((call) => call.estimated) && { cost_is_estimate: true },
    { passed: row.status === "error" ? null : row.status === "passed", trace },
  );
}

/** Drops call bodies, fetches and collected files, since a result file has a size limit and no verdict reads them. */
export function withoutPayloads(attempt: Attempt): Attempt {
  const calls = attempt.calls.map((call) => ({ ...call, request: null, response: null }));
  return { ...attempt, fetches: undefined, files: undefined, sources: undefined, calls };
}

export function resultsStart(form: string, incomplete: string | null, dropped_after?: number): string {
  const header = JSON.stringify({ schema_version: RESULTS_SCHEMA_VERSION, form, incomplete, dropped_after });
  return `${header.slice(0, -1)},"attempts":[\n`;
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
   * @param onAttempt gets each attempt with its JSON, which is too slow to serialise twice.
   */
  async write(
    attempts: AsyncIterable<Attempt>,
    onAttempt: (attempt: Attempt, json: string) => Promise<void> | undefined,
  ): Promise<void> {
    const rows = this.#create(ATTEMPTS_FILE);
    for await (const attempt of attempts) {
      const json = JSON.stringify(attempt);
      await rows.add(`${JSON.stringify(rowOf(attempt, await this.#addTrace(json)))}\n`);
      await onAttempt(attempt, json);
      const result = this.#resultFor(attempt);
      if (!result) continue;
      const hasPayloads = attempt.calls.length > 0 || (attempt.files ?? attempt.sources ?? attempt.fetches);
      await this.#addToResult(result, hasPayloads ? JSON.stringify(withoutPayloads(attempt)) : json);
    }
    await this.#result?.file.close(RESULTS_END);
    await this.#shard?.file.close();
    await rows.close();
  }

  async #addTrace(line: string): Promise<TracePointer> {
    if (!this.#shard || this.#shard.file.bytes >= SHARD_BYTES) {
      await this.#shard?.file.close();
      const number = (this.#shard?.number ?? 0) + 1;
      const path = shardPath(number);
      this.#shard = { path, number, file: this.#create(path) };
    }
    const { path, file } = this.#shard;
    const offset = file.bytes;
    await file.add(`${line}\n`);
    return { file: path, offset, bytes: file.bytes - offset };
  }

  async #addToResult(result: ResultFile, attempt: string): Promise<void> {
    if (this.#result?.path === result.path) return this.#result.file.add(`,\n${attempt}`);
    await this.#result?.file.close(RESULTS_END);
    this.#result = { path: result.path, file: this.#create(result.path) };
    return this.#result.file.add(`${result.start}${attempt}`);
  }

  #create(path: string): Appender {
    this.paths.push(path);
    return new Appender(join(this.#root, path));
  }
}
