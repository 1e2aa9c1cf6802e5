import type { Finding, Health, HealthSettings } from "@evalfarm/protocol";
import { caseSetFindings } from "../health/case-set/case-set-findings.ts";
import { finding, warningsFirst } from "../health/finding.ts";
import { HealthCheck } from "../health/health-check.ts";
import { breakdownOf } from "../slices/breakdown.ts";
import { type Annotations, type SavedResult, annotatedCases } from "./saved-results.ts";

function unfinished({ name, incomplete }: SavedResult): Finding[] {
  if (incomplete === null) return [];
  const message = `${name} is from a run that stopped before its end (${incomplete}), so its figures cover only a part. Run it to its end.`;
  return [finding("incomplete_run", "warning", message)];
}

/** @param prompts the text of the app's prompt and code files, if known. */
export function healthOfResults(
  results: readonly [SavedResult, ...SavedResult[]],
  notes: Annotations,
  prompts: string | null,
  { ordered, min_effect, saturation }: HealthSettings,
): Health {
  const { cases, notices } = annotatedCases(results, notes);
  const capabilityPairs = ordered ? results.slice(1).map((_, index) => [index, index + 1] as const) : [];
  const healthCheck = new HealthCheck({
    names: results.map((result) => result.name),
    min_effect,
    saturation,
    capabilityPairs,
    holdsAttempts: true,
    unfinished: results.flatMap(({ name, incomplete }) => (incomplete === null ? [] : name)),
  });
  for (const item of cases) {
    const attempts = results.map((result) => result.attempts.get(item.id) ?? []);
    healthCheck.add(item, attempts);
  }
  const splitsKnown = results.every((result) => !result.fromSuite);
  const findings = warningsFirst([
    ...results.flatMap(unfinished),
    ...healthCheck.findings(),
    ...caseSetFindings(cases, { splitsKnown, prompts }),
  ]);
  const { measurements } = healthCheck;
  return {
    healthy: findings.every(({ severity }) => severity !== "warning"),
    runs: healthCheck.runs().map((run, index) => ({
      format: (results[index] ?? results[0]).format,
      ...run,
      breakdown: breakdownOf(measurements[index] ?? []),
    })),
    findings,
    notices,
  };
}
