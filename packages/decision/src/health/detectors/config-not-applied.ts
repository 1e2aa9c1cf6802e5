import type { Finding } from "@evalfarm/protocol";
import { listSome, pluralize } from "@evalfarm/util";
import {
  type AttemptLocation,
  type CountUnit,
  type Detector,
  type ObservedAttempt,
  answeredCalls,
  modelUsesOf,
} from "../detector.ts";
import { MAX_NAMED, finding, quoted } from "../finding.ts";
import type { CapabilityPairs } from "../scores/inversion.ts";

/** Reasoning settings under which zero reasoning tokens are expected. */
const NEEDS_NO_REASONING = /^(?:none|minimal|off|disabled|false|0)$/i;

interface ReasoningUse {
  setting: string;
  attempts: number;
  reasoned: boolean;
}

export class UnappliedReasoning implements Detector {
  readonly #byRun = new Map<number, ReasoningUse>();
  readonly #unit: CountUnit;

  constructor(unit: CountUnit) {
    this.#unit = unit;
  }

  observe(attempt: ObservedAttempt, { run }: AttemptLocation): void {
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

/** Variants that send more distinct request settings than this are not compared. */
const MAX_KINDS = 100;

/** Detects variants that are configured with a different model or effort, yet send the same requests. */
export class UnappliedVariants implements Detector {
  readonly #contrasts: CapabilityPairs;
  readonly #sent = new Map<number, Set<string>>();

  constructor(contrasts: CapabilityPairs) {
    this.#contrasts = contrasts;
  }

  observe({ calls }: ObservedAttempt, { run }: AttemptLocation): void {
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
