import type { Verification } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import type { Report } from "./report.ts";

export function verificationReport(verification: Verification): Report {
  const { verified, command, files, problems, superseded = [] } = verification;
  const kinds = [...new Set(problems.map((problem) => problem.kind))];
  const basis =
    superseded.length > 0
      ? "under an earlier release's rules, so its verdicts were not checked"
      : "and its verdicts follow from them";
  return {
    title: "Verification",
    headline: verified
      ? `Verified: the ${pluralize(files, "file")} are as ${command} wrote them, ${basis}.`
      : `Not verified: ${kinds.map((kind) => `${kind === "option" ? "an" : "a"} ${kind}`).join(" and ")} changed.`,
    tables: [],
    notes: verified
      ? [
          "The hashes are kept in the folder itself. They show changes, but not who made the results.",
          ...superseded.map((difference) => `By today's rules: ${difference}`),
        ]
      : problems.map(({ kind, message }) => `Changed ${kind}: ${message}`),
  };
}
