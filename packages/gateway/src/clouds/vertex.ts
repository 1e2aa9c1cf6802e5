// Vertex AI serves Gemini and Claude under a project's path, with a few changes to their APIs.
import { type JsonObject, predictedTokens, recordIn, recordsIn, textIn } from "@evalfarm/providers";
import { type Translation, segmentOf, withPath } from "./translation.ts";

const PUBLISHERS: ReadonlyMap<string, string> = new Map([
  ["gemini", "google"],
  ["anthropic", "anthropic"],
]);
const PROJECT_PATH = /\/projects\/[^/]+\/locations\/[^/]+(?=(?:\/publishers\/[^/]+)?$)/;
/** The embedding models that have `embedContent` on Vertex. The others have only `predict`. */
const HAS_EMBED_CONTENT = /gemini(?!-embedding-001)|maas/;

/** The path under which Vertex has the API's models. Undefined if the base URL's is not a project's. */
export function publisherPathOf(api: string, path: string): string | undefined {
  const [found, publisher] = [PROJECT_PATH.exec(path), PUBLISHERS.get(api)];
  if (!found || !publisher) return undefined;
  return `${path.slice(0, found.index) || "/v1"}${found[0]}/publishers/${publisher}`;
}

function translateMessages(base: URL, path: string, { model, ...rest }: JsonObject): Translation {
  const body = { anthropic_version: "vertex-2023-10-16", ...rest };
  const at = (method: string): URL => withPath(base, `${base.pathname}/models/${method}`);
  if (path !== "/messages") return { url: at("count-tokens:rawPredict"), body: { model, ...body } };
  return {
    url: at(`${segmentOf(textIn(model))}:${rest["stream"] ? "streamRawPredict" : "rawPredict"}`),
    body,
  };
}

function translateEmbedding(url: URL, model: string, body: JsonObject): Translation {
  const isBatch = url.pathname.endsWith(":batchEmbedContents");
  const requests = isBatch ? recordsIn(body["requests"]) : [body];
  const at = (method: string): URL => withPath(url, url.pathname.replace(/\w+$/, method));
  const { content, taskType, title, outputDimensionality, embedContentConfig } = requests[0] ?? {};
  if (HAS_EMBED_CONTENT.test(model) && requests.length === 1) {
    return {
      url: at("embedContent"),
      body: { content, embedContentConfig: embedContentConfig ?? { taskType, title, outputDimensionality } },
      translateReply: ({ embedding, ...rest }) =>
        isBatch ? { embeddings: [embedding], ...rest } : { embedding, ...rest },
    };
  }
  const instances = requests.map((request) => ({
    content: recordsIn(recordIn(request["content"])["parts"])
      .map(({ text }) => textIn(text))
      .join("\n"),
    task_type: request["taskType"],
    title: request["title"],
  }));
  return {
    url: at("predict"),
    body: { instances, parameters: { outputDimensionality } },
    translateReply({ predictions }) {
      const embeddings = recordsIn(predictions).map((each) => ({
        values: recordIn(each["embeddings"])["values"],
      }));
      const usageMetadata = { promptTokenCount: predictedTokens(predictions) };
      return isBatch ? { embeddings, usageMetadata } : { embedding: embeddings[0], usageMetadata };
    },
  };
}

/** Lets the clients of Anthropic's API and of the Gemini API call Vertex. */
export function translateForVertex(
  base: URL,
  { path, url, model = "" }: { path: string; url: URL; model?: string },
  body: JsonObject,
): Translation | undefined {
  if (/^\/messages(?:\/count_tokens)?$/.test(path)) return translateMessages(base, path, body);
  return /:(?:embedContent|batchEmbedContents)$/.test(path)
    ? translateEmbedding(url, model, body)
    : undefined;
}
