import { seedFrom } from "@evalfarm/decision";
import type { SuiteSpec } from "@evalfarm/protocol";
import type { Run } from "../run.ts";
import type { Scope } from "../store/attempts.ts";
import { type SuiteResult, importSuite } from "./import-suite.ts";
import { type Pass, commandJob, inWindow, scopeOf } from "./pass.ts";
import { interleaved } from "./plan.ts";

/** What each repeat's shards gave. A repeat that still lacks one covers too few cases to count. */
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

/** The `evaluate` form: a sandbox for each repeat, shard, version and variant, in which the suite runs and grades itself. */
export async function runSuite(run: Run, form: SuiteSpec, pass: Pass): Promise<void> {
  const scopes = pass.versions.flatMap((version) =>
    run.spec.variants.map((variant) => scopeOf(run, pass.measurement, version.name, variant)),
  );
  const progress = {
    label: pass.label,
    total: pass.repeats * form.shards * scopes.length,
    done: 0,
    reused: 0,
  };
  run.progress = progress;
  const obstacles: unknown[] = [];
  const shards = Array.from({ length: form.shards }, (_, position) => ({ position }));
  const plan = interleaved({ ...pass, variants: run.spec.variants }, () => shards);
  await inWindow(run, plan, async (turn) => {
    const job = commandJob(run, pass, turn);
    const values = { ...job.values, shard: String(turn.position + 1), shards: String(form.shards) };
    // One seed for all shards, or a suite that shuffles before it divides would have them overlap.
    const seed = seedFrom(run.spec.seed, pass.measurement, turn.repeat);
    await run.execute({ ...job, values, kind: "evaluate", seed, suffix: form.result_suffix });
    progress.done += 1;
  }).catch((error: unknown) => obstacles.push(error));
  // Whatever has finished is reported, even where the rest has not.
  for (const scope of scopes) {
    obstacles.push(
      ...(await importSuite(run, form, scope, finishedRepeats(run, scope, pass.repeats, form.shards))),
    );
  }
  if (obstacles.length > 0) throw obstacles[0];
}
