import { constants, existsSync } from "node:fs";
import { appendFile, realpath } from "node:fs/promises";
import { join } from "node:path";
import {
  type GradeLabel,
  type LabelFile,
  attemptKey,
  gradeLabelSchema,
  statusSchema,
  wasGraded,
} from "@evalfarm/protocol";
import { UserError, messageOf, parseJson } from "@evalfarm/util";
import { ATTEMPTS_FILE } from "./attempt-files.ts";
import { ConfinedFolder } from "./confined-folder.ts";
import { entryIn } from "./run-entries.ts";
import { readRows } from "./traces.ts";

/** A log, so that two writers cannot undo each other's work. `params.json` does not list it, so `verify` ignores it. */
const LABELS_FILE = "labels.jsonl";
const { O_WRONLY, O_APPEND, O_CREAT, O_NOFOLLOW, O_NONBLOCK } = constants;

export async function appendLabels(folder: ConfinedFolder, labels: readonly GradeLabel[]): Promise<void> {
  const path = join(folder.path, LABELS_FILE);
  // An editor may have dropped the last line break.
  const start = /[^\n]/.test((await folder.text(LABELS_FILE)).slice(-1)) ? "\n" : "";
  // Anyone may have made the folder, and put a link or a pipe there.
  const flag = O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK;
  const lines = labels.map((label) => `${JSON.stringify(label)}\n`).join("");
  await appendFile(path, start + lines, { flag }).catch((error: unknown) => {
    throw new UserError(`Cannot write to ${path} (${messageOf(error)}).`);
  });
}

export async function readLabelLog(folder: ConfinedFolder): Promise<GradeLabel[]> {
  const lines = (await folder.text(LABELS_FILE)).split("\n").map((line) => line.trim());
  return lines.flatMap((line, index) => {
    const label = line === "" ? [] : gradeLabelSchema.safeParse(parseJson(line)).data;
    if (label) return label;
    throw new UserError(
      `Line ${index + 1} of ${join(folder.path, LABELS_FILE)} is not a label. Mend or delete it.`,
    );
  });
}

/** Adds those of a farm's labels that a run folder lacks, and keeps any that were given in `view`. */
export async function copyLabels(path: string, labels: readonly GradeLabel[]): Promise<void> {
  const folder = new ConfinedFolder(await realpath(path));
  const keyOf = (label: GradeLabel): string => `${attemptKey(label)} ${label.at} ${label.by}`;
  const known = new Set((await readLabelLog(folder)).map(keyOf));
  const missing = labels.filter((label) => !known.has(keyOf(label)));
  if (missing.length > 0) await appendLabels(folder, missing);
}

export async function labelsOfFolder(path: string): Promise<Omit<LabelFile, "schema_version">> {
  const folder = new ConfinedFolder(await realpath(path));
  const entry = await entryIn(folder);
  if (!entry || !existsSync(join(path, ATTEMPTS_FILE))) {
    throw new UserError(
      `${path} has no packet and no run. Give the --output folder of judge-packet or of a run, or a file of labels from a report.`,
    );
  }
  let graded = 0;
  for await (const row of readRows(path)) {
    graded += Number(wasGraded({ status: statusSchema.parse(row["status"]) }));
  }
  return { run: entry.id, graded, labels: await readLabelLog(folder) };
}
