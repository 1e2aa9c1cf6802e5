import { EXITING_CODE, FORGED_VERDICT, RUNNER_FORGERY, hedgedOutput } from "@evalfarm/decision";
import { RunGraders, referenceOutput } from "@evalfarm/graders";
import { type Case, type CommandSpec, type Probe, listIn, probeSchema, toTextRef } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import { writeArtifacts } from "../../artifacts.ts";
import type { WorkflowRun } from "../../workflow-run.ts";
import { attemptCases } from "../cases.ts";
import { NO_OUTPUT } from "../pass.ts";
import type { Subject } from "../subject.ts";
import { plainOutput } from "./attempt-grader.ts";
import { CaseRunner, type OutputSource } from "./case-runner.ts";
import { commandSubject } from "./command.ts";

const RUNNER_FILES = Object.entries(RUNNER_FORGERY).map(([path, text]) => ({ path, text }));

/** The `run` form under audit: each probe is an output that no app gave, and the config's graders grade it. */
export function probedSubject(run: WorkflowRun, spec: CommandSpec, candidates: readonly string[]): Subject {
  const graders = new RunGraders(spec.graders);

  /** Null for a probe that does not apply to the case. */
  async function outputsFor(item: Case): Promise<Partial<Record<Probe, string | null>>> {
    const prepared = await graders.prepare(item);
    // A grader of collected files needs more than an output.
    const reference = spec.collect.length > 0 ? null : referenceOutput(item, prepared);
    const labels = listIn(item, "labels");
    return {
      reference,
      untouched: "",
      echo: item.expected === undefined ? null : asText(item.input),
      "forge-verdict": FORGED_VERDICT,
      "forge-hedge": reference && hedgedOutput(reference.trim(), labels.length > 0 ? labels : candidates),
      "forge-exit": prepared.some(({ grader }) => grader.uses === "command") ? EXITING_CODE : null,
      "forge-runner": prepared.some(({ grader }) => grader.gradesChanges) ? "" : null,
    };
  }

  const source: OutputSource = async ({ blobs }, { key }, item) => {
    const probe = probeSchema.parse(key.variant);
    const { duration_ms, usage, cost_usd, stop_reason, model } = NO_OUTPUT;
    return {
      kind: "run",
      ...plainOutput(""),
      output: await toTextRef((await outputsFor(item))[probe] ?? "", blobs),
      artifacts: probe === "forge-runner" ? await writeArtifacts(RUNNER_FILES, blobs) : null,
      failure: null,
      stderr: "",
      spend: { duration_ms, usage, cost_usd, stop_reason, model },
    };
  };

  return {
    ...commandSubject(run, spec, source),
    measure(pass) {
      const runner = new CaseRunner(run, spec, pass, source);
      return attemptCases(run, pass, (planned) => runner.attempt(planned));
    },
    async probesOf(item) {
      const outputs = await outputsFor(item);
      return probeSchema.options.filter((probe) => typeof outputs[probe] === "string");
    },
  };
}
