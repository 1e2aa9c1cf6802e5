import type { Case } from "@evalfarm/protocol";
import type { CheckResult, GraderJobs, GradingSpec } from "./core/grader.ts";
import { RunGraders } from "./grading.ts";

/** Grades one output with a registered grader that runs no job, as a run would. */
export async function gradeOutput(
  check: string,
  output: string,
  item: Partial<Case>,
  settings: GradingSpec["settings"] = {},
): Promise<CheckResult | undefined> {
  const graders = new RunGraders({ check, settings, model: null, grader: null });
  const grade = await graders.prepare({ id: "c", input: "q", fields: {}, ...item });
  const attempt = {
    readOutput: () => Promise.resolve(output),
    artifacts: null,
    workspace: "",
    appFolder: "",
  };
  return (await grade(attempt, {} as GraderJobs))[check];
}
