import { type Variant, isSaving } from "@evalfarm/protocol";
import { UserError, listSome } from "@evalfarm/util";
import type { RunDraft } from "./draft.ts";

/** Whether a climb looks for the cheapest of several variants. */
export function stepsDown({ config, variants }: RunDraft, chosen: string | undefined): boolean {
  return isSaving(config.objective) && variants.length > 1 && chosen === undefined;
}

/** The variants that a run takes. A climb starts at the last. */
export function chooseVariants(variants: Variant[], draft: RunDraft, chosen: string | undefined): Variant[] {
  const names = listSome(variants.map(({ name }) => name));
  const named = (name: string, source: string): Variant => {
    const variant = variants.find((one) => one.name === name);
    if (variant) return variant;
    throw new UserError(`${source} "${name}" is none of the config's variants. Choose one of: ${names}.`);
  };
  if (chosen !== undefined) return [named(chosen, "--variant")];
  if (draft.kind !== "climb") return variants;
  const { baseline_variant } = draft.config;
  // A variant that no verdict recommended must not become the baseline, or its loss would go untested.
  const inherited = draft.earlier?.merge_recommended ? draft.earlier.kept_variant : undefined;
  const stated = baseline_variant === undefined ? undefined : named(baseline_variant, "baseline_variant");
  const first = stated ?? variants.find(({ name }) => name === inherited);
  if (stepsDown(draft, chosen)) return first ? [...variants.filter((one) => one !== first), first] : variants;
  if (first) return [first];
  if (variants.length === 1) return variants;
  throw new UserError(
    `A climb takes one variant, unless its objective is cost or latency. Choose it with --variant: ${names}.`,
  );
}
