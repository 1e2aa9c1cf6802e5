import { existsSync, statSync } from "node:fs";
import { scoreLabels } from "@evalfarm/decision";
import { readJsonFile } from "@evalfarm/formats";
import { type LabelFile, labelFileSchema } from "@evalfarm/protocol";
import { labelsOfFolder } from "@evalfarm/run-folder";
import { labelsReport } from "@evalfarm/ui";
import { UserError } from "@evalfarm/util";
import { type ReportFlags, writeAndPrintReport } from "./print-report.ts";

async function labelsIn(source: string): Promise<LabelFile> {
  if (existsSync(source) && statSync(source).isDirectory()) return labelsOfFolder(source);
  const file = await readJsonFile(source, labelFileSchema, "file of labels from a report");
  // An offline page knows no names, so each file stands for a person.
  return { ...file, labels: file.labels.map((label) => ({ ...label, by: label.by ?? source })) };
}

/** Scores the labels that people gave while reading one run's traces. */
export async function scoreLabelsCommand(sources: readonly string[], flags: ReportFlags): Promise<void> {
  const files = await Promise.all(sources.map(labelsIn));
  const run = files.find((file) => file.run !== "")?.run ?? "";
  const stranger = files.findIndex((file) => file.run !== "" && file.run !== run);
  if (stranger >= 0) {
    throw new UserError(
      `${sources[stranger]} is of another run than ${sources[0]}. Score each run's labels on their own.`,
    );
  }
  const graded = Math.max(...files.map((file) => file.graded));
  const score = scoreLabels({ run, graded, labels: files.flatMap(({ labels }) => labels) });
  if (score.judges.length === 0) {
    throw new UserError(
      `There are no labels in ${sources.join(" or ")}. Label grades in the traces. Those given in index.html stay in the browser: press "Download labels" there, and give that file.`,
    );
  }
  const document = { schema_version: "evalfarm.label-score.v1", ...score };
  await writeAndPrintReport(labelsReport(score), { "judging.json": document }, flags);
}
