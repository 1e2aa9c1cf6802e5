import type { Finding } from "@evalfarm/protocol";
import { formatCount, pluralize, sum } from "@evalfarm/util";
import type { SetScan } from "../../cases/scan.ts";
import { finding } from "../finding.ts";
import { type CaseOrigin, sourceOf, statesDifficulty } from "./fields.ts";

const REAL_SOURCES: readonly CaseOrigin[] = ["production", "bug_report", "support_ticket", "user_traffic"];

/** Findings about where the cases came from. Only cases that declare a source are counted. */
export function* sourceFindings(): SetScan<Finding[]> {
  const bySource = new Map<CaseOrigin, number>();
  const [synthetic, unexplained]: [string[], string[]] = [[], []];
  yield (item) => {
    const source = sourceOf(item);
    if (source !== null) bySource.set(source, (bySource.get(source) ?? 0) + 1);
    if (source === "synthetic") synthetic.push(item.id);
    if (source === "model_failure" && !statesDifficulty(item)) unexplained.push(item.id);
  };
  const declared = sum([...bySource.values()], Number);
  if (declared === 0) return [];
  const ofDeclared = `of ${pluralize(declared, "case")} with a declared source`;
  const findings: Finding[] = [];

  if (!REAL_SOURCES.some((source) => bySource.has(source))) {
    const message =
      `None ${ofDeclared} comes from real use (${REAL_SOURCES.join(", ")}). ` +
      "Add some that do, or the score may say little about what users meet.";
    findings.push(finding("no_real_cases", "warning", message));
  }

  if (synthetic.length * 2 > declared) {
    const message =
      `Synthetic cases make up ${formatCount(synthetic.length)} ${ofDeclared}. ` +
      "Compare a sample of them with real inputs, and add real cases until those are at least half.";
    findings.push(finding("mostly_synthetic", "warning", message, synthetic));
  }

  if (bySource.get("user_traffic") === declared) {
    const message =
      `User traffic makes up all ${ofDeclared}, and it leans to what already works. ` +
      "Add cases from bug reports and support tickets, or write hard ones.";
    findings.push(finding("traffic_only", "info", message));
  }

  if (unexplained.length > 0) {
    const message =
      `A model's failure is the only reason given for ${pluralize(unexplained.length, "case")}, which may test that model's quirks and not the task. ` +
      "Say in difficulty what makes each one hard, or drop it.";
    findings.push(finding("adversarial_sampling", "warning", message, unexplained));
  }
  return findings;
}
