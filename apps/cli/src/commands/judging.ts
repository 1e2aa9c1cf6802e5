import { randomUUID } from "node:crypto";
import { join, resolve } from "node:path";
import {
  type SavedResult,
  graderPacket,
  pairwisePacket,
  savedResult,
  scoreJudging,
} from "@evalfarm/decision";
import { SPLIT_FILE, parseResults } from "@evalfarm/formats";
import type { VerdictFile } from "@evalfarm/protocol";
import {
  PACKET_FILES,
  type ReviewSource,
  isPacketFolder,
  readKey,
  readPacket,
  readVerdicts,
  requireEmptyFolder,
  resultSources,
  writePacket,
} from "@evalfarm/run-folder";
import { judgingReport } from "@evalfarm/ui";
import { UserError, pluralize } from "@evalfarm/util";
import { hashOf } from "@evalfarm/workspace";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { Output } from "../terminal/output.ts";
import { type LabelFlags, scoreLabelsCommand } from "./label-score.ts";
import { writeAndPrintReport } from "./print-report.ts";

export interface PacketFlags {
  output: string;
  sample: number;
  seed?: string;
  heldOut?: string;
  instructions?: string;
  threshold: number;
  json?: boolean;
}

interface ScoreFlags extends LabelFlags {
  requireCurrentPreferred?: boolean;
}

/** Writes a grader packet from one result, or a pairwise packet from two. */
export async function packetCommand(names: readonly string[], flags: PacketFlags): Promise<void> {
  const folder = await requireEmptyFolder(flags.output);
  const sources: { name: string; hash: string }[] = [];
  const load = async ({ name, read }: Pick<ReviewSource, "name" | "read">): Promise<SavedResult> => {
    const content = await read(true);
    sources.push({ name, hash: hashOf(content) });
    const results = await parseResults(content, { name, threshold: flags.threshold, format: "auto" });
    return savedResult(name, results);
  };
  const [first, second] = await resultSources(names, false);
  const split = flags.heldOut === undefined ? null : await SPLIT_FILE.read(flags.heldOut);
  const { sample, instructions, seed = randomUUID() } = flags;
  const notes = { split, manifest: null, exclude: [] };
  const options = { id: randomUUID(), seed, sample, instructions, notes };
  const { packet, key, notices } = second
    ? pairwisePacket(await load(first), await load(second), options)
    : graderPacket(await load(first), options);
  await writePacket(folder, packet, { ...key, sources });

  const output = new Output(flags);
  const page = join(flags.output, PACKET_FILES.page);
  const { identical } = key;
  const leftOut = identical > 0 ? `, and ${identical} left out as the same on both sides` : "";
  for (const notice of notices) output.note(notice);
  output.result(`${pluralize(packet.items.length, "item")} to judge${leftOut}.`);
  output.note(
    `Give a person ${page}, or a model the packet with judge-run. Keep ${join(flags.output, PACKET_FILES.key)} from both.`,
  );
  output.document({ packet: packet.id, mode: packet.mode, items: packet.items.length, identical, page });
}

function requireDistinctFiles(paths: readonly string[], files: readonly VerdictFile[]): void {
  const seen = new Map<string, string>();
  for (const [index, path] of paths.entries()) {
    const origin = files[index]?.run ?? resolve(path);
    const first = seen.get(origin);
    if (first !== undefined) {
      const problem =
        resolve(first) === resolve(path) ? "is given twice" : `comes from the same run as ${first}`;
      throw new UserError(`${path} ${problem}, so its judge would agree with itself. Leave one out.`);
    }
    seen.set(origin, path);
  }
}

export async function scoreCommand(
  folder: string,
  paths: readonly string[],
  flags: ScoreFlags,
): Promise<ExitCode> {
  if (!isPacketFolder(folder) && !flags.requireCurrentPreferred) {
    await scoreLabelsCommand(folder, paths, flags);
    return EXIT.done;
  }
  const packet = await readPacket(folder);
  if (paths.length === 0) throw new UserError(`Give one verdict file for each judge, after ${folder}.`);
  const key = await readKey(folder, packet);
  if (!key) {
    throw new UserError(
      `${folder} has no ${PACKET_FILES.key}. Give the whole folder that judge-packet wrote.`,
    );
  }
  if (flags.requireCurrentPreferred && packet.mode !== "pairwise") {
    throw new UserError("--require-current-preferred needs a pairwise packet.");
  }
  const files = await Promise.all(paths.map((path) => readVerdicts(path, packet)));
  requireDistinctFiles(paths, files);
  const score = scoreJudging(packet.mode, key, files);
  const document = { schema_version: "evalfarm.judging.v1", ...score };
  await writeAndPrintReport(judgingReport(score), { "judging.json": document }, flags);
  return flags.requireCurrentPreferred && !score.current_preferred ? EXIT.notRecommended : EXIT.done;
}
