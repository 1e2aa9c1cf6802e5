import {
  type Case,
  type JobKey,
  type TextRef,
  fromTextRef,
  graderKey,
  subjectTraits,
  wasGraded,
} from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import type { WorkflowRun } from "../../workflow-run.ts";
import type { AttemptListener } from "../cases.ts";

/** Notices for each pass. Further failures are only counted, when the pass ends. */
const MAX_NOTICES = 3;
const WORD = /[\p{L}\p{N}_]+/gu;

/** Blanks out every word of `secret` in `text`, since a traceback may quote any part of it. */
export function withoutWordsOf(secret: string, text: string): string {
  const words = new Set(secret.match(WORD));
  return text.replace(WORD, (word) => (words.has(word) ? "…" : word));
}

/**
 * Returns a listener for a pass's attempts. It reports at once a grader that crashes on one output in every try while
 * it grades others, since no retry or resume will fix that.
 */
export function graderFailureReporter(run: WorkflowRun, label: string): AttemptListener {
  const causes = new Set<string>();
  // Notices wait until some output is graded, since a grader that fails on every output gets another message.
  const pending: string[] = [];
  // After a climb's baseline, the grader is known to work.
  let hasGraded = Boolean(run.state.climb?.noise);

  async function noticeFor(key: JobKey, item: Case, output: TextRef): Promise<string[]> {
    if (causes.size >= MAX_NOTICES) return [];
    const results = await Promise.all(
      subjectTraits(run.spec).graders.map((_, index) =>
        run.store.results.find("grade", graderKey(key, index)),
      ),
    );
    const result = results.find((found) => found?.kind === "error");
    if (result?.kind !== "error" || result.grader_stderr === undefined) return [];
    // Other attempts may have added causes meanwhile.
    if (causes.has(result.message) || causes.size >= MAX_NOTICES) return [];
    causes.add(result.message);

    const stderr = result.grader_stderr.trim();
    const details = `${result.message}. ${stderr ? `Its stderr ends:\n${stderr}` : "Its stderr is empty."}`;
    // A climb meets the same failure again in each later pass.
    if (run.state.notices.some((notice) => notice.endsWith(details))) return [];
    const lead = `${label}: the grader fails on one output in every try, while it grades others`;
    if (item.split !== "sealed" || !run.spec.climb) return [`${lead}. On case "${item.id}", ${details}`];
    const secret = [asText(item.input), JSON.stringify(item), await fromTextRef(output, run.blobs)];
    return [`${lead}. On a sealed case, ${withoutWordsOf(secret.join("\n"), details)}`];
  }

  return async (key, item, attempt) => {
    hasGraded ||= wasGraded(attempt);
    if (attempt.status === "error") pending.push(...(await noticeFor(key, item, attempt.output)));
    if (hasGraded) run.notice(...pending.splice(0));
  };
}
