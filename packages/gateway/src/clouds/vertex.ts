// Vertex AI serves Gemini and Claude under a project's path, with a few changes to their APIs.
import {
  type JsonObject,
  fieldIn,
  predictedTokens,
  recordIn,
  recordsIn,
  textIn,
  vertexPlaceOf,
} from "@evalfarm/providers";
import { METADATA_VARIABLES } from "./google-metadata.ts";
import { type Translation, segmentOf, withPath } from "./translation.ts";

const PUBLISHERS: ReadonlyMap<string, string> = new Map([
  ["gemini", "google"],
  ["anthropic", "anthropic"],
]);
const PROJECT_PATH = /\/projects\/[^/]+\/locations\/[^/]+(?=(?:\/publishers\/[^/]+)?$)/;
const CLAUDE_PATH =
  /^\/projects\/[^/]+\/locations\/[^/]+\/publishers\/anthropic\/models\/(\w(?:[\w.@-]|%40)*):(?:raw|streamRaw)Predict$/;
/** The embedding models that have `embedContent` on Vertex. The others have only `predict`. */
const HAS_EMBED_CONTENT = /gemini|maas/;
const EMBEDDING_SETTINGS = ["taskType", "title", "outputDimensionality"];
/** The models that cost a tenth more outside the global location: Claude from 4.5, and Gemini from 3 but for previews. */
const DEARER_IN_A_REGION = /^(?:claude-[a-z]+-(?:4-[5-9]|[5-9])|gemini-[3-9](?!.*preview))/;

/** The multiplier on a model's listed rates, which are those of the global location. */
export function vertexPriceFactor({ pathname }: URL, model: string): number {
  return !pathname.includes("/locations/global/") && DEARER_IN_A_REGION.test(model) ? 1.1 : 1;
}

/** The path under which Vertex has the API's models. Undefined if the base URL's is not a project's. */
export function publisherPathOf(api: string, path: string): string | undefined {
  const [found, publisher] = [PROJECT_PATH.exec(path), PUBLISHERS.get(api)];
  if (!found || !publisher) return undefined;
  return `${path.slice(0, found.index) || "/v1"}${found[0]}/publishers/${publisher}`;
}

/** Reads a path of `AnthropicVertex` as the path of Anthropic's API that it stands for. */
export function fromClaudePath(path: string): { path: string; model?: string } | undefined {
  const [, model] = CLAUDE_PATH.exec(path) ?? [];
  if (model === undefined) return undefined;
  if (model === "count-tokens") return { path: "/messages/count_tokens" };
  return { path: "/messages", model: model.replace(/%40/g, "@") };
}

/** In Vertex mode, Google's Python SDK adds no path to a URL with another ending, unless it is given a project and a location. */
export const VERTEX_URL_ENDING = "/aiplatform.googleapis.com";

/** What lets the SDKs' Vertex clients reach an upstream that can serve them. */
export function vertexVariables(api: string, url: URL, sandboxUrl: string): Record<string, string> {
  if (api === "gemini") {
    return { ...METADATA_VARIABLES, GOOGLE_VERTEX_BASE_URL: sandboxUrl + VERTEX_URL_ENDING };
  }
  const place = api === "anthropic" && vertexPlaceOf(url);
  if (!place) return {};
  return {
    ...METADATA_VARIABLES,
    ANTHROPIC_VERTEX_BASE_URL: `${sandboxUrl}/v1`,
    ANTHROPIC_VERTEX_PROJECT_ID: place.project,
    CLOUD_ML_REGION: place.location,
  };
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

/** Vertex wants a text's settings in `embedContentConfig`, and the Gemini API's clients put them beside it. */
function embeddingRequestOf(request: JsonObject): { content: unknown; embedContentConfig: JsonObject } {
  const config = recordIn(fieldIn(request, "embedContentConfig"));
  const beside = EMBEDDING_SETTINGS.map((name) => [name, fieldIn(request, name)] as const);
  return { content: request["content"], embedContentConfig: { ...Object.fromEntries(beside), ...config } };
}

function translateEmbedding(url: URL, model: string, body: JsonObject): Translation {
  const isBatch = url.pathname.endsWith(":batchEmbedContents");
  const requests = (isBatch ? recordsIn(body["requests"]) : [body]).map(embeddingRequestOf);
  if (HAS_EMBED_CONTENT.test(model)) return { url, body: isBatch ? { requests } : { ...requests[0] } };
  const instances = requests.map(({ content, embedContentConfig: { taskType, title } }) => ({
    content: recordsIn(recordIn(content)["parts"])
      .map(({ text }) => textIn(text))
      .join("\n"),
    task_type: taskType,
    title,
  }));
  const { outputDimensionality, autoTruncate } = requests[0]?.embedContentConfig ?? {};
  return {
    url: withPath(url, url.pathname.replace(/\w+$/, "predict")),
    body: { instances, parameters: { outputDimensionality, autoTruncate } },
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
  if (/^\/messages(?:\/count_tokens)?$/.test(path)) {
    return translateMessages(base, path, model ? { ...body, model } : body);
  }
  return /:(?:embedContent|batchEmbedContents)$/.test(path)
    ? translateEmbedding(url, model, body)
    : undefined;
}
