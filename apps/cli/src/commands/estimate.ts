import { dirname, relative, resolve } from "node:path";
import {
  type ClimbSpec,
  type Reused,
  type RunSpec,
  appUpstreams,
  runKindOf,
  subjectTraits,
  userUpstreams,
} from "@evalfarm/protocol";
import { type PastAverage, findAverages, fingerprintOf } from "@evalfarm/run-folder";
import { dollars, duration, listSome, pluralize, sum } from "@evalfarm/util";

/** About what a proposal takes where they are many, as in `npm run simulate`. */
const ATTEMPTS_PER_PROPOSAL = 20;

export interface Estimate {
  /** Cost and time are null unless earlier runs cover all of the work. */
  cost_usd: number | null;
  seconds: number | null;
  /** The run folders that the estimate is based on. */
  from: string[];
  /** The work whose cost is not known. */
  unknown: string[];
}

interface Work {
  name: string;
  count: number;
  /** How many of these jobs run at one time. */
  parallel: number;
  isMetered: boolean;
  average: PastAverage | undefined;
}

export interface EstimateInputs {
  configPath: string;
  /** Paths beside which earlier runs may lie. */
  beside: readonly string[];
  /** App sandboxes, over all variants. */
  sandboxes: number;
  concurrency: number;
  /** The jobs that need not run. */
  reused?: Reused | undefined;
}

function nameOf(spec: RunSpec, kind: string, variant: string): string {
  if (runKindOf(spec).name === "judge-run") return "the judge";
  if (kind === "propose") return "the proposer";
  return ["grade", "ask"].includes(kind) ? `the grader of ${variant}` : `variant ${variant}`;
}

function jobsPerAttempt(spec: RunSpec, kind: string): number {
  const { graders } = subjectTraits(spec);
  if (kind === "grade") return graders.filter(({ program }) => program).length;
  return kind === "ask" ? graders.filter(({ model }) => model).length : 1;
}

function proposalsOf({ max_iterations, candidates, max_attempts }: ClimbSpec, attempts: number): number {
  return Math.min(
    max_iterations * candidates,
    max_attempts ? Math.ceil(attempts / ATTEMPTS_PER_PROPOSAL) : Infinity,
  );
}

async function workOf(
  spec: RunSpec,
  { configPath, beside, sandboxes, concurrency, reused }: EstimateInputs,
): Promise<Work[]> {
  const searchFolders = [dirname(configPath), "."].flatMap((base) => [resolve(base), resolve(base, "runs")]);
  const averages = await findAverages([...beside.map((path) => dirname(resolve(path))), ...searchFolders]);
  const { climb, variants } = spec;
  const jobKinds = [...subjectTraits(spec).jobKinds, ...(climb?.propose.length ? ["propose"] : [])];
  return variants.flatMap(({ name }) =>
    jobKinds.flatMap((kind) => {
      const proposer = kind === "propose" ? climb : null;
      const planned =
        (proposer ? proposalsOf(proposer, sandboxes) : jobsPerAttempt(spec, kind) * sandboxes) /
        variants.length;
      const taken = reused?.jobs.find((jobs) => jobs.kind === kind && jobs.variant === name)?.count ?? 0;
      if (taken >= planned) return [];
      return {
        name: nameOf(spec, kind, name),
        count: planned - taken,
        parallel: proposer ? proposer.candidates : Math.min(concurrency, sandboxes || 1),
        isMetered:
          kind === "ask" ||
          (kind === "run" && appUpstreams(spec).length + userUpstreams(spec).length > 0) ||
          (proposer?.propose_sandbox ?? spec.sandbox).upstreams.length > 0,
        average: averages.get(fingerprintOf(spec, kind, name)),
      };
    }),
  );
}

/** Estimates cost and time from what the same commands took in earlier runs. `lines` is the estimate as text. */
export async function estimate(
  spec: RunSpec,
  inputs: EstimateInputs,
): Promise<{ figures: Estimate; lines: string[] }> {
  const work = await workOf(spec, inputs);
  const metered = work.filter(({ isMetered }) => isMetered);
  const unknown = metered
    .filter(({ average }) => (average?.cost_usd ?? null) === null)
    .map(({ name }) => name);
  const cost = sum(metered, ({ count, average }) => count * (average?.cost_usd ?? 0));
  const untimed = work.filter(({ average }) => !average).map(({ name }) => name);
  const ms = sum(work, ({ count, parallel, average }) => (count * (average?.duration_ms ?? 0)) / parallel);
  const seconds = Math.ceil(ms / 1000);
  const from = [...new Set(work.flatMap(({ average }) => (average ? relative(".", average.folder) : [])))];
  const figures = {
    cost_usd: unknown.length === 0 ? Number(cost.toFixed(10)) : null,
    seconds: untimed.length === 0 ? seconds : null,
    from,
    unknown,
  };

  const { budget_usd, climb } = spec;
  const about = climb ? "up to about" : "about";
  const lines: string[] = [];
  if (metered.length > 0) {
    const costs = unknown.length < metered.length ? [`${about} ${dollars(cost)}`] : [];
    const unpriced = `unknown for ${listSome(unknown, 5)}, which no earlier run has priced`;
    if (unknown.length > 0) costs.push(unpriced);
    const overBudget = cost > (budget_usd ?? Infinity) ? `; over budget_usd = ${budget_usd}` : "";
    lines.push(`Cost: ${costs.join(", and ")}${overBudget}`);
  }
  if (untimed.length < work.length) {
    const rest = untimed.length > 0 ? `, and unknown for ${listSome(untimed, 5)}` : "";
    lines.push(`Time: ${about} ${duration(seconds)} at ${inputs.concurrency} at a time${rest}`);
  }
  if (from.length > 0) {
    const runs = pluralize(Math.min(...work.map(({ average }) => average?.jobs ?? Infinity)), "run");
    lines.push(`Estimated from ${listSome(from, 5)}, with at least ${runs} of each command`);
  }
  return { figures, lines };
}
