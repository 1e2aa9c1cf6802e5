import { type Finding, wasGraded } from "@evalfarm/protocol";
import { compareText, pluralize, listSome, parseJson } from "@evalfarm/util";
import { seedFrom } from "../../seeds.ts";
import { MAX_NAMED, finding, quoted } from "../finding.ts";
import type { Place, SurveyedAttempt, Watch } from "../surveyed.ts";
import { Sightings } from "./sightings.ts";

const MIN_ATTEMPTS = 10;
const MAX_DISTINCT = 10;
const LONGEST_SHORT = 40;
/** A digest stands in for a long output. */
const DIGEST = /\p{AHex}{16}/u;

interface JudgedCheck {
  seen: Sightings;
  onlyJson: boolean;
  /** Hashes of the outputs, or null once one was long or there were too many. */
  shortOutputs: Set<number> | null;
}

function isJson(output: string): boolean {
  return /^[[{]/.test(output) && parseJson(output) !== undefined;
}

function withOutput(known: Set<number> | null, output: string): Set<number> | null {
  if (!known || output.length > LONGEST_SHORT || DIGEST.test(output)) return null;
  known.add(seedFrom(output.toLowerCase()));
  return known.size > MAX_DISTINCT ? null : known;
}

/** What makes the outputs easy to check without a model, if anything does. */
function simplicityOf({ seen, onlyJson, shortOutputs }: JudgedCheck): string | null {
  if (seen.count < MIN_ATTEMPTS) return null;
  if (onlyJson) return "JSON";
  // Repeats of a few open questions also give few outputs. Labels recur across cases.
  if (!shortOutputs || shortOutputs.size * 2 > seen.cases.size) return null;
  return pluralize(shortOutputs.size, "distinct short output");
}

export class ReplaceableJudges implements Watch {
  readonly #byCheck = new Map<string, JudgedCheck>();

  see(attempt: SurveyedAttempt, place: Place): void {
    const output = attempt.output.trim();
    if (!wasGraded(attempt) || output === "") return;
    for (const [name, { pass, judge }] of Object.entries(attempt.checks)) {
      if (!judge || pass === null) continue;
      const check = this.#byCheck.get(name) ?? {
        seen: new Sightings(),
        onlyJson: true,
        shortOutputs: new Set(),
      };
      check.seen.note(place);
      check.onlyJson &&= isJson(output);
      check.shortOutputs = withOutput(check.shortOutputs, output);
      this.#byCheck.set(name, check);
    }
  }

  findings(names: readonly string[]): Finding[] {
    const checks = [...this.#byCheck]
      .sort(([a], [b]) => compareText(a, b))
      .flatMap(([name, check]) => {
        const outputs = simplicityOf(check);
        return outputs ? `${quoted(name)} saw only ${outputs} over ${check.seen.describe(names)}` : [];
      });
    if (checks.length === 0) return [];
    const message =
      `A model judges what code could check: ${listSome(checks, MAX_NAMED)}. ` +
      "Compare with a label or a schema instead, which costs nothing and never varies.";
    return [finding("model_judge_replaceable", "info", message)];
  }
}
