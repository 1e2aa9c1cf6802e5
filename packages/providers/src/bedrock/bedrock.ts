import { UNSUPPORTED_KEYWORDS } from "../anthropic/anthropic.ts";
import { DUMMY_KEY, PROVIDER_DEFAULTS, toJsonSchema } from "../common/defaults.ts";
import { freeEndpoint } from "../common/generic-endpoint.ts";
import { type WebAccess, accessByRequest, vetter } from "../common/vet.ts";
import { type JsonObject, contentTextIn, recordIn, recordsIn, textIn } from "../fields.ts";
import type { Env, Provider } from "../provider.ts";
import { contentOf, converse } from "./converse.ts";
import { classifyBedrockError, errorBody } from "./errors.ts";
import { EVENT_STREAM } from "./event-stream.ts";
import { invoke } from "./invoke.ts";

/** The region in the URL's host, or else the one that AWS's SDKs would read. */
export function regionOf({ hostname }: URL, env: Env): string {
  const named = /(?:^|\.)bedrock-runtime(?:-fips)?\.([a-z\d-]+)\./.exec(hostname)?.[1];
  return named || env["AWS_REGION"] || env["AWS_DEFAULT_REGION"] || "us-east-1";
}

function* ownAccess({ model, additionalModelRequestFields }: JsonObject): Generator<WebAccess> {
  // A stored prompt brings its own tools.
  if (textIn(model).includes(":prompt/")) yield { tool: "prompt" };
  yield* accessByRequest(recordIn(additionalModelRequestFields));
}

function embeddingRequestOf(model: string, text: string | undefined): JsonObject {
  if (model.includes("cohere.")) return { texts: [text], input_type: "clustering", truncate: "NONE" };
  if (!model.includes("nova")) return { inputText: text };
  const params = { embeddingPurpose: "CLUSTERING", text: { value: text, truncationMode: "NONE" } };
  return { taskType: "SINGLE_EMBEDDING", singleEmbeddingParams: params };
}

/** Amazon Bedrock's runtime. Without an API key, the gateway signs each request. */
export const bedrock: Provider = {
  ...PROVIDER_DEFAULTS,
  defaultBaseUrl({ AWS_REGION, AWS_DEFAULT_REGION }) {
    const region = AWS_REGION || AWS_DEFAULT_REGION;
    return region ? `https://bedrock-runtime.${region}.amazonaws.com` : { unset: "AWS_REGION" };
  },
  priceList: "aws",
  version: { path: "", addedBy: "sdk" },
  variables: {
    baseUrl: "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    key: "AWS_BEARER_TOKEN_BEDROCK",
    baseUrlAliases: ["ANTHROPIC_BEDROCK_BASE_URL", "AWS_BEDROCK_RUNTIME_ENDPOINT"],
    inSandbox: (url, env) => ({
      AWS_REGION: regionOf(url, env),
      AWS_DEFAULT_REGION: regionOf(url, env),
      // Not a dummy API key, which boto3 sends only over HTTPS.
      AWS_ACCESS_KEY_ID: DUMMY_KEY,
      AWS_SECRET_ACCESS_KEY: DUMMY_KEY,
      AWS_EC2_METADATA_DISABLED: "true",
    }),
  },
  forwardedHeaders: ["guardrailidentifier", "guardrailversion", "trace", "service-tier"].map(
    (name) => `x-amzn-bedrock-${name}`,
  ),
  endpoints: {
    "/model/{model}/converse": converse,
    "/model/{model}/converse-stream": converse,
    "/model/{model}/invoke": invoke,
    "/model/{model}/invoke-with-response-stream": invoke,
    "/model/{model}/count-tokens": freeEndpoint,
  },
  vet: vetter(ownAccess),
  framing: EVENT_STREAM,
  classifyError: classifyBedrockError,
  errorBody,
  ask: {
    request({ model, effort, max_tokens }, { system, messages, schema }) {
      const textFormat = schema && {
        type: "json_schema",
        structure: {
          jsonSchema: { name: "answer", schema: JSON.stringify(toJsonSchema(schema, UNSUPPORTED_KEYWORDS)) },
        },
      };
      const body = {
        system: system ? [{ text: system }] : undefined,
        messages: messages.map(({ role, content, files = [] }) => {
          const blocks = files.map(({ mediaType, data }, index) => {
            const file = { format: mediaType.split("/")[1], source: { bytes: data } };
            return mediaType.startsWith("image/")
              ? { image: file }
              : { document: { name: `file ${index + 1}`, ...file } };
          });
          return { role, content: [...blocks, { text: content }] };
        }),
        inferenceConfig: { maxTokens: max_tokens },
        outputConfig: (effort ?? textFormat) && { effort, textFormat },
      };
      return { path: `/model/${encodeURIComponent(model)}/converse`, body };
    },
    readText: (reply) => contentTextIn(contentOf(reply)),
  },
  embed: {
    textsPerCall: 1,
    request: ({ model }, [text]) => ({
      path: `/model/${encodeURIComponent(model)}/invoke`,
      body: embeddingRequestOf(model, text),
    }),
    // Titan has `embedding`, Nova a list of those, and Cohere a list of vectors, perhaps by type.
    readVectors({ embedding, embeddings }) {
      const entries = recordsIn(embedding ? [{ embedding }] : embeddings);
      if (entries.length > 0) return entries.map((entry) => entry["embedding"]);
      return recordIn(embeddings)["float"] ?? embeddings;
    },
  },
  suggestedModels: { app: "global.anthropic.claude-sonnet-5-5", judge: "global.anthropic.claude-opus-5-5" },
  example: {
    request: { path: "/model/m-1/converse", headers: { authorization: "Bearer {key}" } },
    reply: (isCut) => ({
      output: { message: { role: "assistant", content: [{ text: "Hello" }] } },
      stopReason: isCut ? "max_tokens" : "end_turn",
      usage: { inputTokens: 11, outputTokens: 7, totalTokens: 18 },
    }),
    events: [
      { messageStart: { role: "assistant" } },
      { contentBlockDelta: { contentBlockIndex: 0, delta: { text: "Hello" } } },
      { contentBlockStop: { contentBlockIndex: 0 } },
      { messageStop: { stopReason: "end_turn" } },
      { metadata: { usage: { inputTokens: 11, outputTokens: 7, totalTokens: 18 } } },
    ],
    streamPath: "/model/m-1/converse-stream",
    webAccess: { toolConfig: { tools: [{ systemTool: { name: "nova_grounding" } }] } },
    embedding: { embedding: [0, 2], inputTextTokenCount: 2 },
  },
};
