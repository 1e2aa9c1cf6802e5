import type { Case, TriageCategory } from "@evalfarm/protocol";
import { type Json, truncate } from "@evalfarm/util";
import { type Evidence, NEXT_STEPS } from "../triage.ts";
import type { TuningCase } from "./referee.ts";

const OUTPUTS_PER_FAILURE = 5;
const SHOWN_CHARS = 20_000;

const ADVICE: readonly string[] = [
  "Look for the cause that several failures share, and make one general change for it.",
  "Do not copy a case's input, answer or id into a file. Such a patch is refused without being evaluated.",
  "A change is kept only if it also helps on cases that you cannot see.",
  "Edit only the allowed files. Any other change ends the run.",
];

export function shortened(text: string): string {
  return truncate(text, SHOWN_CHARS, "… [cut]");
}

function evidenceOf(failing: readonly Evidence[]): Record<string, string[]> {
  const evidence = new Map<string, Set<string>>();
  for (const { checks, status, message } of failing) {
    const failed = Object.entries(checks).filter(([, check]) => check.pass === false);
    const reasons =
      status === "failed"
        ? failed.map(([name, check]) => [name, check.reason] as const)
        : [[status, message] as const];
    for (const [name, reason] of reasons) {
      evidence.set(name, new Set([...(evidence.get(name) ?? []), ...(reason ? [reason] : [])]));
    }
  }
  return Object.fromEntries([...evidence].map(([name, reasons]) => [name, [...reasons]]));
}

function failureOf(item: Case, failing: readonly Evidence[], category: TriageCategory): Json {
  return {
    case_id: item.id,
    category,
    next_step: NEXT_STEPS[category],
    input: item.input,
    expected: item.expected ?? null,
    checks: evidenceOf(failing),
    outputs: [...new Set(failing.map((attempt) => shortened(attempt.output)))].slice(0, OUTPUTS_PER_FAILURE),
  };
}

/** Null where the case passes, or fails only by our own errors or a grader's two minds, which no edit can mend. */
export function mendableFailure({ item, attempts, categoryOf }: TuningCase<Evidence>): Json {
  const assessed = attempts.filter((attempt) => attempt.status !== "error");
  const category = categoryOf(assessed);
  if (category === null || category === "grader_inconsistent") return null;
  return failureOf(
    item,
    assessed.filter((attempt) => attempt.status !== "passed"),
    category,
  );
}

export function tuningFailuresJson(iteration: number, failures: readonly Json[]): object {
  return {
    schema_version: "evalarc.tuning-failures.v1",
    iteration,
    held_out_excluded: true,
    rules: ADVICE,
    failures,
  };
}
