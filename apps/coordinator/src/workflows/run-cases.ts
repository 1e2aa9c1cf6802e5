import { BASELINE, MAIN, type CommandSpec } from "@evalfarm/protocol";
import type { Run } from "../run.ts";
import type { PlacedCase } from "../store/cases.ts";
import { CaseRunner, type Planned } from "./case-runner.ts";
import { gradeTwice } from "./grade-twice.ts";
import { GraderWatch } from "./grader-watch.ts";
import { noticeSelfGrading } from "./self-grading.ts";
import { judgeItem } from "./judge-item.ts";
import { type Pass, inWindow, scopeOf } from "./pass.ts";
import { interleaved } from "./plan.ts";

async function* casesOf(run: Run, pass: Pass): AsyncGenerator<PlacedCase> {
  for await (const placed of run.store.cases.inOrder(run.id)) if (pass.includes(placed.item)) yield placed;
}

function plan(run: Run, pass: Pass, repeats: number): AsyncGenerator<Planned> {
  return interleaved({ versions: pass.versions, variants: run.spec.variants, repeats }, () =>
    casesOf(run, pass),
  );
}

/** The `run` form: a sandbox for each case, repeat and variant, and another for its grader. */
export async function runCases(run: Run, form: CommandSpec, pass: Pass): Promise<void> {
  const progress = { label: pass.label, total: 0, done: 0, reused: 0 };
  for await (const _ of plan(run, pass, 1)) progress.total += pass.repeats;
  run.progress = progress;

  const isBegun = pass.versions.some(({ name }) =>
    run.spec.variants.some((variant) =>
      run.store.attempts.hasAny(scopeOf(run, pass.measurement, name, variant)),
    ),
  );
  const runner = new CaseRunner(run, form, pass);
  const watch = new GraderWatch(run, pass.label, Boolean(run.state.climb?.noise));
  await inWindow(run, plan(run, pass, pass.repeats), async (planned) => {
    const scope = scopeOf(run, pass.measurement, planned.version.name, planned.variant);
    if (isBegun && run.store.attempts.isSettled(scope, planned.position, planned.repeat)) {
      progress.reused += 1;
    } else {
      const made = await (form.judging
        ? judgeItem(run, form, await runner.jobFor(planned), planned)
        : runner.attempt(planned));
      if (await run.store.attempts.record(scope, planned.position, made)) {
        run.metrics.attempts.inc({ status: made.status });
      }
      await watch.see({ item: planned.position, repeat: planned.repeat, ...scope }, planned.item, made);
    }
    progress.done += 1;
  });
  const isBaseline = pass.measurement === MAIN && pass.versions[0]?.name === BASELINE;
  if (isBaseline && form.grade_twice > 0) await gradeTwice(run, form, pass, runner, plan(run, pass, 1));
  if (run.spec.climb && form.model) await noticeSelfGrading(run, pass, plan(run, pass, 1));
}
