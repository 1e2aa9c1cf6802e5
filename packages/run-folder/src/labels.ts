import { existsSync } from "node:fs";
import { appendFile, readFile } from "node:fs/promises";
import { join } from "node:path";
import {
  type GradeLabel,
  LABELS_SCHEMA_VERSION,
  type LabelFile,
  labelFileSchema,
  statusSchema,
  wasGraded,
} from "@evalfarm/protocol";
import { UserError, parseJson } from "@evalfarm/util";
import { ATTEMPTS_FILE } from "./attempt-files.ts";
import { RunFolder } from "./run-folder.ts";
import { readRows } from "./traces.ts";

/** A log, so that two writers cannot undo each other's work. `params.json` does not list it, so `verify` ignores it. */
const LABELS_FILE = "labels.jsonl";

export async function appendLabel(folder: string, label: GradeLabel): Promise<void> {
  await appendFile(join(folder, LABELS_FILE), `${JSON.stringify(label)}\n`);
}

async function readLabelLog(folder: string): Promise<GradeLabel[]> {
  const path = join(folder, LABELS_FILE);
  const lines = existsSync(path) ? (await readFile(path, "utf8")).split("\n") : [];
  return lines.flatMap((line, index) => {
    const label =
      line.trim() === "" ? [] : labelFileSchema.shape.labels.element.safeParse(parseJson(line)).data;
    if (label) return label;
    throw new UserError(`Line ${index + 1} of ${path} is not a label. Mend or delete that line.`);
  });
}

/** The run's id is empty if the folder was copied without its hidden files. */
export async function labelsOfFolder(folder: string): Promise<LabelFile> {
  if (!existsSync(join(folder, ATTEMPTS_FILE))) {
    throw new UserError(
      `${folder} has no packet and no run. Give the --output folder of judge-packet or of a run, or a file of labels from a report.`,
    );
  }
  const own = await RunFolder.at(folder, "sweep", true).catch(() => null);
  let graded = 0;
  for await (const row of readRows(folder)) {
    graded += Number(wasGraded({ status: statusSchema.parse(row["status"]) }));
  }
  const labels = await readLabelLog(folder);
  return { schema_version: LABELS_SCHEMA_VERSION, run: own?.earlier?.run_id ?? "", graded, labels };
}
