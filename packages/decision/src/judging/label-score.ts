import {
  type GradeLabel,
  type LabelFile,
  type LabelScore,
  type LabellerScore,
  attemptKey,
  standingLabels,
} from "@evalfarm/protocol";
import { compareText, groupBy } from "@evalfarm/util";

function disagrees({ verdict, recorded }: GradeLabel): boolean {
  return verdict !== recorded;
}

function scoreOf(name: string, labels: readonly GradeLabel[], graded: number): LabellerScore {
  const wrong = labels.filter(disagrees);
  const wrong_passes = wrong.filter(({ recorded }) => recorded === "pass").length;
  return {
    name,
    labelled: labels.length,
    agreed: labels.length - wrong.length,
    wrong_passes,
    wrong_fails: wrong.length - wrong_passes,
    agreement_at_most: 1 - wrong.length / graded,
  };
}

/** Labels are no random sample, so they give counts and a bound, but no interval and no kappa. */
export function scoreLabels(file: Omit<LabelFile, "schema_version">): LabelScore {
  const labels = standingLabels(file.labels);
  const byAttempt = groupBy(labels, attemptKey);
  const graded = Math.max(file.graded, byAttempt.size);
  const people = [...groupBy(labels, ({ by }) => by ?? "")].sort(([a], [b]) => compareText(a, b));
  const between_judges = people.flatMap(([first, own], index) =>
    people.slice(index + 1).flatMap(([second]) => {
      const alike = own.flatMap((label) => {
        const other = byAttempt.get(attemptKey(label))?.find(({ by }) => by === second);
        return other ? other.verdict === label.verdict : [];
      });
      const judges: [string, string] = [first, second];
      return alike.length > 0 ? { judges, count: alike.filter(Boolean).length, of: alike.length } : [];
    }),
  );
  return {
    run: file.run,
    graded,
    judges: people.map(([name, own]) => scoreOf(name, own, graded)),
    between_judges,
    disagreements: [...byAttempt.values()].filter((own) => own.some(disagrees)).flat(),
  };
}
