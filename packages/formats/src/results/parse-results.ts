import {
  type ImportedAttempt,
  type ImportedResults,
  RESERVED_NAME,
  type ResultFormat,
} from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { jsonInPieces } from "../json-pieces.ts";
import { checkSize } from "../text-file.ts";
import { importHarborJob } from "./harbor/import-job.ts";
import { isHarborJob } from "./harbor/job.ts";
import { importEvalArchive } from "./inspect/eval-archive.ts";
import { importInspectLog } from "./inspect/import-log.ts";
import { isInspectLog } from "./inspect/log.ts";
import { importOwnResults, isOwnFile } from "./own-results.ts";
import { importPromptfoo } from "./promptfoo/import-output.ts";
import { isPromptfooOutput } from "./promptfoo/output.ts";
import { RESULT_FILE, parseLeniently, resultJson, resultText } from "./result-file.ts";
import { isZip } from "./zip/entries.ts";

type Format = ImportedResults["format"];

interface Recognised {
  format: Format;
  read: () => ImportedResults | Promise<ImportedResults>;
}

const NOUNS: Readonly<Record<Format, string>> = {
  inspect: "an Inspect log",
  promptfoo: "promptfoo's output",
  junit: "JUnit XML",
  harbor: "a Harbor job",
  evalfarm: "one of evalfarm's own files",
};

/** Throws a `UserError` for a file that is cut off, has no cases or is of no known format. */
export async function parseResults(
  content: Uint8Array,
  { name, threshold, format }: { name: string; threshold: number; format: ResultFormat },
): Promise<ImportedResults> {
  checkSize(name, content.length, RESULT_FILE);
  const found = largeInspectLog(content, name, threshold) ?? recognise(content, name, threshold);
  if (format !== "auto" && format !== found.format) {
    throw new UserError(
      `${name} looks like ${NOUNS[found.format]}, but the format is set to "${format}". Set it to "auto", or give ${NOUNS[format]}.`,
    );
  }
  const results = await found.read();
  if (found.format === "evalfarm") return results;
  const isReserved = ({ checks, metrics }: ImportedAttempt): boolean =>
    Object.hasOwn(checks, RESERVED_NAME) || Object.hasOwn(metrics ?? checks, RESERVED_NAME);
  if (results.attempts.some(isReserved)) {
    throw new UserError(
      `${name} has a check or metric named "${RESERVED_NAME}", which is reserved. Rename it.`,
    );
  }
  return { ...results, attempts: results.attempts.map(withoutUnjudgedPass) };
}

/** An attempt with a check that its judge did not assess is an error, even if its other checks passed. */
function withoutUnjudgedPass(attempt: ImportedAttempt): ImportedAttempt {
  if (attempt.status !== "passed") return attempt;
  for (const name in attempt.checks) {
    const { pass, judge, reason = "The judge gave no verdict." } = attempt.checks[name] ?? {};
    if (pass === null && judge) return { ...attempt, status: "error", message: reason };
  }
  return attempt;
}

/** Null for anything else, and for a log with any fault, which is then read whole, for a message that says where it is. */
function largeInspectLog(content: Uint8Array, name: string, threshold: number): Recognised | null {
  try {
    const { outline, entries } = jsonInPieces(content, "samples", parseLeniently) ?? {};
    if (isOwnFile(outline) || !isInspectLog(outline)) return null;
    const results = importInspectLog(outline, name, threshold, entries);
    return { format: "inspect", read: () => results };
  } catch (error) {
    if (error instanceof UserError || error instanceof SyntaxError) return null;
    throw error;
  }
}

function recognise(content: Uint8Array, name: string, threshold: number): Recognised {
  if (isZip(content)) return { format: "inspect", read: () => importEvalArchive(content, name, threshold) };

  const text = resultText(name, content);
  if (text.trimStart().startsWith("<")) {
    return {
      format: "junit",
      read: async () => (await import("./junit/import-report.ts")).importJunit(text, name),
    };
  }

  const json = resultJson(name, text);
  if (isOwnFile(json)) return { format: "evalfarm", read: () => importOwnResults(json, name) };
  if (isInspectLog(json)) return { format: "inspect", read: () => importInspectLog(json, name, threshold) };
  if (isPromptfooOutput(json)) return { format: "promptfoo", read: () => importPromptfoo(json, name) };
  if (isHarborJob(json)) return { format: "harbor", read: () => importHarborJob(json, name) };
  throw new UserError(
    `${name} is JSON, but neither an Inspect log (it has no \`eval\` object) nor promptfoo's output (it has no \`results.results\` list). Give one of those, JUnit XML, a Harbor job's folder, or a file from a run folder's results/.`,
  );
}
