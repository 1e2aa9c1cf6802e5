import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { ClimbDecider, reportOnSweep, savedSource, sweepHealthCheck } from "@evalfarm/decision";
import { BASELINE, MAIN, type VerifyProblem } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { MAIN_DOCUMENT, hillclimbJson, verdictsOf } from "../documents.ts";
import { type ClimbPlan, type Params, type SweepPlan, hasEarlierRules } from "../params.ts";
import { computeReview } from "../reviews/compute.ts";
import { StoredAttempts } from "./stored-attempts.ts";

/** The expected content of JSON files, by path. */
type Documents = Record<string, object>;

/** A sweep's findings are not recomputed: they are advice, and some need the workspace, which the folder lacks. */
function recomputeSweep(stored: StoredAttempts, { options, rules_version }: SweepPlan & Params): Documents {
  const healthCheck = sweepHealthCheck(options.variants, options.min_effect);
  const passes = options.variants.map(({ name }) => stored.of(MAIN, BASELINE, name));
  for (const item of stored.cases.values()) {
    const attempts = passes.map((pass) => pass?.get(item.id) ?? []);
    healthCheck.add(item, attempts);
  }
  const { variants, comparisons } = reportOnSweep(healthCheck, rules_version);
  return { [MAIN_DOCUMENT.sweep]: { status: "complete", variants, comparisons } };
}

async function recomputeClimb(stored: StoredAttempts, plan: ClimbPlan & Params): Promise<Documents> {
  const { options, record } = plan;
  // An earlier release may have read a suite's own files differently. Their hashes still protect them.
  if (options.form === "run" || !hasEarlierRules(plan)) await stored.compareWithResultFiles(plan);
  const source = savedSource({
    cases: [...stored.cases.values()],
    canRerun: true,
    fromSuite: options.form === "evaluate",
    gradesFiles: options.grades_files,
    resultName: () => null,
    attemptsOf: (measurement, version) => {
      const attempts = stored.of(measurement, version);
      if (attempts) return attempts;
      throw new UserError(
        `the rules call for measurement "${measurement}" of version ${version}, and the folder has none.`,
      );
    },
  });
  const decider = await ClimbDecider.begin(source, options, record.steps[0]?.repeats ?? options.repeats);
  await decider.replay(record.steps);
  await decider.useRepeats(options.repeats);
  const final = await decider.finish(record.leaks, record.final_plan, plan.rules_version);
  const outcome = { noise: decider.noise, steps: decider.steps, final, notices: [] };

  const [path = ""] =
    Object.entries(record.results).find(([, { version }]) => version === decider.kept.version) ?? [];
  const kept = path.slice("results/".length);
  return {
    [MAIN_DOCUMENT["hillclimb-run"]]: hillclimbJson(outcome, kept, {}),
    "loop.json": { status: "complete", ...verdictsOf(outcome, kept) },
  };
}

/** Recomputes a folder's decisions from the inputs and options in it. */
export async function recompute(
  folder: string,
  params: Params,
): Promise<{ documents: Documents; problems: VerifyProblem[] }> {
  if (params.command !== "sweep" && params.command !== "hillclimb-run") {
    const { document } = await computeReview(params, ({ file }) => readFile(join(folder, file)));
    return { documents: { [MAIN_DOCUMENT[params.command]]: { ...document, options: {} } }, problems: [] };
  }
  const stored = await StoredAttempts.read(folder);
  const documents =
    params.command === "sweep" ? recomputeSweep(stored, params) : await recomputeClimb(stored, params);
  return { documents, problems: stored.problems };
}
