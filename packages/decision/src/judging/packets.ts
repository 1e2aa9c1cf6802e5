import {
  ALLOWED_VERDICTS,
  type Case,
  type JudgingMode,
  type KeyEntry,
  type Packet,
  type PacketItem,
  type PacketKey,
  wasGraded,
} from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import {
  type Annotations,
  type SavedAttempt,
  type SavedResult,
  annotatedCases,
  requireComparable,
} from "../saved/saved-results.ts";
import { seedFrom } from "../stats/seeds.ts";

const INSTRUCTIONS: Readonly<Record<JudgingMode, string>> = {
  pairwise:
    'Two versions of an application answered one input. Say which output serves the input better: "A", "B" or "tie". The expected answer, where there is one, is a reference. The order of the two is random.',
  grader:
    'An application answered one input. Say "pass" where its output is a correct and acceptable answer, "fail" where it is not, and "unsure" where you cannot tell. The expected answer, where there is one, is a reference.',
};

const RUBRIC_RULES: Readonly<Record<JudgingMode, string>> = {
  pairwise: "Where an item has a rubric, it says what makes an output better.",
  grader: "Where an item has a rubric, its output passes only if every statement is true of it.",
};

export interface PacketOptions {
  id: string;
  /** Must stay secret, since it reveals which side is which. */
  seed: string;
  sample: number;
  instructions: string | undefined;
  /** If the notes have a split, only held-out and sealed cases are sampled. */
  notes: Annotations;
}

interface Blinded {
  packet: Packet;
  key: Omit<PacketKey, "sources">;
  notices: string[];
}

interface Entry {
  item: Case;
  shown: Pick<PacketItem, "output" | "output_a" | "output_b">;
  key: Pick<KeyEntry, "repeat" | "current" | "recorded">;
}

function shuffled<Drawn extends { item: Case }>(
  drawn: readonly Drawn[],
  seed: string,
  purpose: string,
): Drawn[] {
  const ranked = drawn.map((one) => ({ one, rank: seedFrom(seed, purpose, one.item.id) }));
  return ranked.sort((a, b) => a.rank - b.rank).map(({ one }) => one);
}

function casesOf(results: readonly [SavedResult, ...SavedResult[]], notes: Annotations): Case[] {
  return annotatedCases(results, notes).cases.filter(({ split }) => !notes.split || split !== "tuning");
}

/** The statements are taken from all attempts alike, so that they reveal no grade. */
function rubricOf({ id }: Case, results: readonly SavedResult[], mode: JudgingMode): string[] | undefined {
  const statements = results
    .flatMap(({ format, attempts }) => (format === "evalfarm" && attempts.get(id)) || [])
    .flatMap(({ checks }) => Object.entries(checks))
    .flatMap(([name, { judge, pass, score, criteria = [] }]) => {
      // A rubric's checks are named by its statements. The other checks that name a model give a score.
      if (judge && pass !== null && score === undefined) return name;
      return mode === "pairwise" ? criteria : [];
    });
  return statements.length > 0 ? [...new Set(statements)] : undefined;
}

function blind(
  mode: JudgingMode,
  entries: readonly Entry[],
  results: readonly SavedResult[],
  options: PacketOptions,
  identical = 0,
): Omit<Blinded, "notices"> {
  // Items get new ids, since a case id may reveal its split or its answer.
  const named = shuffled(entries, options.seed, "order").map((entry, index) => ({
    ...entry,
    id: `item-${String(index + 1).padStart(4, "0")}`,
    rubric: rubricOf(entry.item, results, mode),
  }));
  const rules = named.some(({ rubric }) => rubric) ? ` ${RUBRIC_RULES[mode]}` : "";
  const used = results
    .flatMap(({ attempts }) => [...attempts.values()].flat())
    .flatMap(({ model }) => [model?.asked, model?.answered]);
  return {
    packet: {
      schema_version: "evalfarm.judge-packet.v1",
      id: options.id,
      mode,
      instructions: options.instructions ?? INSTRUCTIONS[mode] + rules,
      allowed_verdicts: [...ALLOWED_VERDICTS[mode]],
      items: named.map(({ id, item, rubric, shown }) => ({
        id,
        input: item.input,
        expected: item.expected ?? null,
        ...(rubric && { rubric }),
        ...shown,
      })),
    },
    key: {
      schema_version: "evalfarm.judge-key.v1",
      packet: options.id,
      models: [...new Set(used)].filter((name) => typeof name === "string"),
      identical,
      items: named.map(({ id, item, key }) => ({ id, case_id: item.id, group: item.group ?? null, ...key })),
    },
  };
}

/** Pairs a case's attempts by repeat. The side with fewer attempts wraps around, so that every attempt is used. */
function pairsOf(
  item: Case,
  baseline: SavedResult,
  current: SavedResult,
): { item: Case; before: SavedAttempt; after: SavedAttempt }[] {
  const [earlier = [], later = []] = [baseline, current].map(({ attempts }) =>
    attempts.get(item.id)?.filter(({ status }) => status !== "error"),
  );
  return (earlier.length > later.length ? earlier : later).flatMap((_, index) => {
    const [before, after] = [earlier[index % earlier.length], later[index % later.length]];
    return before && after ? { item, before, after } : [];
  });
}

/** A blinded A/B packet with one differing pair per case, since repeats are not independent. Each side is A equally often. */
export function pairwisePacket(baseline: SavedResult, current: SavedResult, options: PacketOptions): Blinded {
  const cases = casesOf([baseline, current], options.notes);
  const notices = requireComparable([baseline, current], cases);
  const paired = cases.map((item) => pairsOf(item, baseline, current)).filter(({ length }) => length > 0);
  const differing = paired.flatMap((pairs) => {
    const unequal = pairs.filter(({ before, after }) => before.output.trim() !== after.output.trim());
    return unequal[seedFrom(options.seed, "repeat", unequal[0]?.item.id ?? "") % unequal.length] ?? [];
  });
  if (differing.length === 0) {
    throw new UserError(
      `${baseline.name} and ${current.name} have the same output, or none, for every case, so there is nothing to judge.`,
    );
  }
  const firstSide = seedFrom(options.seed, "side");
  const entries = shuffled(differing, options.seed, "sample")
    .slice(0, options.sample)
    .map(({ item, before, after }, index): Entry => {
      const isCurrentFirst = (index + firstSide) % 2 === 0;
      const [a, b] = isCurrentFirst ? [after, before] : [before, after];
      const [aPassed, bPassed] = [a.status === "passed", b.status === "passed"];
      const recorded = aPassed === bPassed ? "tie" : aPassed ? "A" : "B";
      return {
        item,
        shown: { output_a: a.output, output_b: b.output },
        key: { repeat: after.repeat, current: isCurrentFirst ? "A" : "B", recorded },
      };
    });
  const identical = paired.length - differing.length;
  return { ...blind("pairwise", entries, [baseline, current], options, identical), notices };
}

/**
 * A blinded packet to audit the grader. Passes and failures are balanced where possible, so that both kinds of mistake
 * can show.
 */
export function graderPacket(result: SavedResult, options: PacketOptions): Blinded {
  const graded = casesOf([result], options.notes).flatMap((item) => {
    const attempts: SavedAttempt[] = result.attempts.get(item.id)?.filter(wasGraded) ?? [];
    const attempt = attempts[seedFrom(options.seed, item.id) % attempts.length];
    return attempt ? { item, attempt } : [];
  });
  if (graded.every(({ attempt }) => attempt.output === "")) {
    throw new UserError(
      `${result.name} has no graded output to judge. A packet shows replies, so it cannot audit a test suite, or grades of files or tool calls. Label those in the traces instead.`,
    );
  }
  const drawn = { passes: 0, failures: 0 };
  const entries = shuffled(graded, options.seed, "sample")
    .map((one) => ({ ...one, turn: one.attempt.status === "passed" ? drawn.passes++ : drawn.failures++ }))
    .sort((a, b) => a.turn - b.turn)
    .slice(0, options.sample)
    .map(({ item, attempt: { output, repeat, status } }): Entry => ({
      item,
      shown: { output },
      key: { repeat, current: null, recorded: status === "passed" ? "pass" : "fail" },
    }));
  return { ...blind("grader", entries, [result], options), notices: [] };
}
