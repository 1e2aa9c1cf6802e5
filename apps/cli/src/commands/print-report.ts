import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import { requireEmptyFolder } from "@evalfarm/run-folder";
import { type Report, toMarkdown, toText } from "@evalfarm/ui";
import { Output } from "../terminal/output.ts";

export interface ReportFlags {
  output?: string;
  markdown?: string;
  json?: boolean;
}

/** The last step of a command that runs nothing: appends the report to `--markdown`, and prints its document for `--json`. */
export async function finishReport(report: Report, document: object, flags: ReportFlags): Promise<void> {
  const output = new Output(flags);
  if (flags.markdown !== undefined) await appendFile(flags.markdown, `${toMarkdown(report)}\n`);
  if (flags.output !== undefined) output.note(`Report: ${join(flags.output, "index.html")}`);
  output.document(document);
}

/**
 * Writes a report into `--output` if that is given, and prints it.
 * @param files the JSON files to write beside it. The first is the command's document.
 * @param stream `note` prints to stderr.
 */
export async function writeAndPrintReport(
  report: Report,
  files: Record<string, object>,
  flags: ReportFlags,
  stream: "result" | "note" = "result",
): Promise<void> {
  if (flags.output !== undefined) {
    const folder = await requireEmptyFolder(flags.output);
    for (const [name, document] of Object.entries(files)) await folder.writeJson(name, document);
    await folder.writeReport(report);
    await folder.close(null);
  }
  new Output(flags)[stream]((screen) => toText(report, screen));
  await finishReport(report, Object.values(files)[0] ?? {}, flags);
}
