import type { Finding } from "@evalfarm/protocol";
import { pluralize, listSome } from "@evalfarm/util";
import { MAX_NAMED, finding, quoted } from "../finding.ts";
import { type Place, type SurveyedAttempt, type Unit, type Watch, modelUsesOf } from "../surveyed.ts";

/** Settings under which a model may rightly not reason at all. */
const NEEDS_NO_REASONING = /^(?:none|minimal|off|disabled|false|0)$/i;

interface Request {
  setting: string;
  attempts: number;
  reasoned: boolean;
}

export class UnappliedReasoning implements Watch {
  readonly #byRun = new Map<number, Request>();
  readonly #unit: Unit;

  constructor(unit: Unit) {
    this.#unit = unit;
  }

  see(attempt: SurveyedAttempt, { run }: Place): void {
    const asking = modelUsesOf(attempt).filter(
      ({ model, usage }) =>
        model?.reasoning &&
        !NEEDS_NO_REASONING.test(model.reasoning) &&
        Object.values(usage ?? {}).some((count) => count > 0),
    );
    const setting = asking[0]?.model?.reasoning;
    if (!setting) return;
    const request = this.#byRun.get(run) ?? { setting, attempts: 0, reasoned: false };
    if (setting < request.setting) request.setting = setting;
    request.attempts += 1;
    request.reasoned ||= asking.some(({ reasoned, usage }) => reasoned || (usage?.reasoning_tokens ?? 0) > 0);
    this.#byRun.set(run, request);
  }

  findings(names: readonly string[]): Finding[] {
    const runs = names.flatMap((name, run) => {
      const request = this.#byRun.get(run);
      if (!request || request.reasoned) return [];
      return `${name} (${quoted(request.setting)}, ${pluralize(request.attempts, this.#unit)})`;
    });
    if (runs.length === 0) return [];
    const message =
      `Reasoning was asked for, yet the recorded usage has no reasoning tokens, in ${listSome(runs, MAX_NAMED)}. ` +
      "Check that the setting reaches the model, that the model supports it, and that the provider reports those tokens.";
    return [finding("config_not_applied", "warning", message)];
  }
}
