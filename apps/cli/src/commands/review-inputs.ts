import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { caseSetFindings, declaredSplit, seededSplit, splitFileOf } from "@evalfarm/decision";
import { SPLIT_FILE, guessColumns, readCases, readConfig } from "@evalfarm/formats";
import { defaultCheck } from "@evalfarm/graders";
import { type Case, type Columns, appWords, graderTables, splitSizes } from "@evalfarm/protocol";
import { inputsReport } from "@evalfarm/ui";
import { LIMITS, UserError, listSome } from "@evalfarm/util";
import { bytesOf, filesOf, takeSnapshot } from "@evalfarm/workspace";
import { readAppCases } from "../submission/case-folders.ts";
import { drawSplit, withoutFittedCases } from "../submission/drawn-split.ts";
import { evalPaths, ownFiles } from "../submission/paths.ts";
import { UploadSet } from "../submission/upload-set.ts";
import { type ReportFlags, writeAndPrintReport } from "./print-report.ts";

export interface ColumnFlags {
  inputColumn?: string;
  expectedColumn?: string;
}

interface InputsFlags extends ReportFlags, ColumnFlags {
  seed?: number;
  heldOut?: string;
}

interface CaseSet {
  cases: Case[];
  splitPath?: string;
  seed?: number;
  /** The text of the app's files. Null without a config, or if they are too large. */
  prompts: string | null;
  /** The split that a climb would use, given the one that the user wrote, if any. */
  split(declared: Case[] | null, seed: number): Promise<readonly Case[]>;
  notices: string[];
}

export function describeColumns({ input, expected }: Columns): string[] {
  const named = Object.entries({ input, "expected answer": expected }).flatMap(([field, column]) =>
    column === undefined ? [] : `"${column}" as the ${field}`,
  );
  return named.length === 0 ? [] : [`Taking ${named.join(", and ")}.`];
}

async function fromFile(path: string, flags: ColumnFlags): Promise<CaseSet> {
  const chosen = { input: flags.inputColumn, expected: flags.expectedColumn };
  const { columns, found, missing } = await guessColumns(path, chosen);
  if (found.length > 0 && missing.includes("input")) {
    throw new UserError(
      `${path} has no input column among ${listSome(found, 20)}. Name it with --input-column.`,
    );
  }
  const cases = await readCases(path, columns);
  return {
    cases,
    prompts: null,
    split: (declared, seed) => Promise.resolve(declared ?? seededSplit(cases, seed)),
    notices: describeColumns(columns),
  };
}

async function fromConfig(path: string, flags: InputsFlags): Promise<CaseSet> {
  if (flags.inputColumn ?? flags.expectedColumn) {
    throw new UserError(`A config names its own columns. Leave out the flag, and set [columns] in ${path}.`);
  }
  const { config } = await readConfig(path);
  const paths = evalPaths(path, config, { output: flags.output });
  if (!config.run || paths.cases === undefined) {
    throw new UserError(`${path} has no case file. Give eval-health a result of its suite.`);
  }
  const uploads = new UploadSet();
  const { cases, folders } = await readAppCases(config, paths, uploads);
  const omit = [...ownFiles(paths), ...folders];
  const workspace = await takeSnapshot(paths.workspace, { ignore: config.ignore, omit });
  const files = filesOf(workspace);
  const isReadable = bytesOf(files) <= LIMITS.harnessBytes;
  const texts = appWords(config.run);
  for (const file of isReadable ? files : []) {
    texts.push(await readFile(join(paths.workspace, file.path), "utf8"));
  }
  const check = defaultCheck(graderTables(config)[0], cases);
  const checked = cases.map((item) => ({ check, ...item }));
  uploads.addSnapshot(paths.workspace, workspace);
  const notices: string[] = [];
  return {
    cases: checked,
    splitPath: paths.split,
    seed: config.seed,
    split: (declared, seed) => {
      const known = { config: { ...config, seed }, paths, workspace, uploads, isResumed: false, notices };
      return declared ? withoutFittedCases(known, declared) : drawSplit(known, checked);
    },
    prompts: isReadable ? texts.join("\n") : null,
    notices,
  };
}

/** @param path a case file, or a config that names one. */
export async function reviewInputsCommand(path: string, flags: InputsFlags): Promise<void> {
  const set = await (/\.toml$/i.test(path) ? fromConfig(path, flags) : fromFile(path, flags));
  const [splitPath, seed] = [flags.heldOut ?? set.splitPath, flags.seed ?? set.seed ?? 0];
  const splitFile = splitPath === undefined ? null : await SPLIT_FILE.read(splitPath);
  const declared = declaredSplit(set.cases, splitFile);
  const cases = await set.split(declared, seed);
  const findings = caseSetFindings(cases, { splitsKnown: true, prompts: set.prompts });
  const { notices } = set;
  if (!declared) notices.push(`The split is drawn from seed ${seed}, as a climb would draw it.`);
  if (flags.output === undefined) {
    notices.push("Add --output DIR for a page of every input, and the split as a file.");
  }
  const splits = splitSizes(cases);
  const document = {
    schema_version: "evalfarm.inputs-review.v1",
    cases: cases.length,
    splits,
    findings,
    notices,
  };
  const split = splitFileOf(cases);
  const files = { "inputs-review.json": document, ...(split.held_out.length > 0 && { "split.json": split }) };
  await writeAndPrintReport(inputsReport(path, cases, findings, notices), files, flags);
}
