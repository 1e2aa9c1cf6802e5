import { Readable } from "node:stream";
import type { FastifyReply } from "fastify";
import type * as z from "zod";

const JSON_LINES = "application/jsonl";

export function linesResponse(schema: z.ZodType): object {
  return { 200: { description: "One of these on each line.", content: { [JSON_LINES]: { schema } } } };
}

/** Lines are sent in chunks, since a write costs more than serialising a line. */
const CHUNK_CHARS = 64_000;

export function sendLines(
  reply: FastifyReply,
  values: AsyncIterable<object> | Iterable<object>,
): FastifyReply {
  async function* lines(): AsyncGenerator<string> {
    let unsent = "";
    for await (const value of values) {
      unsent += `${JSON.stringify(value)}\n`;
      if (unsent.length < CHUNK_CHARS) continue;
      yield unsent;
      unsent = "";
    }
    yield unsent;
  }
  return reply.type(JSON_LINES).send(Readable.from(lines(), { objectMode: false }));
}
