import { attemptRange } from "@evalfarm/decision";
import { readOperatorConfig } from "@evalfarm/formats";
import { chooseUpstreams, readUpstreams } from "@evalfarm/gateway";
import {
  type Reused,
  type RunSpec,
  SPLITS,
  appUpstreams,
  describeLimits,
  describeReused,
  hasDirectApp,
  limitsOf,
  repeatsOfProbe,
  splitSizes,
  subjectTraits,
  upstreamNamesOf,
} from "@evalfarm/protocol";
import { pluralize, sum } from "@evalfarm/util";
import { DEFAULT_CALLS, DEFAULT_CONCURRENCY } from "../farm/worker-settings.ts";
import type { Submission, SubmissionFlags } from "../submission/submission.ts";
import type { Output } from "../terminal/output.ts";
import { type Estimate, type EstimateInputs, estimate } from "./estimate.ts";

/** How many app sandboxes the run takes; for a climb, if every step is kept and measured again. */
async function sandboxesOf({ spec, cases }: Submission): Promise<number> {
  const { climb, repeats, variants } = spec;
  const { shards } = subjectTraits(spec);
  if (spec.audit) return (cases?.length ?? 0) * sum(variants, ({ name }) => repeatsOfProbe(name, repeats));
  if (!climb) return (cases?.length ?? shards) * repeats * variants.length;
  const iterations = climb.propose.length > 0 ? climb.max_iterations : 0;
  const steps = iterations * climb.candidates + variants.length - 1;
  // A suite's cases are unknown, and it runs as a whole.
  const evaluated = { cases: cases ?? [{ id: "suite", input: null, fields: {} }], fromSuite: !cases };
  const { max } = await attemptRange(evaluated, { ...climb, repeats }, { iterations, steps });
  return cases ? Math.min(max, climb.max_attempts ?? max) : max * shards;
}

/** Checks the run's upstreams. A missing API key is only a note, since a dry run may be made on a machine without keys. */
async function checkUpstreams(spec: RunSpec, flags: SubmissionFlags, output: Output): Promise<void> {
  const upstreams = await readUpstreams(await readOperatorConfig(flags.operatorConfig, flags.localModel));
  for (const name of upstreamNamesOf(spec)) {
    const found = upstreams.get(name);
    if (typeof found === "string") output.note(`The upstream "${name}" could not be used: ${found}.`);
    else chooseUpstreams(upstreams, [name]);
  }
}

/** @param pilot describes a small run that would provide data for an estimate. */
async function printEstimate(
  spec: RunSpec,
  { beside, pilot, ...size }: Omit<EstimateInputs, "concurrency"> & { pilot: string },
  flags: SubmissionFlags,
  output: Output,
): Promise<Estimate> {
  const { figures, lines } = await estimate(spec, {
    ...size,
    beside: flags.output ? [flags.output, ...beside] : beside,
    concurrency: flags.concurrency ?? (hasDirectApp(spec) ? DEFAULT_CALLS : DEFAULT_CONCURRENCY),
  });
  for (const line of lines) output.result(line);
  const hint = ` Time and cost are estimated from earlier runs beside --output or in runs/, such as ${pilot}.`;
  output.note(`Nothing was run or written.${figures.from.length === 0 ? hint : ""}`);
  return figures;
}

export async function printJudgingDryRun(
  spec: RunSpec,
  { folder, items, configPath }: { folder: string; items: number; configPath: string },
  flags: SubmissionFlags,
  output: Output,
): Promise<void> {
  if (!flags.farm) await checkUpstreams(spec, flags, output);
  output.result(`${pluralize(items, "item")} to judge`);
  const pilot = "the judging of a packet with --sample 5";
  const inputs = { configPath, beside: [folder], sandboxes: items, pilot };
  const figures = await printEstimate(spec, inputs, flags, output);
  output.document({ dry_run: true, items, estimate: figures });
}

export async function printDryRun(
  submission: Submission,
  configPath: string,
  flags: SubmissionFlags,
  output: Output,
  reused?: Reused,
): Promise<void> {
  const { spec, cases, tree } = submission;
  if (!flags.farm) await checkUpstreams(spec, flags, output);
  const { shards } = subjectTraits(spec);
  const count = await sandboxesOf(submission);
  const variants = spec.variants.map((variant) => variant.name);
  const splits = splitSizes(cases ?? []);
  const factors = [
    ...(cases ? [pluralize(cases.length, "case")] : []),
    ...(shards > 1 ? [pluralize(shards, "shard")] : []),
    pluralize(spec.repeats, "repeat"),
    pluralize(variants.length, "variant"),
  ];
  const total = pluralize(count, cases ? "attempt" : "suite run");

  output.result(
    spec.climb
      ? `${factors.join(" × ")}${spec.climb.propose.length > 0 ? `, over at most ${pluralize(spec.climb.max_iterations, "iteration")}` : ""}: up to ${total}${spec.climb.rules === "paired" && count !== spec.climb.max_attempts ? ", and more for second looks" : ""}`
      : spec.audit
        ? `${factors[0]} and ${pluralize(variants.length, "probe")}: up to ${total}`
        : `${factors.join(" × ")} = ${total}`,
  );
  output.result(`${spec.audit ? "Probes" : "Variants"}: ${variants.join(", ")}`);
  if (cases?.[0]?.split) {
    output.result(`Split: ${SPLITS.map((split) => `${splits[split]} ${split}`).join(", ")}`);
  }
  const limits = limitsOf(spec, cases?.length ?? 0);
  if (cases && appUpstreams(spec).length > 0) {
    output.result(`Limits for each attempt: ${describeLimits(limits)}`);
  }
  output.result(`Workspace: ${pluralize(tree.length, "file")} in ${spec.origin.root}`);
  if (reused) output.result(`Would reuse ${describeReused(reused)}`);
  const inputs = {
    configPath,
    reused,
    beside: flags.reuse ?? [],
    sandboxes: count,
    pilot: `${spec.audit ? "an audit" : "a sweep"} with --limit 5`,
  };
  const figures = await printEstimate(spec, inputs, flags, output);
  output.document({
    dry_run: true,
    cases: cases?.length ?? null,
    repeats: spec.repeats,
    variants,
    attempts: cases ? count : null,
    suite_runs: cases ? null : count,
    splits: cases?.[0]?.split ? splits : null,
    ...(Object.keys(limits).length > 0 && { limits }),
    reused,
    estimate: figures,
  });
}
