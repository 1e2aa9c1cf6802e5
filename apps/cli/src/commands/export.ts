import { lstatSync } from "node:fs";
import { UserError } from "@evalfarm/util";
import { csvOf, junitOf } from "@evalfarm/run-folder/exports";
import { Output } from "../terminal/output.ts";
import { writeAtomically } from "./write-atomically.ts";

export interface ExportFlags {
  csv?: string;
  junit?: string;
}

export async function exportCommand(folder: string, { csv, junit }: ExportFlags): Promise<void> {
  if (!csv && !junit) throw new UserError("Say what to write: --csv FILE, --junit FILE or both.");
  if (csv === junit) throw new UserError(`--csv and --junit both name ${csv}. Give each a file of its own.`);
  for (const [path, contentOf] of [
    [csv, csvOf],
    [junit, junitOf],
  ] as const) {
    if (!path) continue;
    if (lstatSync(path, { throwIfNoEntry: false })?.isFile() === false) {
      throw new UserError(`${path} is a folder, a link or a device. Name a file to write.`);
    }
    await writeAtomically(path, contentOf(folder));
    new Output({}).note(`Wrote ${path}`);
  }
}
