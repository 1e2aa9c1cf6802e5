import { type App, appUpstream, isCommand } from "./apps.ts";
import { type AttemptLimits, defaultLimits } from "./attempt-limits.ts";
import type { AuditSpec } from "./audits.ts";
import type { Hash } from "./blobs.ts";
import type { JobKind } from "./jobs.ts";
import type { ClimbSpec, GraderSpec, RunSpec, SuiteSpec } from "./run-spec.ts";

/** The kinds of run, each named for the command that starts it. */
export type RunKind =
  | { name: "sweep" }
  | { name: "audit"; audit: AuditSpec }
  | { name: "hillclimb-run"; climb: ClimbSpec }
  /** `outputs` is a blob with the earlier run's attempts, one a line. */
  | { name: "regrade"; outputs: Hash }
  | { name: "judge-run"; packet: string; judge: string };

export function runKindOf({ evaluation, climb, audit }: RunSpec): RunKind {
  if (audit) return { name: "audit", audit };
  if (climb) return { name: "hillclimb-run", climb };
  if (evaluation.form !== "run") return { name: "sweep" };
  const { judging, replay } = evaluation;
  if (judging) return { name: "judge-run", ...judging };
  return replay ? { name: "regrade", outputs: replay } : { name: "sweep" };
}

/** What the CLI, reports and the store need to know about a run's subject, so that none of them asks which it is. */
export interface SubjectTraits {
  /** The blob of cases. Null where only the first result tells which cases there are. */
  cases: Hash | null;
  /** The command, prompt or service that each case is put to. Null for a suite and for tasks. */
  app: App | null;
  /** The kinds of job that one measurement takes. */
  jobKinds: JobKind[];
  /** The user's commands that run in the app's image. */
  commands: string[][];
  graders: GraderSpec[];
  /** Whether the code under test reports its own results, and so runs all of its cases every time. */
  gradesItself: boolean;
  /** Whether the grader also reads artifacts or tool calls, so that equal outputs may rightly get different grades. */
  gradesFiles: boolean;
  shards: number;
  /** How its result files are read. */
  reading: Pick<SuiteSpec, "format" | "threshold">;
}

export function subjectTraits(spec: RunSpec): SubjectTraits {
  const { evaluation } = spec;
  if (evaluation.form === "evaluate") {
    const { command, shards, format, threshold } = evaluation;
    return {
      cases: null,
      app: null,
      jobKinds: ["evaluate"],
      commands: [command],
      graders: [],
      gradesItself: true,
      gradesFiles: false,
      shards,
      reading: { format, threshold },
    };
  }
  if (evaluation.form === "tasks") {
    const traits = {
      cases: evaluation.cases,
      app: null,
      commands: [],
      graders: [],
      gradesItself: false,
      gradesFiles: true,
    };
    return { jobKinds: ["task"], ...traits, shards: 1, reading: { format: "auto", threshold: 1 } };
  }
  const { command, cases, graders, collect, has_tests, grades_transcripts = false } = evaluation;
  const { name } = runKindOf(spec);
  const asksModel = graders.some(({ model }) => model);
  const programs = graders.flatMap(({ program }) => (program ? [program.command] : []));
  const jobKinds: JobKind[] = [];
  if (name === "judge-run" && !asksModel) jobKinds.push("judge");
  if (name === "sweep" || name === "hillclimb-run") jobKinds.push("run");
  const commands = jobKinds.length > 0 && isCommand(command) ? [command] : [];
  if (asksModel) jobKinds.push("ask");
  if (programs.length > 0) jobKinds.push("grade");
  return {
    cases,
    app: command,
    jobKinds,
    commands: [...commands, ...programs],
    graders,
    gradesItself: false,
    gradesFiles: collect.length > 0 || has_tests || grades_transcripts,
    shards: 1,
    reading: { format: "auto", threshold: 1 },
  };
}

/** How stored results name their kind: those of a suite that grades itself, or those that evalfarm had graded. */
export function resultFormOf(spec: RunSpec): "run" | "evaluate" {
  return subjectTraits(spec).gradesItself ? "evaluate" : "run";
}

/** Whether the app is one that the worker acts on itself, with no sandbox. */
export function hasDirectApp({ evaluation }: RunSpec): boolean {
  return evaluation.form === "run" && !isCommand(evaluation.command);
}

/** Whether the app or a grader runs in the sandbox that `[sandbox]` describes. */
export function usesAppSandbox(spec: RunSpec): boolean {
  return !hasDirectApp(spec) || subjectTraits(spec).commands.length > 0;
}

/** The upstreams that the app may call in this run. */
export function appUpstreams(spec: RunSpec): string[] {
  const { evaluation, variants, sandbox } = spec;
  if (evaluation.form !== "run" || isCommand(evaluation.command)) return sandbox.upstreams;
  if (!subjectTraits(spec).jobKinds.includes("run")) return [];
  return [...new Set(variants.flatMap(({ values }) => appUpstream(evaluation.command, values)))];
}

/** The limits on each attempt that follow from a spec with this many cases. */
export function limitsOf(spec: RunSpec, cases: number): AttemptLimits {
  const { limits, budget_usd, repeats, variants } = spec;
  const runsApp = subjectTraits(spec).jobKinds.some((kind) => kind === "run" || kind === "task");
  if (!runsApp || appUpstreams(spec).length === 0) return {};
  if (limits) return limits;
  // A run of version 1 started without the default, and may be on workers that ignore it.
  if (budget_usd === null || spec.spec_version === 1) return {};
  // A climb runs its cases again at each step, and a case that loops does so each time.
  const { max_iterations = 0, candidates = 0, max_attempts = Infinity } = spec.climb ?? {};
  const versions = max_iterations * candidates + variants.length;
  return defaultLimits(budget_usd, Math.min(max_attempts, cases * repeats * versions));
}

/** The upstreams of the models that a run's graders ask. */
export function judgeUpstreams(spec: RunSpec): string[] {
  return [...new Set(subjectTraits(spec).graders.flatMap(({ model }) => model?.upstream ?? []))];
}

/** The upstream of the simulated user, if the run has one. */
export function userUpstreams(spec: RunSpec): string[] {
  const { evaluation } = spec;
  const upstream = evaluation.form === "run" && evaluation.user?.upstream;
  return upstream && subjectTraits(spec).jobKinds.includes("run") ? [upstream] : [];
}

/** The upstreams that the run's attempts may call: the app's, the simulated user's and the graders'. */
export function attemptUpstreams(spec: RunSpec): string[] {
  return [appUpstreams(spec), spec.sandbox.upstreams, userUpstreams(spec), judgeUpstreams(spec)].flat();
}

/** The upstreams that the attempts and the proposer use. */
export function upstreamNamesOf(spec: RunSpec): Set<string> {
  return new Set([...attemptUpstreams(spec), ...(spec.climb?.propose_sandbox.upstreams ?? [])]);
}

/** The error for `--reuse` in a run that cannot take it, or null. */
export function whyNoReuse(spec: RunSpec): string | null {
  const { name } = runKindOf(spec);
  if (spec.climb && (spec.climb.rules === "strict" || spec.climb.guardrails.length > 0)) {
    return 'With rules = "strict" or [[guardrails]], the final test may read the baseline, and it never reads reused results. Leave out --reuse.';
  }
  return name === "sweep" || spec.climb
    ? null
    : `Only a sweep or a climb can reuse results, and not ${name}.`;
}
