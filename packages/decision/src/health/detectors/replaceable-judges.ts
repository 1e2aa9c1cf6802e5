import { type Finding, wasGraded } from "@evalfarm/protocol";
import { compareText, listSome, parseJson, pluralize } from "@evalfarm/util";
import { seedFrom } from "../../stats/seeds.ts";
import { type AttemptLocation, type Detector, Occurrences, type ObservedAttempt } from "../detector.ts";
import { MAX_NAMED, finding, quoted } from "../finding.ts";

const MIN_ATTEMPTS = 10;
const MAX_DISTINCT = 10;
const MAX_SHORT_OUTPUT = 40;
/** Matches the hash that replaces a long output. */
const DIGEST = /\p{AHex}{16}/u;

interface JudgedCheck {
  seen: Occurrences;
  onlyJson: boolean;
  /** Hashes of the outputs, or null once one was long or there were too many. */
  shortOutputs: Set<number> | null;
}

function withOutput(known: Set<number> | null, output: string): Set<number> | null {
  if (!known || output.length > MAX_SHORT_OUTPUT || DIGEST.test(output)) return null;
  known.add(seedFrom(output.toLowerCase()));
  return known.size > MAX_DISTINCT ? null : known;
}

/** Describes why code could check these outputs without a judge, or returns null. */
function whyReplaceable({ seen, onlyJson, shortOutputs }: JudgedCheck): string | null {
  if (seen.count < MIN_ATTEMPTS) return null;
  if (onlyJson) return "JSON";
  // A few open questions also give few distinct outputs, so require that outputs recur across cases, as labels do.
  if (!shortOutputs || shortOutputs.size * 2 > seen.cases.size) return null;
  return pluralize(shortOutputs.size, "distinct short output");
}

export class ReplaceableJudges implements Detector {
  readonly #byCheck = new Map<string, JudgedCheck>();

  observe(attempt: ObservedAttempt, location: AttemptLocation): void {
    const output = attempt.output.trim();
    if (!wasGraded(attempt) || output === "") return;
    for (const [name, { pass, judge }] of Object.entries(attempt.checks)) {
      if (!judge || pass === null) continue;
      const check = this.#byCheck.get(name) ?? {
        seen: new Occurrences(),
        onlyJson: true,
        shortOutputs: new Set(),
      };
      check.seen.add(location);
      check.onlyJson &&= /^[[{]/.test(output) && parseJson(output) !== undefined;
      check.shortOutputs = withOutput(check.shortOutputs, output);
      this.#byCheck.set(name, check);
    }
  }

  findings(names: readonly string[]): Finding[] {
    const checks = [...this.#byCheck]
      .sort(([a], [b]) => compareText(a, b))
      .flatMap(([name, check]) => {
        const outputs = whyReplaceable(check);
        return outputs ? `${quoted(name)} saw only ${outputs} over ${check.seen.describe(names)}` : [];
      });
    if (checks.length === 0) return [];
    const message =
      `A model judges what code could check: ${listSome(checks, MAX_NAMED)}. ` +
      "Compare with a label or a schema instead, which costs nothing and never varies.";
    return [finding("model_judge_replaceable", "info", message)];
  }
}
