import { readFile, readdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import {
  RUN_FOLDER_MARK,
  type RunSpec,
  type RunState,
  jobAverageSchema,
  subjectTraits,
} from "@evalfarm/protocol";
import { asJsonFile, parseJson } from "@evalfarm/util";
import { hashOf } from "@evalfarm/workspace";
import * as z from "zod";

export const AVERAGES_FILE = `${RUN_FOLDER_MARK}/averages.json`;

const averageSchema = jobAverageSchema.omit({ kind: true, variant: true });
export type PastAverage = z.infer<typeof averageSchema> & { folder: string };

/** By the fingerprint of the work. */
const averagesSchema = z.record(z.string(), averageSchema);

/** The same for a command of one workspace with the same variant values and upstreams, whichever config or cases it ran on. */
export function fingerprintOf(spec: RunSpec, kind: string, variant: string): string {
  const { origin, evaluation, sandbox, climb, variants } = spec;
  const { grading, shards } = subjectTraits(spec);
  const judge = kind === "ask" ? [grading?.model, grading?.settings.rubric] : null;
  const command =
    kind === "propose" ? climb?.propose : kind === "grade" ? grading?.grader?.command : evaluation.command;
  const values = Object.entries(variants.find(({ name }) => name === variant)?.values ?? {})
    .map(String)
    .sort();
  const { upstreams } = (kind === "propose" && climb?.propose_sandbox) || sandbox;
  return hashOf(
    JSON.stringify([
      origin.root,
      kind,
      command,
      values,
      upstreams,
      judge,
      kind === "evaluate" ? shards : null,
    ]),
  );
}

export function averagesJson(spec: RunSpec, { averages }: RunState): object {
  return Object.fromEntries(
    averages.map(({ kind, variant, ...average }) => [fingerprintOf(spec, kind, variant), average]),
  );
}

function averagesIn(text: string): z.infer<typeof averagesSchema> {
  return averagesSchema.safeParse(parseJson(text)).data ?? {};
}

/** A judging has no folder of its own, so its averages join those of the packet's other judges. */
export async function addAverages(packet: string, spec: RunSpec, state: RunState): Promise<void> {
  const path = join(packet, AVERAGES_FILE);
  const earlier = averagesIn(await readFile(path, "utf8").catch(() => ""));
  await writeFile(path, asJsonFile({ ...earlier, ...averagesJson(spec, state) }));
}

/** From the run folders and packets directly inside these folders. Where several have run the same work, the newest counts. */
export async function findAverages(parents: readonly string[]): Promise<Map<string, PastAverage>> {
  const found: { time: number; folder: string; text: string }[] = [];
  for (const parent of new Set(parents)) {
    for (const name of await readdir(parent).catch(() => [])) {
      const [folder, path] = [join(parent, name), join(parent, name, AVERAGES_FILE)];
      const text = await readFile(path, "utf8").catch(() => null);
      if (text !== null) found.push({ time: (await stat(path)).mtimeMs, folder, text });
    }
  }
  return new Map(
    found
      .sort((a, b) => a.time - b.time)
      .flatMap(({ folder, text }) =>
        Object.entries(averagesIn(text)).map(([work, average]) => [work, { ...average, folder }] as const),
      ),
  );
}
