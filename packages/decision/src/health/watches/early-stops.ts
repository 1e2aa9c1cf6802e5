import { type Finding, reachedLimit, wasFiltered, wasTruncated } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import { finding } from "../finding.ts";
import type { Place, SurveyedAttempt, Unit, Watch } from "../surveyed.ts";
import { Sightings } from "./sightings.ts";

const STOPS = [
  {
    id: "truncated_outputs",
    happened: wasTruncated,
    what: "ran out of output tokens",
    nextStep:
      "Raise the token limit or ask for a shorter answer: a cut-off answer is graded as if it were whole.",
  },
  {
    id: "limit_reached",
    happened: reachedLimit,
    what: "stopped at a limit of the harness",
    nextStep: "Raise that limit, unless staying within it is part of the task.",
  },
  {
    id: "filtered_replies",
    happened: wasFiltered,
    inAnyCall: true,
    what: "had a reply filtered by the provider or refused by the model",
    nextStep:
      "What the app did without the reply was scored. Read those cases before you take them for wrong answers.",
  },
] as const;

export class EarlyStops implements Watch {
  readonly #stops = STOPS.map((stop) => ({ ...stop, seen: new Sightings() }));
  readonly #unit: Unit;

  constructor(unit: Unit) {
    this.#unit = unit;
  }

  see(attempt: SurveyedAttempt, place: Place): void {
    for (const stop of this.#stops) {
      // An attempt's own stop reason is that of its last call, unless an earlier one ran out of tokens.
      const calls = "inAnyCall" in stop ? (attempt.calls ?? []).filter(({ by }) => by === "app") : [];
      const stopped = [attempt, ...calls].find(stop.happened);
      if (stopped) stop.seen.note(place, `stop_reason ${stopped.stop_reason}`);
    }
  }

  findings(names: readonly string[]): Finding[] {
    return this.#stops.flatMap(({ id, what, nextStep, seen }) => {
      if (seen.count === 0) return [];
      const where = this.#unit === "attempt" ? `, in ${pluralize(seen.cases.size, "case")}` : "";
      const message = `${seen.describe(names, this.#unit)} ${what}${where}.${seen.firstSentence} ${nextStep}`;
      return finding(id, "warning", message, seen.cases);
    });
  }
}
