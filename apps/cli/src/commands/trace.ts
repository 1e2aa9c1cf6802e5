import { type Attempt, type ModelCall, replaceInlineFiles } from "@evalfarm/protocol";
import { asText, dollars, UserError } from "@evalfarm/util";
import { splitNames } from "@evalfarm/decision/figures";
import { type AttemptRow, readRows, readTrace } from "@evalfarm/run-folder";
import { attemptFacts, checkFacts, describeFetch, describeNonText } from "@evalfarm/ui";
import { Output } from "../terminal/output.ts";

interface TraceFlags {
  json?: boolean;
  repeat?: number;
  variant?: string;
  version?: string;
  measurement?: string;
}

function describeCall({ by, upstream, path, model, usage, request, response, ...call }: ModelCall): string {
  const facts = [
    `${by} to ${upstream}${path}`,
    call.method && `${call.method} answered ${call.status ?? "too late"}`,
    model?.answered ?? model?.asked,
    usage &&
      `${usage["total_tokens"]} tokens, cost ${dollars(call.cost_usd)}${call.estimated ? " (estimated)" : ""}`,
    call.stop_reason,
    `${call.duration_ms} ms after a wait of ${call.waited_ms} ms`,
    call.error,
  ];
  return [facts.filter(Boolean).join(", "), `> ${asText(request)}`, `< ${asText(response)}`].join("\n");
}

function describeCheck([name, check]: [string, Attempt["checks"][string]]): string {
  const { pass, reason } = check;
  const facts = checkFacts(check).join(", ");
  const result = pass === null ? "unassessed" : pass ? "pass" : "fail";
  return `${name}: ${result}${facts && ` (${facts})`}${reason ? `, ${reason}` : ""}`;
}

function describe(attempt: Attempt): string {
  const { case_id, version, variant, repeat, split, status, message, checks } = attempt;
  const { input, expected, output, stderr, transcript } = attempt;
  const results = Object.entries(checks).map(describeCheck).join("\n");
  const metrics = Object.entries(attempt.metrics ?? {})
    .map(([name, value]) => `${name}: ${value}`)
    .join("\n");
  const calls = Object.fromEntries(
    attempt.calls.map((call, index) => [`call ${index + 1}`, describeCall(call)]),
  );
  const files = Object.fromEntries(
    (attempt.files ?? []).map((file) => {
      const { path, text, mode } = file;
      return [
        `file ${path}${mode ? ` (mode ${mode})` : ""}`,
        text === "" ? "(empty)" : (text ?? `(${describeNonText(file)})`),
      ];
    }),
  );
  const fetches = (attempt.fetches ?? []).map(describeFetch).join("\n");
  const changed_programs = (attempt.changed_programs ?? []).join("\n");
  const parts = {
    input,
    expected,
    output,
    ...files,
    checks: results,
    metrics,
    stderr,
    transcript,
    fetches,
    changed_programs,
    ...calls,
  };
  return [
    `${case_id} (${split ? `${splitNames([split])}, ` : ""}version ${version}, variant ${variant}, repeat ${repeat}): ${[status, ...attemptFacts(attempt)].join(", ")}${message ? `, ${message}` : ""}`,
    ...Object.entries(parts).flatMap(([name, value]) =>
      value === null || value === "" ? [] : `--- ${name}\n${replaceInlineFiles(asText(value)).trimEnd()}`,
    ),
  ].join("\n");
}

/** Prints the first attempt at a case that matches the flags. */
export async function traceCommand(folder: string, caseId: string, flags: TraceFlags): Promise<void> {
  const matches = (row: AttemptRow): boolean =>
    row.case_id === caseId &&
    (["repeat", "variant", "version", "measurement"] as const).every(
      (key) => flags[key] === undefined || flags[key] === row[key],
    );
  for await (const row of readRows(folder)) {
    if (!matches(row)) {
      continue;
    }
    const attempt = await readTrace(folder, row);
    const output = new Output(flags);
    return output.json ? output.document(attempt) : output.result(describe(attempt));
  }
  throw new UserError(
    `${folder} has no such attempt at case "${caseId}". Its attempts.jsonl lists the case ids, versions, variants and repeats.`,
  );
}
