import type { Attempt, Case, Move, Regrade } from "@evalfarm/protocol";
import { truncate } from "@evalfarm/util";
import { changeBetween } from "./comparison.ts";
import { type Outcome, tallyCase } from "./measurement.ts";

const MAX_MOVES = 200;

type Graded = Outcome & Pick<Attempt, "message">;

function scoreOf(item: Case, attempt: Graded): number | null {
  return tallyCase(item, [attempt]).score;
}

function describe({ status }: Graded, score: number | null): string {
  return status === "failed" && score ? `failed (${Math.round(100 * score)}% of checks)` : status;
}

/** Compares two gradings of the same outputs, and says of each attempt that moved why it did. */
export class Regrading {
  readonly #variants = new Map<string, Map<Case, { before: Outcome[]; after: Outcome[] }>>();
  readonly #moved: Regrade["moved"] = { grader: 0, expected: 0, assessment: 0 };
  readonly #moves: Move[] = [];

  add(item: Case, before: Attempt, after: Graded): void {
    const { variant, case_id, repeat } = before;
    const cases = this.#variants.get(variant) ?? new Map<Case, { before: Outcome[]; after: Outcome[] }>();
    const sides = cases.get(item) ?? { before: [], after: [] };
    this.#variants.set(variant, cases.set(item, sides));
    const slim = ({ status, checks }: Outcome): Outcome => ({
      status,
      checks,
      cost_usd: null,
      usage: null,
      duration_ms: null,
    });
    sides.before.push(slim(before));
    sides.after.push(slim(after));

    const [was, is] = [scoreOf(item, before), scoreOf(item, after)];
    if (was === is) return;
    const hasNewAnswer = JSON.stringify(before.expected) !== JSON.stringify(item.expected ?? null);
    const cause = was === null || is === null ? "assessment" : hasNewAnswer ? "expected" : "grader";
    this.#moved[cause] += 1;
    if (this.#moves.length === MAX_MOVES) return;
    const failing = Object.values((is === 1 ? before : after).checks).find(({ pass }) => pass === false);
    const why = after.message ?? failing?.reason;
    const reason = why === undefined ? null : truncate(why, 300, "");
    this.#moves.push({
      variant,
      case_id,
      repeat,
      cause,
      before: describe(before, was),
      after: describe(after, is),
      reason,
    });
  }

  report(): Regrade {
    const variants = [...this.#variants].map(([name, cases]) => {
      const [before = [], after = []] = (["before", "after"] as const).map((side) =>
        [...cases].map(([item, sides]) => tallyCase(item, sides[side])),
      );
      return { name, ...changeBetween(before, after) };
    });
    return { variants, moved: this.#moved, moves: this.#moves };
  }
}
