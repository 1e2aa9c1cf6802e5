import {
  type Attempt,
  type Case,
  type ImportedAttempt,
  type ImportedResults,
  RESULTS_SCHEMA_VERSION,
  resultsFileSchema,
} from "@evalfarm/protocol";
import { groupBy, isRecord, UserError, compiled } from "@evalfarm/util";
import { describeIssue, parseOrThrow } from "../schema-problems.ts";

const fileSchema = compiled(resultsFileSchema);

/** True of every JSON file in a run folder, so that the wrong one gets a refusal that points to the right one. */
export function isOwnFile(json: unknown): json is { schema_version: string } {
  const version = isRecord(json) && json["schema_version"];
  return typeof version === "string" && /^eval(farm|arc)\./.test(version);
}

export function importOwnResults(json: { schema_version: string }, name: string): ImportedResults {
  const version = json.schema_version;
  if (version !== RESULTS_SCHEMA_VERSION) {
    throw new UserError(
      version.startsWith("evalfarm.results.")
        ? `${name} is ${version}, and this evalfarm reads ${RESULTS_SCHEMA_VERSION}. Read it with the release that wrote it.`
        : `${name} is not a result file: it is ${version}, which has no attempts. Give a file from the run folder's results/.`,
    );
  }
  const { form, incomplete, dropped_after, attempts } = parseOrThrow(
    fileSchema,
    json,
    (issue) => `${name} is not a valid result file: ${describeIssue(issue)} Give it as evalfarm wrote it.`,
  );
  return {
    format: "evalfarm",
    fromSuite: form === "evaluate",
    incomplete,
    droppedAfter: dropped_after,
    cases: [...groupBy(attempts, ({ case_id }) => case_id).values()].map(([first]) => caseOfAttempt(first)),
    attempts: attempts.map(asImported),
  };
}

export function caseOfAttempt(attempt: Attempt): Case {
  const {
    case_id: id,
    input,
    expected,
    case_files: files,
    case_script: script,
    split,
    group,
    suite,
    tags,
  } = attempt;
  return {
    id,
    input,
    ...(expected !== null && { expected }),
    ...(files !== undefined && { files }),
    ...(script !== undefined && { script }),
    ...(split !== null && { split }),
    ...(group !== null && { group }),
    ...(suite !== null && { suite }),
    fields: tags ? { tags } : {},
  };
}

export function asImported(attempt: Attempt): ImportedAttempt {
  const { split, group, suite, tags, input, expected, case_files, case_script, ...withoutCase } = attempt;
  const { version, measurement, variant, stderr, files, sources, ...imported } = withoutCase;
  return imported;
}
