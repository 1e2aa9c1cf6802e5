// What a proposer may learn from the kept version's attempts at the tuning cases.
import {
  type FailureTraits,
  answerColumns,
  fixableFailure,
  redact,
  traitsOf,
  truncateForBrief,
} from "@evalfarm/decision";
import { transcriptOf } from "@evalfarm/graders";
import {
  type Attempt,
  BRIEF_PATHS,
  type Case,
  type FileEntry,
  type TranscriptMessage,
  attemptScore,
  placeholdersIn,
  shortenConversation,
  wasGraded,
  replaceInlineFiles,
} from "@evalfarm/protocol";
import { type Json, asText, fairShare, isRecord, truncate } from "@evalfarm/util";
import { writeFileEntry } from "@evalfarm/workspace";
import { gradersOf } from "../../subjects/case-climb.ts";
import type { Climb } from "./climb-state.ts";

const MAX_CHARS = { traces: 100_000_000, conversation: 20_000, changedFiles: 20_000, stderr: 2000 };
const MAX_CHANGED_FILES = 20;

/** A tuning case, and its entry in the brief. */
export interface ShownCase {
  item: Case;
  entry: Record<string, Json>;
}

export interface ShownFailure extends ShownCase {
  traits: FailureTraits;
}

export interface TuningEvidence {
  /** The failures that an edit could fix, in the cases' order. */
  failures: ShownFailure[];
  /** The cases whose every attempt passed in full. */
  passes: ShownCase[];
  traces: FileEntry;
}

type EvidenceSource = Pick<Climb, "run" | "spec" | "filter" | "decider">;

function changedFiles({ files = [] }: Attempt): NonNullable<Attempt["files"]> {
  return files.filter(({ path }) => !/(?:^|\/)\.git\//.test(path));
}

/** An app may put a document that is hidden from the proposer into a request or a tool's result. */
function withoutUnseen<Value>(value: Value, { filter }: EvidenceSource): Value {
  return redact(value as Json, filter.detectors) as Value;
}

/** A few photos would fill the brief. */
function withoutFiles(body: Json): Json {
  return JSON.parse(replaceInlineFiles(JSON.stringify(body))) as Json;
}

function traceOf(attempt: Attempt, climb: EvidenceSource): Json {
  const { sources: _, fetches: all, ...shown } = attempt;
  // A grader's calls would show its prompt, and the proposer never sees graders.
  const calls = attempt.calls
    .filter(({ by }) => by === "app")
    .map((call) => ({ ...call, request: withoutUnseen(withoutFiles(call.request), climb) }));
  const files = changedFiles(attempt).map(({ path, text, link, kind, mode }) => ({
    path,
    ...(link !== undefined && { link }),
    ...(kind && { kind }),
    ...(mode && { mode }),
    text: text === undefined ? null : truncateForBrief(text),
  }));
  const [output, stderr] = [truncateForBrief(attempt.output), truncateForBrief(attempt.stderr)];
  const fetches = all?.filter(({ phase }) => phase === "app" || phase === "agent");
  const transcript = withoutUnseen(attempt.transcript, climb);
  const trace = { ...shown, transcript, calls, ...(fetches && { fetches }), output, stderr, files };
  return climb.filter.redactOutput(trace as Json);
}

/** The columns besides `input` and `expected` that say what the case wants. The leak search covers them all. */
function fieldsOf({ fields, script }: Case, { run }: EvidenceSource): Record<string, Json> {
  const names = [
    ...(script === undefined ? [] : ["persona", "goal", "turns"]),
    ...answerColumns(gradersOf(run)).keys(),
  ];
  const shown = Object.entries(fields).filter(
    ([name, value]) => names.includes(name) && value !== null && value !== "",
  );
  return shown.length > 0 ? { fields: Object.fromEntries(shown) } : {};
}

/** What an attempt shows beyond its output. Each text is redacted before it is cut, which could split a secret. */
function detailsOf(attempt: Attempt, climb: EvidenceSource): Record<string, Json> {
  const clean = <Value>(value: Value): Value =>
    climb.filter.redactOutput(withoutUnseen(value, climb) as Json) as Value;
  const details: Record<string, Json> = {};

  const known = [asText(attempt.input).trim(), attempt.output.trim()];
  const saysMore = ({ role, content, tool_calls }: TranscriptMessage): boolean =>
    role !== "system" && (tool_calls !== undefined || !known.includes(content.trim()));
  const calls = attempt.calls.filter(({ by }) => by === "app");
  const messages = transcriptOf(attempt.transcript, calls);
  if (messages.some(saysMore)) {
    details["conversation"] = shortenConversation(clean(messages), MAX_CHARS.conversation);
  }

  const written = changedFiles(attempt).flatMap(({ path, text }) =>
    text === undefined ? [] : { path, text },
  );
  if (written.length > 0) {
    const files = clean(written.slice(0, MAX_CHANGED_FILES));
    const maxEach = fairShare(
      files.map(({ text }) => text.length),
      MAX_CHARS.changedFiles,
    );
    details["changed_files"] = files.map(({ path, text }) => ({
      path,
      text: truncate(text, maxEach, "… [cut]"),
    }));
  }
  if (!wasGraded(attempt) && attempt.stderr !== "") {
    details["stderr"] = clean(attempt.stderr)
      .slice(-MAX_CHARS.stderr)
      .replace(/^[\udc00-\udfff]/, "");
  }
  return details;
}

/** Reads the kept version's tuning attempts. The result serves any number of briefs, until another version is kept. */
export async function readTuningEvidence(climb: EvidenceSource): Promise<TuningEvidence> {
  const { run, spec, filter, decider } = climb;
  const wantsTraces = placeholdersIn(spec.propose).has("traces");
  const [failures, passes]: [ShownFailure[], ShownCase[]] = [[], []];
  let traces = "";
  for await (const tuningCase of decider.tuningCases()) {
    const { item } = tuningCase;
    const assessed = tuningCase.attempts.filter(({ status }) => status !== "error");
    for (const attempt of wantsTraces && traces.length < MAX_CHARS.traces ? assessed : []) {
      traces += `${JSON.stringify(traceOf(attempt, climb))}\n`;
    }
    const rank = (attempt: Attempt): number =>
      Number(attempt.status === "passed") + (attemptScore(attempt) ?? 0);
    const [worst] = assessed.toSorted((a, b) => rank(a) - rank(b));
    if (!worst) continue;
    const show = (summary: Record<string, Json>): ShownCase => {
      const entry = filter.redactOutput({ ...summary, ...fieldsOf(item, climb) }) as Record<string, Json>;
      return { item, entry: { ...entry, ...detailsOf(worst, climb) } };
    };
    const failure = fixableFailure(tuningCase);
    const passed = assessed.filter(({ status }) => status === "passed").length;
    if (isRecord(failure)) {
      failures.push({
        ...show({ ...failure, attempts: assessed.length, passed }),
        traits: traitsOf(tuningCase),
      });
    } else if (passed === assessed.length) {
      const { id: case_id, input, expected = null } = item;
      passes.push(show({ case_id, input, expected, outputs: [truncateForBrief(worst.output)] }));
    }
  }
  const path = `${BRIEF_PATHS.traces}/attempts.jsonl`;
  return { failures, passes, traces: await writeFileEntry(path, traces, run.blobs) };
}
