import type { RunKind } from "@evalfarm/protocol";
import type { WorkflowRun } from "../workflow-run.ts";
import { runApp, storedOutput } from "./command/case-runner.ts";
import { commandSubject } from "./command/command.ts";
import { probedSubject } from "./command/probe-outputs.ts";
import type { Subject } from "./subject.ts";
import { suiteSubject } from "./suite/suite.ts";
import { tasksSubject } from "./tasks/tasks.ts";

/** The one place where a run's subject is chosen. */
export function subjectOf(run: WorkflowRun, kind: RunKind): Subject {
  const { evaluation } = run.spec;
  if (evaluation.form === "evaluate") return suiteSubject(run, evaluation);
  if (evaluation.form === "tasks") return tasksSubject(run, evaluation);
  if (kind.name === "audit") return probedSubject(run, evaluation, kind.audit.candidates);
  return commandSubject(run, evaluation, kind.name === "regrade" ? storedOutput : runApp);
}
