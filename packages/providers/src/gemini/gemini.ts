import { DUMMY_KEY, PROVIDER_DEFAULTS, toJsonSchema } from "../common/defaults.ts";
import { freeEndpoint } from "../common/generic-endpoint.ts";
import { type WebAccess, accessByRequest, vetter } from "../common/vet.ts";
import { type JsonObject, contentTextIn, recordIn, recordsIn } from "../fields.ts";
import type { Provider } from "../provider.ts";
import { embeddings } from "./embeddings.ts";
import { classifyGoogleError, errorBody } from "./errors.ts";
import { generateContent, partsOf } from "./generate-content.ts";

/** The tools that the client runs itself. A tool is named by its key. */
const CLIENT_TOOL = /^(?:function_?declarations|computer_?use)$/i;
/** Gemini 2 takes a number of tokens where later models take a level. */
const THINKING_BUDGETS = new Map(
  Object.entries({ none: 0, minimal: 1024, low: 1024, medium: 8192, high: 24_576 }),
);
const MULTI_REGIONS = ["us", "eu"];

function* ownAccess(request: JsonObject): Generator<WebAccess> {
  // A stored cache brings its own tools and files.
  if (request["cachedContent"] || request["cached_content"]) yield { tool: "cachedContent" };
  // Only here is `parameters` not a tool's schema: it has the settings of `predict`.
  yield* accessByRequest(recordIn(request["parameters"]));
  for (const [tool, settings] of recordsIn([request["tools"]].flat()).flatMap(Object.entries)) {
    if (settings !== null && !CLIENT_TOOL.test(tool)) yield { tool };
  }
}

export function thinkingConfigOf(model: string, effort: string): Record<string, string | number> {
  const budget = model.includes("gemini-2") ? THINKING_BUDGETS.get(effort) : undefined;
  const thinkingBudget = /^\d+$/.test(effort) ? Number(effort) : budget;
  return thinkingBudget === undefined ? { thinkingLevel: effort } : { thinkingBudget };
}

/** The project and location in a base URL of Vertex AI. */
export function vertexPlaceOf({ pathname }: URL): { project: string; location: string } | undefined {
  const [, project, location] = /\/projects\/([^/]+)\/locations\/([^/]+)/.exec(pathname) ?? [];
  return project && location ? { project, location } : undefined;
}

function pathOf(model: string, method: string): string {
  return `/models/${encodeURIComponent(model.replace(/^models\//, "")).replaceAll("%40", "@")}:${method}`;
}

/** The Gemini API, and Gemini on Vertex AI. */
function exampleReply(text: string, finishReason?: string): JsonObject {
  return {
    modelVersion: "m-1",
    candidates: [{ content: { role: "model", parts: [{ text }] }, finishReason }],
    usageMetadata: { promptTokenCount: 11, candidatesTokenCount: 4, thoughtsTokenCount: 3 },
  };
}

export const gemini: Provider = {
  ...PROVIDER_DEFAULTS,
  defaultBaseUrl({ GOOGLE_CLOUD_PROJECT: project, GOOGLE_CLOUD_LOCATION, ...env }) {
    const usesVertex = env["GOOGLE_GENAI_USE_ENTERPRISE"] || env["GOOGLE_GENAI_USE_VERTEXAI"] || "";
    if (!/^(?:true|1)$/i.test(usesVertex)) return "https://generativelanguage.googleapis.com";
    if (!project) return { unset: "GOOGLE_CLOUD_PROJECT" };
    const location = GOOGLE_CLOUD_LOCATION || "global";
    const regional = MULTI_REGIONS.includes(location)
      ? `aiplatform.${location}.rep`
      : `${location}-aiplatform`;
    const host = location === "global" ? "aiplatform" : regional;
    return `https://${host}.googleapis.com/v1beta1/projects/${project}/locations/${location}`;
  },
  priceList: "google",
  version: { path: "/v1beta", addedBy: "sdk" },
  pathPrefix:
    /^(?:\/(?:aiplatform\.googleapis\.com|v1(?:alpha|beta1?)?|projects\/[\w.:-]+\/locations\/[\w-]+|publishers\/google)(?=\/))+/,
  variables: {
    baseUrl: "GOOGLE_GEMINI_BASE_URL",
    key: "GEMINI_API_KEY",
    // LiteLLM reads this name.
    baseUrlAliases: ["GEMINI_API_BASE"],
    inSandbox(url): Record<string, string> {
      const place = vertexPlaceOf(url);
      if (!place) return { GEMINI_API_KEY: DUMMY_KEY };
      // No key: given a project too, the JavaScript SDK prints a notice into the app's output.
      const { project, location } = place;
      return {
        GOOGLE_GENAI_USE_VERTEXAI: "true",
        GOOGLE_CLOUD_PROJECT: project,
        GOOGLE_CLOUD_LOCATION: location,
      };
    },
    otherKey: { name: "GOOGLE_API_KEY" },
  },
  keyHeader: "x-goog-api-key",
  forwardedQueries: ["alt=sse"],
  endpoints: {
    "/models/{model}:generateContent": generateContent,
    "/models/{model}:streamGenerateContent": generateContent,
    "/models/{model}:countTokens": freeEndpoint,
    "/models/{model}:embedContent": embeddings,
    "/models/{model}:batchEmbedContents": embeddings,
    "/models/{model}:predict": embeddings,
  },
  vet: vetter(ownAccess),
  classifyError: classifyGoogleError,
  errorBody,
  ask: {
    request: ({ model, effort, max_tokens }, { system, messages, schema }) => ({
      path: pathOf(model, "generateContent"),
      body: {
        systemInstruction: system ? { parts: [{ text: system }] } : undefined,
        contents: messages.map(({ role, content, files = [] }) => ({
          role: role === "assistant" ? "model" : role,
          parts: [
            ...files.map(({ mediaType, data }) => ({ inlineData: { mimeType: mediaType, data } })),
            { text: content },
          ],
        })),
        generationConfig: {
          maxOutputTokens: max_tokens,
          thinkingConfig: effort ? thinkingConfigOf(model, effort) : undefined,
          responseMimeType: schema && "application/json",
          responseJsonSchema: schema && toJsonSchema(schema, ["minLength", "maxLength"]),
        },
      },
    }),
    readText: (reply) =>
      contentTextIn(partsOf(recordsIn(reply["candidates"])[0]).filter(({ thought }) => !thought)),
  },
  embed: {
    textsPerCall: 1,
    request: ({ model }, [text]) => ({
      path: pathOf(model, "embedContent"),
      body: { content: { parts: [{ text }] } },
    }),
    readVectors: (reply) => [recordIn(reply["embedding"])["values"]],
  },
  suggestedModels: { app: "gemini-3.5-flash", judge: "gemini-3.1-pro-preview" },
  example: {
    request: { path: "/v1beta/models/m-1:generateContent", headers: { "x-goog-api-key": "{key}" } },
    reply: (isCut) => exampleReply("Hello", isCut ? "MAX_TOKENS" : "STOP"),
    events: [{ ...exampleReply("Hello"), usageMetadata: { promptTokenCount: 11 } }, exampleReply("", "STOP")],
    streamPath: "/models/m-1:streamGenerateContent?alt=sse",
    webAccess: { tools: [{ googleSearch: {} }] },
    embedding: { embedding: { values: [0, 2] } },
  },
};
