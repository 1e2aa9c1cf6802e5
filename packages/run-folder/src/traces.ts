import { createReadStream, existsSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { type Attempt, attemptSchema, relativePathSchema } from "@evalfarm/protocol";
import { MIB, UserError, linesOf, parseOwnJson } from "@evalfarm/util";
import * as z from "zod";
import { ATTEMPTS_FILE } from "./attempt-files.ts";

const rowSchema = attemptSchema
  .pick({ version: true, measurement: true, variant: true, case_id: true, repeat: true, split: true })
  .extend({
    trace: z.object({ file: relativePathSchema, offset: z.int().nonnegative(), bytes: z.int().positive() }),
  })
  .loose();
export type AttemptRow = z.infer<typeof rowSchema>;

function refuseAltered(path: string): never {
  throw new UserError(
    `${path} is not as evalfarm wrote it. Run the command again with --resume to rewrite it.`,
  );
}

function linesIn(path: string): AsyncGenerator<string> {
  return linesOf(createReadStream(path, { highWaterMark: MIB }));
}

export async function* readRows(folder: string): AsyncGenerator<AttemptRow> {
  const path = join(folder, ATTEMPTS_FILE);
  if (!existsSync(path)) {
    throw new UserError(
      `${folder} has no ${ATTEMPTS_FILE}. Give the --output folder of a run that has stopped.`,
    );
  }
  for await (const line of linesIn(path)) {
    yield rowSchema.safeParse(parseOwnJson(line)).data ?? refuseAltered(path);
  }
}

/** Every attempt with its row. The trace shards are in the same order, so they are read sequentially. */
export async function* readAttempts(folder: string): AsyncGenerator<{ row: AttemptRow; attempt: Attempt }> {
  let shard: { path: string; lines: AsyncGenerator<string> } | undefined;
  try {
    for await (const row of readRows(folder)) {
      const path = join(folder, row.trace.file);
      if (shard?.path !== path) {
        await shard?.lines.return(undefined);
        shard = { path, lines: existsSync(path) ? linesIn(path) : refuseAltered(path) };
      }
      const line = await shard.lines.next();
      const { data } = attemptSchema.safeParse(parseOwnJson(line.done ? "" : line.value));
      yield { row, attempt: data ?? refuseAltered(path) };
    }
  } finally {
    await shard?.lines.return(undefined);
  }
}

export async function readTrace(folder: string, row: AttemptRow): Promise<Attempt> {
  const { file, offset, bytes } = row.trace;
  const range = createReadStream(join(folder, file), { start: offset, end: offset + bytes - 1 });
  return attemptSchema.parse(await json(range));
}
