import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import type { VerifyProblem, Verification } from "@evalfarm/protocol";
import { MIB, UserError, messageOf } from "@evalfarm/util";
import { hashFile } from "@evalfarm/workspace";
import * as z from "zod";
import { ATTEMPTS_FILE } from "../attempt-files.ts";
import { MAIN_DOCUMENT } from "../documents.ts";
import { PARAMS_FILE, type Params, hasEarlierRules, paramsSchema } from "../params.ts";
import { type Difference, differences } from "./differences.ts";
import { recompute } from "./recompute.ts";
import { readStored } from "../stored-json.ts";

const MAX_DIFFERENCES = 5;

/** The fields that documents written under earlier rules lack. */
const LATER_FIELDS =
  /(^|\.)(objective|guardrails|left_out|rules_version|score|score_interval_95|score_range|checks|metrics|tags|slices|candidate|round|parent|against|attempts|attempts_so_far|ratio_interval_95)$/;

const KINDS: readonly [RegExp, VerifyProblem["kind"]][] = [
  [/^(attempts\.jsonl$|(traces|results|final|suite|inputs)\/)/, "result"],
  [/^(config\.toml|split\.json|cases\.json)$/, "option"],
  [/^((summary|loop|hillclimb|diff|health)\.json|summary\.md|index\.html)$/, "verdict"],
];

function unexplained(found: Iterable<Difference>, params: Params): Difference[] {
  return [...found].filter(
    ({ path, stored }) => !(hasEarlierRules(params) && stored === "missing" && LATER_FIELDS.test(path)),
  );
}

async function readParams(folder: string): Promise<Params> {
  const path = join(folder, PARAMS_FILE);
  if (!existsSync(path)) {
    throw new UserError(
      existsSync(folder)
        ? `${folder} has no ${PARAMS_FILE}, which only a finished --output folder has. Give one, or finish the run with --resume.`
        : `${folder} does not exist. Give the --output folder of a finished command.`,
    );
  }
  const parsed = paramsSchema.safeParse(await readStored(path, z.unknown()));
  if (parsed.success) return parsed.data;
  const place = parsed.error.issues[0]?.path.join(".") || "its JSON";
  throw new UserError(
    `Not verified: ${path} has changed, or is from a later evalfarm. It is wrong in ${place}.`,
  );
}

/** The files that must have a hash, so that deleting a file's hash cannot hide a change to it. */
function neededFiles(params: Params): string[] {
  const reports = [MAIN_DOCUMENT[params.command], "summary.md"];
  if (!("inputs" in params)) {
    const results = Object.keys("record" in params ? params.record.results : {});
    return [...reports, ATTEMPTS_FILE, "config.toml", ...results];
  }
  const { results, split, manifest, harness } = params.inputs;
  return [...reports, ...[...results, split, manifest, ...harness].flatMap((input) => input?.file ?? [])];
}

async function changedFiles(folder: string, params: Params): Promise<VerifyProblem[]> {
  const problems: VerifyProblem[] = [];
  const names = new Map(
    "inputs" in params ? params.inputs.results.map(({ file, name }) => [file, name]) : [],
  );
  for (const file of new Set([...Object.keys(params.files), ...neededFiles(params)])) {
    const path = join(folder, file);
    const isThere = (await stat(path).catch(() => null))?.isFile();
    if (isThere && (await hashFile(path, MIB)) === params.files[file]) continue;
    const [, kind = "file"] = KINDS.find(([pattern]) => pattern.test(file)) ?? [];
    const what = names.has(file) ? `${file}, the copy of ${names.get(file)},` : file;
    const state = isThere ? `does not have the hash that ${PARAMS_FILE} records` : "is missing";
    problems.push({ kind, file, message: `${what} ${state}.` });
  }
  return problems;
}

/** The main document repeats the options that it was reached with. */
async function changedOptions(folder: string, params: Params): Promise<VerifyProblem[]> {
  const { command, options } = params;
  const file = MAIN_DOCUMENT[command];
  const repeated = (await readStored(join(folder, file), z.object({ options: z.looseObject({}) })))?.options;
  if (!repeated) return [];
  const unset = Object.fromEntries(Object.keys(repeated).map((key) => [key, undefined]));
  return unexplained(differences(repeated, { ...unset, ...options }), params).map(
    ({ path, stored, expected }) => ({
      kind: "option",
      file: PARAMS_FILE,
      message: `${path} is ${expected} in ${PARAMS_FILE} and ${stored} in ${file}.`,
    }),
  );
}

async function changedVerdicts(folder: string, params: Params): Promise<VerifyProblem[]> {
  const { documents, problems } = await recompute(folder, params);
  if (problems.length > 0) return problems;
  for (const [file, document] of Object.entries(documents)) {
    const found = unexplained(
      differences(await readStored(join(folder, file), z.unknown()), document),
      params,
    );
    for (const { path, stored, expected } of found.slice(0, MAX_DIFFERENCES)) {
      const message = `${file} has ${path || "its content"} as ${stored}, and the results give ${expected}.`;
      problems.push({ kind: "verdict", file, message });
    }
  }
  return problems;
}

/** @throws UserError where the folder is not a finished one. */
export async function verifyFolder(folder: string): Promise<Verification> {
  const params = await readParams(folder);
  const problems = [...(await changedOptions(folder, params)), ...(await changedFiles(folder, params))];
  let superseded: string[] = [];
  // If an input changed, the verdicts differ too, and listing them would only hide the cause.
  if (problems.every(({ kind }) => kind === "verdict" || kind === "file")) {
    const recomputed = await changedVerdicts(folder, params).catch((error: unknown): VerifyProblem[] => {
      const message = `the verdicts cannot be recomputed: ${messageOf(error)}`;
      return [{ kind: "result", file: PARAMS_FILE, message }];
    });
    // A review is always recomputed by the current code, which may disagree with an earlier release.
    if ("inputs" in params && hasEarlierRules(params)) superseded = recomputed.map(({ message }) => message);
    else problems.unshift(...recomputed);
  }
  return {
    verified: problems.length === 0,
    command: params.command,
    files: Object.keys(params.files).length,
    problems,
    ...(superseded.length > 0 && { superseded }),
  };
}
