import { PROVIDER_DEFAULTS, toJsonSchema } from "../common/defaults.ts";
import { freeEndpoint } from "../common/generic-endpoint.ts";
import { contentTextIn, recordIn, recordsIn } from "../fields.ts";
import type { Provider } from "../provider.ts";
import { chatCompletions } from "./chat-completions.ts";
import { embed, embeddings } from "./embeddings.ts";
import { responses } from "./responses.ts";

/** OpenAI, and the servers and routers that copy its API. */
export const openai: Provider = {
  ...PROVIDER_DEFAULTS,
  defaultBaseUrl: () => "https://api.openai.com/v1",
  priceList: "openai",
  version: { path: "/v1", addedBy: "base_url" },
  pathPrefix: /^(?:\/(?:v1|openai)(?=\/))+/,
  variables: {
    baseUrl: "OPENAI_BASE_URL",
    key: "OPENAI_API_KEY",
    // LiteLLM and LangChain read this older name.
    baseUrlAliases: ["OPENAI_API_BASE"],
    otherKey: { name: "OPENAI_AUTH_TOKEN" },
    headers: { "openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID" },
  },
  forwardedHeaders: ["openai-beta"],
  forwardedQueries: ["beta=true"],
  endpoints: {
    "/chat/completions": chatCompletions,
    "/completions": chatCompletions,
    "/responses": { ...responses, resumableField: "input" },
    "/responses/compact": responses,
    "/responses/input_tokens": freeEndpoint,
    "/embeddings": embeddings,
    "/moderations": freeEndpoint,
    // As Azure's client calls them.
    "/deployments/{model}/chat/completions": chatCompletions,
    "/deployments/{model}/completions": chatCompletions,
    "/deployments/{model}/embeddings": embeddings,
  },
  ask: {
    request: ({ model, effort, max_tokens }, { system, messages, schema }) => ({
      path: "/chat/completions",
      body: {
        model,
        messages: [
          { role: "system", content: system },
          ...messages.map(({ role, content, files }) => {
            const parts = files?.map(({ mediaType, data }, index) => {
              const url = `data:${mediaType};base64,${data}`;
              return mediaType.startsWith("image/")
                ? { type: "image_url", image_url: { url } }
                : { type: "file", file: { filename: `${index + 1}.pdf`, file_data: url } };
            });
            return { role, content: parts ? [...parts, { type: "text", text: content }] : content };
          }),
        ],
        // No default limit: it could exceed the server's own.
        max_completion_tokens: max_tokens,
        reasoning_effort: effort,
        response_format: schema && {
          type: "json_schema",
          json_schema: { name: "answer", strict: true, schema: toJsonSchema(schema) },
        },
      },
    }),
    readText: (reply) => contentTextIn(recordIn(recordsIn(reply["choices"])[0]?.["message"])["content"]),
  },
  embed,
  suggestedModels: { app: "gpt-5-mini", judge: "gpt-5" },
  example: {
    basePath: "/v1",
    request: { path: "/v1/chat/completions", headers: { authorization: "Bearer {key}" } },
    reply: (isCut) => ({
      model: "m-1",
      choices: [{ message: { content: "Hello" }, finish_reason: isCut ? "length" : "stop" }],
      usage: { prompt_tokens: 11, completion_tokens: 7 },
    }),
    events: [
      { model: "m-1", choices: [{ index: 0, delta: { content: "Hello" } }] },
      { choices: [{ index: 0, delta: {}, finish_reason: "stop" }] },
      { choices: [], usage: { prompt_tokens: 11, completion_tokens: 7 } },
    ],
    webAccess: { web_search_options: {} },
    embedding: { data: [{ index: 0, embedding: [0, 2] }], usage: { prompt_tokens: 2 } },
  },
};
