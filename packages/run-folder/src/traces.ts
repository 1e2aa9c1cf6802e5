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
    `${path} is not as evalfarm wrote it. Run the command again with --resume to write it anew.`,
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

/** Every attempt beside its row. The shards hold them in the same order, and so are read straight through. */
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
      yield {
        row,
        attempt:
          attemptSchema.safeParse(parseOwnJson(line.done ? "" : line.value)).data ?? refuseAltered(path),
      };
    }
  } finally {
    await shard?.lines.return(undefined);
  }
}

export async function readTrace(folder: string, { trace }: AttemptRow): Promise<Attempt> {
  const shard = createReadStream(join(folder, trace.file), {
    start: trace.offset,
    end: trace.offset + trace.bytes - 1,
  });
  return attemptSchema.parse(await json(shard));
}
