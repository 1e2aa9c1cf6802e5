import type { Finding, Health, RunHealth } from "@evalfarm/protocol";
import { pluralize, percent } from "@evalfarm/util";
import { rateWithInterval } from "@evalfarm/decision/figures";
import type { Report } from "./report.ts";

export function findingLine({ severity, id, message }: Finding): string {
  return `${id} (${severity}): ${message}`;
}

/** At the largest k that the attempts allow. */
export function chanceAtLargestK(byAttempts: RunHealth["pass_at_k"]): string {
  const [attempts, chance] = Object.entries(byAttempts).at(-1) ?? [];
  return chance === undefined ? "" : `${percent(chance)} (k = ${attempts})`;
}

export function healthReport({ healthy, runs, findings, notices }: Health): Report {
  const warnings = findings.filter((finding) => finding.severity === "warning").map((finding) => finding.id);
  const row = (run: RunHealth): string[] => [
    run.name,
    rateWithInterval(run),
    String(run.cases),
    String(run.attempts),
    Object.values(run.checks).join(" / "),
    run.resolvable_change === null ? "unknown" : percent(run.resolvable_change),
    chanceAtLargestK(run.pass_at_k),
    chanceAtLargestK(run.pass_hat_k),
  ];
  const checks = "checks passed / failed / unassessed";
  return {
    title: "Eval health",
    headline: healthy
      ? "No warnings."
      : `${pluralize(warnings.length, "warning")} to read before you trust this eval: ${warnings.join(", ")}.`,
    tone: healthy ? "good" : "warning",
    tables: [
      {
        caption: "Results",
        header: [
          "result",
          "pass rate (95% interval)",
          "cases",
          "attempts",
          checks,
          "resolvable change",
          "pass@k",
          "pass^k",
        ],
        rows: runs.map(row),
      },
    ],
    notes: [...findings.map(findingLine), ...notices],
  };
}
