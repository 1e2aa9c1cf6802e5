import type { Agreement, Disagreement, JudgeScore, JudgingScore, Proportion } from "@evalfarm/protocol";
import { truncate, pluralize, percent } from "@evalfarm/util";
import { findingLine } from "./health-report.ts";
import { MAX_ROWS, nonEmpty, tableOf, type Report } from "./report.ts";

function share({ count, of, rate, interval_95 }: Proportion): string {
  if (rate === null || interval_95 === null) return "none decided";
  return `${count} of ${of}, ${percent(rate)} (${percent(interval_95[0])} to ${percent(interval_95[1])})`;
}

function agreement(found: Agreement): string {
  const kappa = found.kappa === null ? "no kappa as neither varied" : `kappa ${found.kappa.toFixed(2)}`;
  return found.of === 0 ? share(found) : `${share(found)}, ${kappa}`;
}

function headline({ mode, judges, current_preferred }: JudgingScore): string {
  const figure = (judge: JudgeScore): string => {
    const rest = judge.unassessed > 0 ? `, with ${judge.unassessed} unassessed` : "";
    return mode === "grader"
      ? `${judge.name} passed ${share(judge.preference)}${rest}, and agrees with the grader on ${agreement(judge.agreement)}.`
      : `${judge.name} chose it in ${share(judge.preference)}${rest}${judge.position?.biased ? ", and is biased by position" : ""}.`;
  };
  const verdict =
    mode === "grader"
      ? []
      : [`The current result is ${current_preferred ? "preferred" : "not shown to be preferred"}.`];
  return [...verdict, ...judges.map(figure)].join(" ");
}

function disagreementRow({ id, case_id, recorded, rulings }: Disagreement): string[] {
  const cells = rulings.map(
    ({ verdict, reason }) => `${verdict ?? "none"}${reason && `: ${truncate(reason, 120, "")}`}`,
  );
  return [id, case_id, recorded, ...cells];
}

const BALANCED_PACKET =
  "The packet balances passes and failures, so the share that a judge passes is not a pass rate.";

export function judgingReport(score: JudgingScore): Report {
  const { mode, judges, between_judges, disagreements, identical, findings } = score;
  const isPairwise = mode === "pairwise";
  const tables = nonEmpty(
    tableOf("Judges", judges, {
      judge: ({ name, kind }) => `${name} (${kind})`,
      [isPairwise ? "chose current" : "passed"]: ({ preference }) => share(preference),
      "chose A": isPairwise && (({ position }) => position && share(position)),
      [isPairwise ? "ties" : "unsure"]: ({ undecided }) => undecided,
      unassessed: ({ unassessed }) => unassessed,
      "agrees with the grader": (judge) => agreement(judge.agreement),
    }),
    tableOf("Between judges", between_judges, {
      judges: (pair) => pair.judges.join(" and "),
      agree: agreement,
    }),
    {
      caption: "Disagreements",
      header: ["item", "case", "the grader", ...judges.map(({ name }) => name)],
      rows: disagreements.slice(0, MAX_ROWS).map(disagreementRow),
    },
  );
  const notes = [
    ...findings.map(findingLine),
    identical > 0 &&
      `${pluralize(identical, "case")} had the same output on both sides, and went to no judge.`,
    !isPairwise && BALANCED_PACKET,
    disagreements.length > MAX_ROWS &&
      `The first ${MAX_ROWS} of ${disagreements.length} disagreements are shown; the JSON has all.`,
  ].filter((note) => note !== false);
  return { title: "Blind judging", headline: headline(score), tables, notes };
}
