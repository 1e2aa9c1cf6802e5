import { callFindings, caseSetFindings, capabilityPairsOf, seedFrom } from "@evalfarm/decision";
import type { MeteredCall, SuiteSpec } from "@evalfarm/protocol";
import type { Run } from "../../run.ts";
import type { Scope } from "../../store/attempts.ts";
import { type Pass, commandJob, inWindow, scopesOf } from "../pass.ts";
import { interleaved } from "../plan.ts";
import type { Subject } from "../subject.ts";
import { type SuiteResult, importSuite } from "./import-suite.ts";
import { suiteLeakGuard } from "./leak-guard.ts";
import { publishSuiteFiles } from "./suite-files.ts";

/** The shards' results for each repeat. A repeat that lacks a shard is left out, since it covers only some cases. */
function finishedRepeats(run: Run, scope: Scope, repeats: number, shards: number): SuiteResult[][] {
  const resultsOf = (repeat: number): SuiteResult[] =>
    Array.from({ length: shards }, (_, item) => ({ ...scope, item, repeat })).flatMap((key) => {
      const result = run.store.results.find("evaluate", key);
      return result?.kind === "evaluate" || result?.kind === "error" ? [{ key, result }] : [];
    });
  return Array.from({ length: repeats }, (_, index) => resultsOf(index + 1)).filter(
    ({ length }) => length === shards,
  );
}

async function measure(run: Run, spec: SuiteSpec, pass: Pass): Promise<void> {
  const scopes = scopesOf(run, pass);
  const progress = run.startProgress(pass.label, pass.repeats * spec.shards * scopes.length);
  const errors: unknown[] = [];
  const shards = Array.from({ length: spec.shards }, (_, position) => ({ position }));
  const plan = interleaved({ ...pass, variants: run.spec.variants }, () => shards);
  await inWindow(run, plan, async (planned) => {
    const job = commandJob(run, pass, planned);
    const values = { ...job.values, shard: String(planned.position + 1), shards: String(spec.shards) };
    // All shards share a seed, or a suite that shuffles before it shards would run some cases twice.
    const seed = seedFrom(run.spec.seed, pass.measurement, planned.repeat);
    await run.execute({ ...job, values, kind: "evaluate", seed, suffix: spec.result_suffix });
    progress.done += 1;
  }).catch((error: unknown) => errors.push(error));
  // Whatever has finished is reported, even where the rest has not.
  for (const scope of scopes) {
    errors.push(
      ...(await importSuite(run, spec, scope, finishedRepeats(run, scope, pass.repeats, spec.shards))),
    );
  }
  if (errors.length > 0) throw errors[0];
}

/** A suite's model calls belong to a whole run of it, and to none of its attempts. */
function callsIn({ store, id }: Run, { measurement, version, variant }: Scope): MeteredCall[] {
  return store.results
    .suiteRuns(id)
    .filter(
      ({ key }) => key.measurement === measurement && key.version === version && key.variant === variant,
    )
    .flatMap(({ result }) => result.log?.calls ?? []);
}

/** The `evaluate` form: a sandbox for each repeat, shard, version and variant, in which the suite runs and grades itself. */
export function suiteSubject(run: Run, spec: SuiteSpec): Subject {
  return {
    measure: (pass) => measure(run, spec, pass),
    async findings(scopes, known) {
      const calls = scopes.map((scope) => ({ name: scope.variant, calls: callsIn(run, scope) }));
      return [
        ...callFindings(calls, capabilityPairsOf(run.spec.variants)).filter(({ id }) =>
          known.every((other) => other.id !== id),
        ),
        ...caseSetFindings(await run.store.cases.all(run.id), { splitsKnown: false, prompts: null }),
      ];
    },
    publishFiles: () => publishSuiteFiles(run, spec),
    resultName(version, measurement) {
      // The suite's own file stands for a version only where one file holds all of its results.
      const lacksFile = run.store.results
        .suiteRuns(run.id)
        .some(
          ({ key, result }) =>
            key.version === version && key.measurement === measurement && result.file === null,
        );
      const isOneFile = run.spec.repeats === 1 && spec.shards === 1 && !lacksFile;
      return `${version}${isOneFile ? spec.result_suffix : ".json"}`;
    },
    tuningCalls: (scope) => Promise.resolve(callsIn(run, scope)),
    leakGuard: (climb, cases) => suiteLeakGuard(run, spec, climb, cases),
  };
}
