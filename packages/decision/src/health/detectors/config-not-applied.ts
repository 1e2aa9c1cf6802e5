import { listSome, pluralize } from "@evalfarm/util";
import { type CountUnit, type Detector, answeredCalls, modelUsesOf } from "../detector.ts";
import { MAX_NAMED, finding, quoted } from "../finding.ts";
import type { CapabilityPairs } from "../scores/inversion.ts";

/** Reasoning settings under which zero reasoning tokens are expected. */
const NEEDS_NO_REASONING = /^(?:none|minimal|off|disabled|false|0)$/i;

interface ReasoningUse {
  setting: string;
  attempts: number;
  reasoned: boolean;
}

export function unappliedReasoning(unit: CountUnit): Detector {
  const byRun = new Map<number, ReasoningUse>();
  return {
    observe(attempt, { run }) {
      const asking = modelUsesOf(attempt).filter(
        ({ model, usage }) =>
          model?.reasoning &&
          !NEEDS_NO_REASONING.test(model.reasoning) &&
          Object.values(usage ?? {}).some((count) => count > 0),
      );
      const setting = asking[0]?.model?.reasoning;
      if (!setting) return;
      const use = byRun.get(run) ?? { setting, attempts: 0, reasoned: false };
      if (setting < use.setting) use.setting = setting;
      use.attempts += 1;
      use.reasoned ||= asking.some(({ reasoned, usage }) => reasoned || (usage?.reasoning_tokens ?? 0) > 0);
      byRun.set(run, use);
    },
    findings(names) {
      const runs = names.flatMap((name, run) => {
        const use = byRun.get(run);
        return !use || use.reasoned
          ? []
          : `${name} (${quoted(use.setting)}, ${pluralize(use.attempts, unit)})`;
      });
      if (runs.length === 0) return [];
      const message =
        `Reasoning was asked for, yet the recorded usage has no reasoning tokens, in ${listSome(runs, MAX_NAMED)}. ` +
        "Check that the setting reaches the model, that the model supports it, and that the provider reports those tokens.";
      return [finding("config_not_applied", "warning", message)];
    },
  };
}

/** Variants that send more distinct request settings than this are not compared. */
const MAX_KINDS = 100;

/** Detects variants that are configured with a different model or effort, yet send the same requests. */
export function unappliedVariants(contrasts: CapabilityPairs): Detector {
  const byRun = new Map<number, Set<string>>();
  return {
    observe({ calls }, { run }) {
      for (const { upstream, model, settings } of answeredCalls(calls)) {
        const sent = byRun.get(run) ?? new Set();
        if (sent.size <= MAX_KINDS) sent.add(`${upstream} ${model?.asked ?? ""} ${settings}`.trim());
        byRun.set(run, sent);
      }
    },
    findings(names) {
      const sentBy = (run: number): string[] => [...(byRun.get(run) ?? [])].sort();
      const alike = contrasts.flatMap(([a, b]) => {
        const sent = sentBy(a);
        if (sent.length === 0 || sent.length > MAX_KINDS) return [];
        return sent.join("\n") === sentBy(b).join("\n")
          ? `${names[a]} and ${names[b]} (${listSome(sent, 2)})`
          : [];
      });
      if (alike.length === 0) return [];
      const message =
        `Variants that should differ asked for the same model, effort and thinking: ${listSome(alike, MAX_NAMED)}. ` +
        "Check that the app puts each variant's value into its requests.";
      return [finding("config_not_applied", "warning", message)];
    },
  };
}
