import { callFindings, caseSetScan, capabilityPairsOf, seedFrom } from "@evalfarm/decision";
import type { JobKey, MeteredCall, ResultOf, SuiteSpec } from "@evalfarm/protocol";
import type { WorkflowRun } from "../../workflow-run.ts";
import type { Scope } from "../../store/attempts.ts";
import type { SuiteRun } from "../../store/results.ts";
import { needsCanaries, refusalIn, tryEachVariant } from "../canary.ts";
import { type Pass, commandJob, inWindow, scopeOf, scopesOf } from "../pass.ts";
import { type PlannedJob, interleaved } from "../plan.ts";
import type { Subject } from "../subject.ts";
import { type SuiteResult, importSuite } from "./import-suite.ts";
import { suiteLeakGuard } from "./leak-guard.ts";
import { publishSuiteFiles } from "./suite-files.ts";

async function suiteRunsOf(
  { store, id }: WorkflowRun,
  measurement: string,
  version: string,
): Promise<SuiteRun[]> {
  const runs = await store.results.suiteRuns(id);
  return runs.filter(({ key }) => key.measurement === measurement && key.version === version);
}

/** The shards' results for each repeat. A repeat with a missing shard is left out, since it covers only some cases. */
async function finishedRepeats(
  run: WorkflowRun,
  scope: Scope,
  repeats: number,
  shards: number,
): Promise<SuiteResult[][]> {
  const resultAt = async (key: JobKey): Promise<SuiteResult[]> => {
    const result = await run.store.results.find("evaluate", key);
    return result?.kind === "evaluate" || result?.kind === "error" ? [{ key, result }] : [];
  };
  const finished: SuiteResult[][] = [];
  for (let repeat = 1; repeat <= repeats; repeat++) {
    const keys = Array.from({ length: shards }, (_, item) => ({ ...scope, item, repeat }));
    const results = (await Promise.all(keys.map(resultAt))).flat();
    if (results.length === shards) finished.push(results);
  }
  return finished;
}

async function measure(run: WorkflowRun, spec: SuiteSpec, pass: Pass): Promise<void> {
  const scopes = scopesOf(run, pass);
  const progress = run.startProgress(pass.label, pass.repeats * spec.shards * scopes.length);
  const errors: unknown[] = [];
  const shards = Array.from({ length: spec.shards }, (_, position) => ({ position }));
  const plan = interleaved({ ...pass, variants: run.spec.variants }, () => shards);
  const execute = (planned: PlannedJob): Promise<ResultOf<"evaluate" | "error">> => {
    const job = commandJob(run, pass, planned);
    const values = { ...job.values, shard: String(planned.position + 1), shards: String(spec.shards) };
    // All shards share a seed, or a suite that shuffles before it shards would run some cases twice.
    const seed = seedFrom(run.spec.seed, pass.measurement, planned.repeat);
    return run.execute({ ...job, values, kind: "evaluate", seed, suffix: spec.result_suffix });
  };
  const runAll = async (): Promise<void> => {
    const [version] = pass.versions;
    // A suite cannot run one case, so its first shard goes first. The store then answers that job.
    if (version && needsCanaries(run, pass, progress.total)) {
      await tryEachVariant(run, pass, async (variant) => {
        const { log } = await execute({ version, variant, position: 0, repeat: 1 });
        const refusal = refusalIn(log?.calls ?? []);
        if (refusal?.kind !== "broken") return undefined;
        await run.store.results.redoOnResume(
          scopeOf(run, pass.measurement, version.name, variant),
          "evaluate",
        );
        return refusal.cause;
      });
    }
    await inWindow(run, plan, async (planned) => {
      await execute(planned);
      progress.done += 1;
    });
  };
  await runAll().catch((error: unknown) => errors.push(error));
  // Import the repeats that have finished, even if others have not.
  for (const scope of scopes) {
    const repeats = await finishedRepeats(run, scope, pass.repeats, spec.shards);
    errors.push(...(await importSuite(run, spec, scope, repeats)));
  }
  if (errors.length > 0) throw errors[0];
}

/** A suite's model calls belong to a run of the suite, and to none of its attempts. */
async function callsIn(run: WorkflowRun, { measurement, version, variant }: Scope): Promise<MeteredCall[]> {
  const runs = (await suiteRunsOf(run, measurement, version)).filter(({ key }) => key.variant === variant);
  return runs.flatMap(({ result }) => result.log?.calls ?? []);
}

/** The `evaluate` form: a sandbox for each repeat, shard, version and variant, in which the suite runs and grades itself. */
export function suiteSubject(run: WorkflowRun, spec: SuiteSpec): Subject {
  return {
    measure: (pass) => measure(run, spec, pass),
    async findings(scopes, known) {
      const calls = await Promise.all(
        scopes.map(async (scope) => ({ name: scope.variant, calls: await callsIn(run, scope) })),
      );
      const ofCalls = callFindings(calls, capabilityPairsOf(run.spec.variants));
      const ofCases = await run.store.cases.scan(run.id, caseSetScan({ splitsKnown: false, prompts: null }));
      return [...ofCalls.filter(({ id }) => known.every((other) => other.id !== id)), ...ofCases];
    },
    baselines: () => Promise.resolve([]),
    publishFiles: () => publishSuiteFiles(run, spec),
    async resultName(version, measurement) {
      // The suite's own file represents a version only if one file contains all of its results.
      const runs = measurement ? await suiteRunsOf(run, measurement, version) : [];
      const isFileMissing = runs.some(({ result }) => result.file === null);
      const isOneFile = run.spec.repeats === 1 && spec.shards === 1 && !isFileMissing;
      return `${version}${isOneFile ? spec.result_suffix : ".json"}`;
    },
    tuningCalls: (scope) => callsIn(run, scope),
    leakGuard: (climb, cases) => suiteLeakGuard(run, spec, climb, cases),
  };
}
