import {
  type Finding,
  HUNG_UP,
  type MeteredCall,
  type Spend,
  reachedLimit,
  wasFiltered,
  wasTruncated,
} from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import {
  type CountUnit,
  type Detector,
  Occurrences,
  type ObservedAttempt,
  modelUsesOf,
} from "../detector.ts";
import { finding, quoted } from "../finding.ts";
import type { CapabilityPairs } from "../scores/inversion.ts";
import { unappliedReasoning, unappliedVariants } from "./config-not-applied.ts";
import { isAnotherModel, isSameModel } from "./model-names.ts";

/** A warning that is raised by any attempt, or call, that shows one symptom. */
interface Symptom {
  id: Finding["id"];
  /** A description of each occurrence in the attempt. */
  find(attempt: ObservedAttempt): string[];
  summary(seen: Occurrences, names: readonly string[], unit: CountUnit): string;
  advice: string;
}

function appCalls({ calls = [] }: ObservedAttempt): MeteredCall[] {
  return calls.filter(({ by }) => by === "app");
}

function failureOf({ status, error, upstream, duration_ms }: MeteredCall): string[] {
  if (error === null) return [];
  if (status === null) return [`${upstream} had not answered after ${duration_ms} ms`];
  return error === HUNG_UP ? [] : [error];
}

function stopReason(stopped: Pick<Spend, "stop_reason"> | undefined): string[] {
  return stopped ? [`stop_reason ${stopped.stop_reason}`] : [];
}

function stopSummary(what: string): Symptom["summary"] {
  return (seen, names, unit) =>
    `${seen.describe(names, unit)} ${what}${unit === "attempt" ? `, in ${pluralize(seen.cases.size, "case")}` : ""}`;
}

/** The checks whose judge is the model under test. */
export function selfJudgedChecks(attempt: ObservedAttempt): { name: string; judge: string }[] {
  if (!Object.values(attempt.checks).some(({ judge }) => judge)) return [];
  const tested = modelUsesOf(attempt).flatMap(({ model }) => [model?.asked, model?.answered]);
  return Object.entries(attempt.checks).flatMap(([name, { judge }]) =>
    judge && tested.some((model) => model && isSameModel(model, judge)) ? { name, judge } : [],
  );
}

const SYMPTOMS: readonly Symptom[] = [
  {
    // An app that catches its exceptions turns a misspelt model or a rejected tool into wrong answers.
    id: "failed_calls",
    find: (attempt) =>
      attempt.status === "error" || !attempt.calls?.length ? [] : appCalls(attempt).flatMap(failureOf),
    summary: (seen, names) => `${seen.describe(names, "model call")} got a refusal or no answer`,
    advice: "What the app did next was scored, so fix the cause before you trust the score.",
  },
  {
    id: "truncated_outputs",
    find: (attempt) => stopReason([attempt].find(wasTruncated)),
    summary: stopSummary("ran out of output tokens"),
    advice:
      "Raise the token limit or ask for a shorter answer: a cut-off answer is graded as if it were whole.",
  },
  {
    id: "limit_reached",
    find: (attempt) => stopReason([attempt].find(reachedLimit)),
    summary: stopSummary("stopped at a limit of the harness"),
    advice: "Raise that limit, unless staying within it is part of the task.",
  },
  {
    id: "filtered_replies",
    // The attempt's stop reason comes from its last call (or a truncated one), so earlier calls are checked too.
    find: (attempt) => stopReason([attempt, ...appCalls(attempt)].find(wasFiltered)),
    summary: stopSummary("had a reply filtered by the provider or refused by the model"),
    advice:
      "What the app did without the reply was scored. Read those cases before you take them for wrong answers.",
  },
  {
    id: "model_mismatch",
    find(attempt) {
      const other = modelUsesOf(attempt).find(
        ({ model }) =>
          model?.asked &&
          model.answered &&
          !model.is_deployment &&
          isAnotherModel(model.asked, model.answered),
      )?.model;
      return other ? [`${other.asked} was asked, and ${other.answered} answered`] : [];
    },
    summary: (seen, names, unit) =>
      `Another model than the one asked for answered ${seen.describe(names, unit)}`,
    advice: "Look for a fallback or a rewrite in the provider or proxy before crediting the score to either.",
  },
  {
    id: "self_graded",
    find(attempt) {
      if (!modelUsesOf(attempt).some(({ model }) => model)) return [];
      const checks = selfJudgedChecks(attempt).map(({ name, judge }) => `${judge} judged ${quoted(name)}`);
      return checks.sort().slice(0, 1);
    },
    summary: (seen, names, unit) =>
      `The model under test was its own judge for ${seen.describe(names, unit)}`,
    advice: "Name another model as the judge, since models favour their own answers.",
  },
];

function symptomDetector(symptom: Symptom, unit: CountUnit): Detector {
  const seen = new Occurrences();
  return {
    observe(attempt, location) {
      for (const example of symptom.find(attempt)) seen.add(location, example);
    },
    findings(names) {
      if (seen.count === 0) return [];
      const message = `${symptom.summary(seen, names, unit)}.${seen.exampleSentence} ${symptom.advice}`;
      return [finding(symptom.id, "warning", message, seen.cases)];
    },
  };
}

/** @param contrasts pairs of runs that are configured with a different model or effort. */
export function modelCallDetectors(unit: CountUnit, contrasts: CapabilityPairs): Detector[] {
  const symptoms = SYMPTOMS.map((symptom) => symptomDetector(symptom, unit));
  return [...symptoms, unappliedReasoning(unit), unappliedVariants(contrasts)];
}

const NO_RESULT = { status: "passed", checks: {}, message: null, output: "" } as const;

/** Findings from metered calls alone, for runs whose calls are not tied to attempts, such as a suite's. */
export function callFindings(
  runs: readonly { name: string; calls: Iterable<MeteredCall> }[],
  contrasts: CapabilityPairs = [],
): Finding[] {
  const detectors = modelCallDetectors("call", contrasts);
  for (const [run, { calls }] of runs.entries()) {
    for (const call of calls) {
      if (call.by !== "app") continue;
      const attempt = { ...call, ...NO_RESULT, calls: [call] };
      for (const detector of detectors) detector.observe(attempt, { id: "", run });
    }
  }
  const names = runs.map(({ name }) => name);
  return detectors.flatMap((detector) => detector.findings(names)).map((found) => ({ ...found, cases: [] }));
}
