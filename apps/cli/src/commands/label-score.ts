import { existsSync, statSync } from "node:fs";
import { scoreLabels } from "@evalfarm/decision";
import { readJsonFile } from "@evalfarm/formats";
import { type LabelFile, labelFileSchema } from "@evalfarm/protocol";
import { labelsOfFolder } from "@evalfarm/run-folder";
import { labelsReport } from "@evalfarm/ui";
import { UserError } from "@evalfarm/util";
import { withCleanup } from "../cleanup.ts";
import { connectTo } from "../farm/shared.ts";
import { looksLikeRunId } from "../history/run-history.ts";
import { type ReportFlags, writeAndPrintReport } from "./print-report.ts";
import { resolveRunId } from "./runs.ts";

export interface LabelFlags extends ReportFlags {
  farm?: string;
}

type Labels = Omit<LabelFile, "schema_version">;

function labelsOnFarm(start: string, farm: string | undefined): Promise<Labels> {
  if (!farm) throw new UserError(`${start} does not exist. If it is a run's id, add --farm URL.`);
  return withCleanup(async (defer) => {
    const client = connectTo(farm, defer);
    const run = await resolveRunId(client, start);
    const { labels, graded = 0 } = await client.gradeLabels(run);
    return { run, graded, labels };
  });
}

async function labelsIn(source: string, { farm }: LabelFlags): Promise<Labels> {
  if (!existsSync(source) && looksLikeRunId(source)) return labelsOnFarm(source, farm);
  if (!existsSync(source)) {
    throw new UserError(`${source} does not exist. Give a packet's or a run's folder, or a file of labels.`);
  }
  if (statSync(source).isDirectory()) return labelsOfFolder(source);
  const file = await readJsonFile(source, labelFileSchema, "label file");
  // An offline page knows no names, so each file stands for a person.
  return { ...file, labels: file.labels.map((label) => ({ ...label, by: label.by ?? source })) };
}

/** Scores the labels that people gave while reading one run's traces. */
export async function scoreLabelsCommand(
  first: string,
  others: readonly string[],
  flags: LabelFlags,
): Promise<void> {
  const all = await labelsIn(first, flags);
  for (const source of others) {
    const { run, graded, labels } = await labelsIn(source, flags);
    if (run !== all.run) {
      throw new UserError(`${source} is of another run than ${first}. Score each run's labels on their own.`);
    }
    Object.assign(all, { graded: Math.max(all.graded, graded), labels: all.labels.concat(labels) });
  }
  const score = scoreLabels(all);
  if (score.judges.length === 0) {
    throw new UserError(
      `There are no labels in ${first}. Give some in its traces. Those given in index.html stay in the browser: press "Download labels" there, and give that file. For those on a farm, give the run's id.`,
    );
  }
  const document = { schema_version: "evalfarm.label-score.v1", ...score };
  await writeAndPrintReport(labelsReport(score), { "judging.json": document }, flags);
}
