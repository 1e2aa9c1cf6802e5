import { crc32 } from "node:zlib";
import { isRecord } from "@evalfarm/util";
import { type MockCall, type MockReply, textOf } from "./server.ts";

const DIMENSIONS = 256;

function vectorOf(text: unknown): number[] {
  const vector = Array.from({ length: DIMENSIONS }, () => 0);
  for (const word of String(text)
    .toLowerCase()
    .match(/[\p{L}\p{N}]+/gu) ?? []) {
    const axis = crc32(word) % DIMENSIONS;
    vector[axis] = (vector[axis] ?? 0) + 1;
  }
  return vector;
}

function tokensIn(vectors: number[][]): number {
  return vectors.flat().reduce((total, count) => total + count, 0);
}

function replyTo({ url, body }: MockCall): object | null {
  if (/\/embeddings(?:\?|$)/.test(url)) {
    const vectors = [body["input"]].flat().map(vectorOf);
    const data = vectors.map((vector, index) => {
      const isPacked = body["encoding_format"] === "base64";
      const embedding = isPacked ? Buffer.from(new Float32Array(vector).buffer).toString("base64") : vector;
      return { object: "embedding", index, embedding };
    });
    const usage = { prompt_tokens: tokensIn(vectors), total_tokens: tokensIn(vectors) };
    return { object: "list", model: body["model"], data, usage };
  }
  if (url.endsWith(":embedContent")) return { embedding: { values: vectorOf(textOf(body)) } };
  if (url.endsWith(":batchEmbedContents")) {
    return {
      embeddings: [body["requests"]].flat().map((request) => ({ values: vectorOf(textOf(request)) })),
    };
  }
  if (url.endsWith(":predict")) {
    const vectors = [body["instances"]]
      .flat()
      .filter(isRecord)
      .map(({ content }) => vectorOf(content));
    const predictions = vectors.map((values) => ({
      embeddings: { values, statistics: { token_count: tokensIn([values]) } },
    }));
    return { predictions };
  }
  if (!("inputText" in body)) return null;
  const embedding = vectorOf(body["inputText"]);
  return { embedding, inputTextTokenCount: tokensIn([embedding]) };
}

/** A mock embedding model, whose vectors count words. Returns null for other calls. */
export function embeddingModel(call: MockCall): MockReply | null {
  const reply = replyTo(call);
  return reply && { status: 200, body: JSON.stringify(reply) };
}
