import {
  ALLOWED_VERDICTS,
  type Agreement,
  type Disagreement,
  type Finding,
  type JudgeScore,
  type JudgingMode,
  type JudgingScore,
  type KeyEntry,
  type PacketKey,
  type Proportion,
  type VerdictFile,
} from "@evalfarm/protocol";
import { pluralize, sum } from "@evalfarm/util";
import { isSameModel } from "../health/detectors/model-names.ts";
import { finding } from "../health/finding.ts";
import { SIGNIFICANCE_LEVEL, clusteredInterval, clustersOf } from "../stats/intervals.ts";
import { signFlipTest } from "../stats/sign-flip.ts";

/** The maximum share of items without a judgement. Above it, the judged ones may be just the easy ones. */
const MAX_UNASSESSED = 0.1;

type Rater = (entry: KeyEntry) => string | null;

function shareOf(entries: readonly KeyEntry[], counts: (entry: KeyEntry) => boolean): Proportion {
  const values = entries.map((entry) => ({ group: entry.group ?? undefined, value: Number(counts(entry)) }));
  const count = entries.filter(counts).length;
  const rate = entries.length === 0 ? null : count / entries.length;
  const interval_95 = rate === null ? null : clusteredInterval(clustersOf(values), rate);
  return { count, of: entries.length, rate, interval_95 };
}

/** Raw agreement and Cohen's kappa, over the items that both raters rated. */
function agreementOf(entries: readonly KeyEntry[], first: Rater, second: Rater): Agreement {
  const both = entries.filter((entry) => first(entry) !== null && second(entry) !== null);
  const share = shareOf(both, (entry) => first(entry) === second(entry));
  const portion = (rater: Rater, verdict: string | null): number =>
    both.filter((entry) => rater(entry) === verdict).length / both.length;
  const byChance = sum(
    [...new Set(both.map(first))],
    (verdict) => portion(first, verdict) * portion(second, verdict),
  );
  const kappa = share.rate === null || byChance === 1 ? null : (share.rate - byChance) / (1 - byChance);
  return { ...share, kappa };
}

/** Maps "A" or "B" back to "current" or "baseline", since sides are assigned at random. */
function unblinded(verdict: string | null, { current }: KeyEntry): string | null {
  if (verdict !== "A" && verdict !== "B") return verdict;
  return verdict === current ? "current" : "baseline";
}

function raterOf({ verdicts }: VerdictFile): Rater {
  return (entry) => unblinded(verdicts[entry.id]?.verdict ?? null, entry);
}

const recorded: Rater = (entry) => unblinded(entry.recorded, entry);

function decided(rater: Rater): Rater {
  return (entry) => (["tie", "unsure"].includes(rater(entry) ?? "") ? null : rater(entry));
}

function positionOf(entries: readonly KeyEntry[], { verdicts }: VerdictFile): JudgeScore["position"] {
  const isA = ({ id }: KeyEntry): boolean => verdicts[id]?.verdict === "A";
  const share = shareOf(entries, isA);
  const { p_value } = signFlipTest(entries.map((entry) => (isA(entry) ? 1 : -1)));
  // A test on few items is never significant, but always picking one side, whichever result is there, still shows
  // position bias.
  const isOneSided =
    (share.rate === 0 || share.rate === 1) && new Set(entries.map(({ current }) => current)).size > 1;
  return { ...share, p_value, biased: p_value <= SIGNIFICANCE_LEVEL || isOneSided };
}

function scoreJudge(mode: JudgingMode, entries: readonly KeyEntry[], file: VerdictFile): JudgeScore {
  const rater = raterOf(file);
  const judged = entries.filter((entry) => rater(entry) !== null);
  const taken = entries.filter((entry) => decided(rater)(entry) !== null);
  const preference = shareOf(taken, (entry) =>
    ["current", ALLOWED_VERDICTS.grader[0]].includes(rater(entry) ?? ""),
  );
  const position = mode === "pairwise" ? positionOf(taken, file) : null;
  const unassessed = entries.length - judged.length;
  return {
    ...file.judge,
    unassessed,
    undecided: judged.length - taken.length,
    preference,
    position,
    agreement: agreementOf(entries, decided(rater), decided(recorded)),
    current_preferred:
      position?.biased === false &&
      (preference.interval_95?.[0] ?? 0) > 0.5 &&
      unassessed <= MAX_UNASSESSED * entries.length,
  };
}

function findingsOn({ name, kind, position, unassessed }: JudgeScore, key: PacketKey): Finding[] {
  const warnings = {
    position_bias:
      position?.biased &&
      `${name} is biased: it chose A in ${position.count} of ${pluralize(position.of, "decided pair")}, though each result was A equally often. Its preference says nothing. Fix its prompt, or use another judge.`,
    self_graded:
      kind === "model" &&
      key.models.some((model) => isSameModel(model, name)) &&
      `${name} is a model under test. Name another as the judge, since models favour their own answers.`,
    unassessed_items:
      unassessed > MAX_UNASSESSED * key.items.length &&
      `${name} gave no verdict on ${unassessed} of ${pluralize(key.items.length, "item")}. They are left out, and the gate fails. Judge them too.`,
  };
  return Object.entries(warnings).flatMap(([id, message]) =>
    message ? finding(id as keyof typeof warnings, "warning", message) : [],
  );
}

/** Warns of identical files from one judge, unless both name the run that produced them and so are separate passes. */
function possibleCopies(entries: readonly KeyEntry[], files: readonly VerdictFile[]): Finding[] {
  const mayBeOne = (first: VerdictFile, second: VerdictFile): boolean =>
    first.judge.name === second.judge.name &&
    !(first.run && second.run) &&
    entries.every(({ id }) =>
      (["verdict", "reason"] as const).every(
        (part) => first.verdicts[id]?.[part] === second.verdicts[id]?.[part],
      ),
    );
  const doubled = files.filter((file, index) => files.slice(0, index).some((other) => mayBeOne(other, file)));
  return [...new Set(doubled.map(({ judge }) => judge.name))].map((name) => {
    const message = `Two files of ${name} have the same verdicts and reasons throughout. If one is a copy, their agreement says nothing: leave it out.`;
    return finding("possible_copy", "warning", message);
  });
}

function disagreementsOf(entries: readonly KeyEntry[], files: readonly VerdictFile[]): Disagreement[] {
  const raters = [recorded, ...files.map(raterOf)].map(decided);
  return entries
    .filter((entry) => new Set(raters.flatMap((rater) => rater(entry) ?? [])).size > 1)
    .map((entry) => ({
      id: entry.id,
      case_id: entry.case_id,
      repeat: entry.repeat,
      recorded: recorded(entry) ?? "",
      rulings: files.map((file) => ({
        judge: file.judge.name,
        verdict: raterOf(file)(entry),
        reason: file.verdicts[entry.id]?.reason ?? "",
      })),
    }));
}

export function scoreJudging(mode: JudgingMode, key: PacketKey, files: readonly VerdictFile[]): JudgingScore {
  const judges = files.map((file) => scoreJudge(mode, key.items, file));
  return {
    mode,
    items: key.items.length,
    identical: key.identical,
    judges,
    between_judges: files.flatMap((first, index) =>
      files.slice(index + 1).map((second) => ({
        judges: [first.judge.name, second.judge.name] as [string, string],
        ...agreementOf(key.items, raterOf(first), raterOf(second)),
      })),
    ),
    disagreements: disagreementsOf(key.items, files),
    findings: [...judges.flatMap((judge) => findingsOn(judge, key)), ...possibleCopies(key.items, files)],
    current_preferred: judges.every((judge) => judge.current_preferred),
  };
}
