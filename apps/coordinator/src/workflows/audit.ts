import { type ProbeAttempt, auditCase } from "@evalfarm/decision";
import {
  type AuditReport,
  type AuditSpec,
  BASELINE,
  MAIN,
  type Probe,
  fromTextRef,
  repeatsOfProbe,
} from "@evalfarm/protocol";
import { groupBy, memoize, pluralize } from "@evalfarm/util";
import { IncompleteError } from "../run.ts";
import type { WorkflowRun } from "../workflow-run.ts";
import type { StoredAttempt } from "../store/attempts.ts";
import { type Pass, scopesOf } from "../subjects/pass.ts";
import type { Subject } from "../subjects/subject.ts";
import { reportOnAttempts } from "./sweep.ts";

async function attemptsOf(
  run: WorkflowRun,
  stored: readonly StoredAttempt[],
  variant: Probe,
): Promise<ProbeAttempt[]> {
  const attempts: ProbeAttempt[] = [];
  for (const { repeat, status, checks, message, output } of stored) {
    const text = variant === "search" ? await fromTextRef(output, run.blobs) : "";
    attempts.push({ repeat, status, checks, message, output: text });
  }
  return attempts;
}

/** @param plan the probes of each case, by its position. */
async function reportOnProbes(
  run: WorkflowRun,
  { exposed }: AuditSpec,
  plan: Probe[][],
): Promise<AuditReport> {
  const pairs = exposed.flatMap(({ place, case_ids }) => case_ids.map((id) => ({ id, place })));
  const places = groupBy(pairs, ({ id }) => id);
  const report: AuditReport = { cases: plan.length, findings: [], not_checked: [] };
  const readerOf = memoize((variant: string) =>
    run.store.attempts.readerOf(
      { run: run.id, measurement: MAIN, version: BASELINE, variant },
      run.spec.variants.length,
    ),
  );
  for await (const { position, item } of run.store.cases.inOrder(run.id)) {
    const probes = new Map<Probe, { planned: number; attempts: ProbeAttempt[] }>();
    for (const probe of plan[position] ?? []) {
      const planned = repeatsOfProbe(probe, run.spec.repeats);
      probes.set(probe, { planned, attempts: await attemptsOf(run, await readerOf(probe)(position), probe) });
    }
    const { findings, unchecked } = auditCase({
      id: item.id,
      isTask: item.task !== undefined,
      probes,
      exposed: (places.get(item.id) ?? []).map(({ place }) => place),
    });
    report.findings.push(...findings);
    report.not_checked.push(...unchecked);
  }
  return report;
}

/** A sweep of the probes that apply to each case. One that stops early still reports what it has found. */
export async function audit(run: WorkflowRun, subject: Subject, sweep: Pass, spec: AuditSpec): Promise<void> {
  const chosen = new Set(run.spec.variants.map(({ name }) => name));
  const plan: Probe[][] = [];
  for await (const { item } of run.store.cases.inOrder(run.id)) {
    plan.push(((await subject.probesOf?.(item)) ?? []).filter((probe) => chosen.has(probe)));
  }
  const pass: Pass = {
    ...sweep,
    label: "audit",
    repeatsOf: ({ position, variant: { name } }) =>
      plan[position]?.some((probe) => probe === name) ? repeatsOfProbe(name, sweep.repeats) : 0,
  };
  const errors: unknown[] = [];
  await subject.measure(pass).catch((error: unknown) => errors.push(error));
  await reportOnAttempts(run, subject, scopesOf(run, pass), errors.length === 0);
  const report = await reportOnProbes(run, spec, plan);
  // Health findings are about an app's scores, and no app ran.
  run.update({ audit: report, sweep: run.state.sweep && { ...run.state.sweep, findings: [] } });
  if (errors.length > 0) throw errors[0];
  const [first, ...others] = report.not_checked.filter(({ incomplete }) => incomplete);
  if (!first) return;
  throw new IncompleteError(
    `errors left ${pluralize(others.length + 1, "question")} not checked, the first for "${first.case_id}". ${first.message.replace(/\.?$/, ".")}`,
  );
}
