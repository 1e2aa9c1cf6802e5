import { createReadStream } from "node:fs";
import { type Attempt, attemptSchema } from "@evalfarm/protocol";
import { MIB, UserError, linesOf, parseOwnJson } from "@evalfarm/util";
import { SHARD_BYTES, shardPath } from "../attempt-files.ts";
import type { ConfinedFolder } from "../confined-folder.ts";

// An attempt's position is where its line would start if every shard were full. No line starts beyond that size.

/** Every attempt in the trace shards, or those of one case. */
export async function* positionedAttempts(
  folder: ConfinedFolder,
  caseId?: string,
): AsyncGenerator<{ position: number; attempt: Attempt }> {
  const mark = caseId === undefined ? "" : JSON.stringify(caseId);
  for (let shard = 1, file; (file = await folder.locate(shardPath(shard))); shard += 1) {
    let next = (shard - 1) * SHARD_BYTES;
    for await (const line of linesOf(createReadStream(file.path, { highWaterMark: MIB }))) {
      const position = next;
      next += Buffer.byteLength(line) + 1;
      if (!line.includes(mark)) continue;
      const { data: attempt } = attemptSchema.safeParse(parseOwnJson(line));
      if (!attempt) throw new UserError(`${file.path} is not as evalfarm wrote it.`);
      if (caseId === undefined || attempt.case_id === caseId) yield { position, attempt };
    }
  }
}

export async function attemptAtPosition(
  folder: ConfinedFolder,
  position: number,
): Promise<Attempt | undefined> {
  const file = await folder.locate(shardPath(Math.floor(position / SHARD_BYTES) + 1));
  if (!file || position < 0) return undefined;
  for await (const line of linesOf(createReadStream(file.path, { start: position % SHARD_BYTES }))) {
    return attemptSchema.safeParse(parseOwnJson(line)).data;
  }
  return undefined;
}
