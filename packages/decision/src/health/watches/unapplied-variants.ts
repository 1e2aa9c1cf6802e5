import type { Finding } from "@evalfarm/protocol";
import { listSome } from "@evalfarm/util";
import { MAX_NAMED, finding } from "../finding.ts";
import type { Ladder } from "../scores/inversion.ts";
import { type Place, type SurveyedAttempt, type Watch, answeredCalls } from "../surveyed.ts";

/** An app that sends more kinds of request than this is not compared. */
const MAX_KINDS = 100;

/** Whether variants that differ in model or effort also send different requests. */
export class UnappliedVariants implements Watch {
  readonly #contrasts: Ladder;
  readonly #sent = new Map<number, Set<string>>();

  constructor(contrasts: Ladder) {
    this.#contrasts = contrasts;
  }

  see({ calls }: SurveyedAttempt, { run }: Place): void {
    for (const { upstream, model, settings } of answeredCalls(calls)) {
      const sent = this.#sent.get(run) ?? new Set();
      if (sent.size <= MAX_KINDS) sent.add(`${upstream} ${model?.asked ?? ""} ${settings}`.trim());
      this.#sent.set(run, sent);
    }
  }

  findings(names: readonly string[]): Finding[] {
    const sentBy = (run: number): string[] => [...(this.#sent.get(run) ?? [])].sort();
    const alike = this.#contrasts.flatMap(([a, b]) => {
      const sent = sentBy(a);
      const isAlike = sent.length > 0 && sent.length <= MAX_KINDS && sent.join("\n") === sentBy(b).join("\n");
      return isAlike ? `${names[a]} and ${names[b]} (${listSome(sent, 2)})` : [];
    });
    if (alike.length === 0) return [];
    const message =
      `Variants that should differ asked for the same model, effort and thinking: ${listSome(alike, MAX_NAMED)}. ` +
      "Check that the app puts each variant's value into its requests.";
    return [finding("config_not_applied", "warning", message)];
  }
}
