import type { Duplex } from "node:stream";
import type { ModelChoice } from "@evalfarm/protocol";
import { messageOf } from "@evalfarm/util";
import * as z from "zod";
import { ContextOverflow, post, upstreamIn } from "./chat-model.ts";

/** Gives each text a vector of length 1, or of zeros if the model does. */
export type EmbeddingModel = (texts: readonly string[]) => Promise<number[][]>;

/** No tokenizer is at hand, so a part starts at this size, and is halved until the server accepts it. */
const MAX_PART_CHARS = 24_000;
const MIN_PART_CHARS = 100;
/** How llama.cpp, OpenAI, Text Embeddings Inference and Bedrock word an input that is too long. */
const TOO_LONG =
  /too large to process|larger than the max|maximum input length|less than \d+ tokens|tokens per request|too many input tokens|expected maxLength/i;

const vectorsSchema = z.array(z.array(z.number()).min(1));

/** Cuts a text into parts of nearly equal size, between words where it has any. */
function split(text: string, maxChars: number): string[] {
  if (text.length <= maxChars) return [text];
  let middle = Math.floor(text.length / 2);
  const space = text.slice(middle, middle + MIN_PART_CHARS / 4).search(/\s/);
  if (space >= 0) middle += space;
  else if (/[\udc00-\udfff]/.test(text.charAt(middle))) middle++;
  return [text.slice(0, middle), text.slice(middle)].flatMap((half) =>
    half.trim() === "" ? [] : split(half, maxChars),
  );
}

function unit(vector: readonly number[]): number[] {
  const length = Math.sqrt(vector.reduce((total, value) => total + value * value, 0));
  return vector.map((value) => (length === 0 ? 0 : value / length));
}

/**
 * An embedding model behind the gateway, or null if the upstream's API has none. A text that is too long for it gets
 * the mean of its parts' vectors, weighted by their lengths.
 */
export function connectEmbeddingModel(
  choice: ModelChoice,
  env: NodeJS.ProcessEnv,
  connect?: () => Duplex,
): EmbeddingModel | null {
  const { url, provider } = upstreamIn(env, choice.upstream);
  const { embed } = provider;
  if (!embed) return null;

  const embedInParts = async (texts: readonly string[], maxChars: number): Promise<number[][]> => {
    const parts = texts.flatMap((text, owner) => split(text, maxChars).map((part) => ({ part, owner })));
    const totals = texts.map((): number[] => []);
    let dimensions: number | undefined;
    for (let start = 0; start < parts.length; start += embed.textsPerCall) {
      const batch = parts.slice(start, start + embed.textsPerCall);
      const { path, body } = embed.request(
        choice,
        batch.map(({ part }) => part),
      );
      const vectors = vectorsSchema.safeParse(embed.readVectors(await post(url + path, body, connect))).data;
      dimensions ??= vectors?.[0]?.length;
      if (vectors?.length !== batch.length || vectors.some(({ length }) => length !== dimensions)) {
        throw new Error(`the reply from ${path} does not have a vector of one size for each text`);
      }
      for (const [index, { part, owner }] of batch.entries()) {
        const total = totals[owner] ?? [];
        totals[owner] = unit(vectors[index] ?? []).map(
          (value, axis) => value * part.length + (total[axis] ?? 0),
        );
      }
    }
    return totals.map(unit);
  };

  return async (texts) => {
    const longest = texts.reduce((most, { length }) => Math.max(most, length), 0);
    for (
      let maxChars = Math.min(MAX_PART_CHARS, longest);
      ;
      maxChars = Math.ceil(maxChars / 2) + MIN_PART_CHARS / 4
    ) {
      try {
        return await embedInParts(texts, maxChars);
      } catch (error) {
        const isTooLong = error instanceof ContextOverflow || TOO_LONG.test(messageOf(error));
        if (!isTooLong || maxChars < MIN_PART_CHARS) throw error;
      }
    }
  };
}
