import { existsSync } from "node:fs";
import { readFile, readdir } from "node:fs/promises";
import { join } from "node:path";
import { HANDOVER_FILE, type Handover, handoverSchema } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { hashOf } from "@evalfarm/workspace";
import { readStored } from "./stored-json.ts";

export interface EarlierClimb extends Handover {
  /** The folder with the kept version of the allowed files. */
  keptFolder: string;
}

export async function readHandover(folder: string): Promise<Handover | null> {
  return (await readStored(join(folder, HANDOVER_FILE), handoverSchema)) ?? null;
}

/** The climbs whose run folders are directly in this one. */
export async function readClimbsIn(parent: string): Promise<(Handover & { folder: string })[]> {
  const folders = (await readdir(parent).catch((): string[] => [])).sort().map((name) => join(parent, name));
  const climbs = [];
  for (const folder of folders) {
    const handover = await readHandover(folder);
    if (handover) climbs.push({ ...handover, folder });
  }
  return climbs;
}

/** Reads the climb that `--from` names, and checks its kept files against their hashes. */
export async function readEarlierClimb(folder: string): Promise<EarlierClimb> {
  const handover = await readHandover(folder);
  if (!handover) {
    const problem = existsSync(folder) ? `has no ${HANDOVER_FILE} that can be read` : "does not exist";
    throw new UserError(
      `--from ${folder} ${problem}. Give the --output folder of a hillclimb-run that got past its baseline.`,
    );
  }
  const keptFolder = join(folder, "kept");
  for (const entry of handover.kept) {
    const path = join(keptFolder, entry.path);
    if (entry.kind === "file" && hashOf(await readFile(path).catch(() => "?")) === entry.hash) continue;
    throw new UserError(
      `${path} is missing, or not as the climb left it. Restore it, or climb without --from.`,
    );
  }
  return { ...handover, keptFolder };
}
