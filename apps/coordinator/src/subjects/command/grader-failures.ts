import { type Case, type JobKey, fromTextRef, wasGraded } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import type { Run } from "../../run.ts";
import type { StoredAttempt } from "../../store/attempts.ts";

/** Notices for each pass. Further failures are only counted, when the pass ends. */
const MAX_NOTICES = 3;
const WORD = /[\p{L}\p{N}_]+/gu;

/** Blanks out every word of `secret` in `text`, since a traceback may quote any part of it. */
export function withoutWordsOf(secret: string, text: string): string {
  const words = new Set(secret.match(WORD));
  return text.replace(WORD, (word) => (words.has(word) ? "…" : word));
}

/**
 * Reports at once a grader that crashes on one output in every try while it grades others. No retry or resume will fix
 * that.
 */
export class GraderFailures {
  readonly #run: Run;
  readonly #label: string;
  readonly #causes = new Set<string>();
  /** Notices are held until some output is graded, since a grader that fails on every output gets another message. */
  readonly #pending: string[] = [];
  #hasGraded: boolean;

  /** @param hasGraded whether the grader is already known to work, as after a climb's baseline. */
  constructor(run: Run, label: string, hasGraded: boolean) {
    this.#run = run;
    this.#label = label;
    this.#hasGraded = hasGraded;
  }

  async onAttempt(key: JobKey, item: Case, attempt: StoredAttempt): Promise<void> {
    this.#hasGraded ||= wasGraded(attempt);
    if (attempt.status === "error") await this.#noteFailure(key, item, attempt);
    if (this.#hasGraded) this.#run.notice(...this.#pending.splice(0));
  }

  async #noteFailure(key: JobKey, item: Case, { output }: StoredAttempt): Promise<void> {
    if (this.#causes.size >= MAX_NOTICES) return;
    const result = this.#run.store.results.find("grade", key);
    if (result?.kind !== "error" || result.grader_stderr === undefined) return;
    if (this.#causes.has(result.message)) return;
    this.#causes.add(result.message);

    const stderr = result.grader_stderr.trim();
    const details = `${result.message}. ${stderr ? `Its stderr ends:\n${stderr}` : "Its stderr is empty."}`;
    // A climb meets the same failure again in each later pass.
    if (this.#run.state.notices.some((notice) => notice.endsWith(details))) return;
    const lead = `${this.#label}: the grader fails on one output in every try, while it grades others`;
    if (item.split !== "sealed" || !this.#run.spec.climb) {
      this.#pending.push(`${lead}. On case "${item.id}", ${details}`);
      return;
    }
    const secret = [asText(item.input), JSON.stringify(item), await fromTextRef(output, this.#run.blobs)];
    this.#pending.push(`${lead}. On a sealed case, ${withoutWordsOf(secret.join("\n"), details)}`);
  }
}
