import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Referee, reportOnSweep, savedLab, sweepSurvey } from "@evalfarm/decision";
import { BASELINE, MAIN, type Problem } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { MAIN_DOCUMENT, hillclimbJson, verdictsOf } from "../documents.ts";
import { type ClimbPlan, type Params, type SweepPlan, hasEarlierRules } from "../params.ts";
import { computeReview } from "../reviews/compute.ts";
import { StoredAttempts } from "./stored-attempts.ts";

export interface Recomputed {
  /** What each JSON file must hold, by its path. */
  documents: Record<string, object>;
  problems: Problem[];
}

/** Its findings are advice, and rest in part on the workspace, which the folder lacks. */
function recomputeSweep(
  stored: StoredAttempts,
  { options, rules_version }: SweepPlan & Params,
): Recomputed["documents"] {
  const survey = sweepSurvey(options.variants, options.min_effect);
  const passes = options.variants.map(({ name }) => stored.of(MAIN, BASELINE, name));
  for (const item of stored.cases.values()) {
    survey.add(
      item,
      passes.map((pass) => pass?.get(item.id) ?? []),
    );
  }
  const { variants, comparisons } = reportOnSweep(survey, rules_version);
  return { [MAIN_DOCUMENT.sweep]: { status: "complete", variants, comparisons } };
}

async function recomputeClimb(
  stored: StoredAttempts,
  plan: ClimbPlan & Params,
): Promise<Recomputed["documents"]> {
  const { options, record } = plan;
  // An earlier release may have read a suite's own files otherwise. Their hashes still guard them.
  if (options.form === "run" || !hasEarlierRules(plan)) await stored.compareWithResultFiles(plan);
  const lab = savedLab({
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
  const referee = await Referee.begin(lab, options, record.steps[0]?.repeats ?? options.repeats);
  await referee.replay(record.steps);
  await referee.useRepeats(options.repeats);
  const outcome = {
    noise: referee.noise,
    steps: referee.steps,
    final: await referee.finish(record.leaks, plan.rules_version),
    notices: [],
  };

  const [path = ""] =
    Object.entries(record.results).find(([, { version }]) => version === referee.kept.version) ?? [];
  const kept = path.slice("results/".length);
  return {
    [MAIN_DOCUMENT["hillclimb-run"]]: hillclimbJson(outcome, kept, {}),
    "loop.json": { status: "complete", ...verdictsOf(outcome, kept) },
  };
}

/** Takes a folder's decisions again, from the inputs and options in it. */
export async function recompute(folder: string, params: Params): Promise<Recomputed> {
  if (params.command !== "sweep" && params.command !== "hillclimb-run") {
    const { document } = await computeReview(params, ({ file }) => readFile(join(folder, file)));
    return { documents: { [MAIN_DOCUMENT[params.command]]: { ...document, options: {} } }, problems: [] };
  }
  const stored = await StoredAttempts.read(folder);
  const documents =
    params.command === "sweep" ? recomputeSweep(stored, params) : await recomputeClimb(stored, params);
  return { documents, problems: stored.problems };
}
