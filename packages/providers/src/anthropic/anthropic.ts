import { PROVIDER_DEFAULTS, toJsonSchema } from "../common/defaults.ts";
import { freeEndpoint } from "../common/generic-endpoint.ts";
import { contentTextIn, recordsIn } from "../fields.ts";
import type { Provider } from "../provider.ts";
import { messages } from "./messages.ts";

/** The Messages API requires an output limit. */
const DEFAULT_MAX_TOKENS = 16_000;
/** Claude rejects a schema that has these. */
export const UNSUPPORTED_KEYWORDS = ["minLength", "maxLength", "maxItems"];

export const anthropic: Provider = {
  ...PROVIDER_DEFAULTS,
  defaultBaseUrl: () => "https://api.anthropic.com",
  priceList: "anthropic",
  version: { path: "/v1", addedBy: "sdk" },
  variables: {
    baseUrl: "ANTHROPIC_BASE_URL",
    key: "ANTHROPIC_API_KEY",
    // LiteLLM and LangChain read this older name.
    baseUrlAliases: ["ANTHROPIC_API_BASE"],
    otherKey: { name: "ANTHROPIC_AUTH_TOKEN", header: "authorization" },
  },
  keyHeader: "x-api-key",
  defaultHeaders: { "anthropic-version": "2023-06-01" },
  forwardedHeaders: ["anthropic-version", "anthropic-beta"],
  forwardedQueries: ["beta=true"],
  endpoints: { "/messages": messages, "/messages/count_tokens": freeEndpoint },
  rateLimitExemptCache: {
    ttlMs: 5 * 60_000,
    blocks({ tools, system, messages: turns, cache_control: cachesAll }) {
      const blocks = [tools, system, ...recordsIn(turns).map(({ content }) => content)].flatMap((part) =>
        recordsIn(typeof part === "string" ? [{ type: "text", text: part }] : part),
      );
      const end = cachesAll ? blocks.length : 1 + blocks.findLastIndex((block) => block["cache_control"]);
      return blocks.slice(0, end).map(({ cache_control, ...block }, index) => ({
        text: JSON.stringify(block),
        isBreakpoint: Boolean(cache_control) || index === end - 1,
      }));
    },
  },
  ask: {
    request({ model, effort, max_tokens = DEFAULT_MAX_TOKENS }, { system, messages: all, schema }) {
      const turns = all.map(({ role, content, files }) => {
        const blocks = files?.map(({ mediaType, data }) => ({
          type: mediaType.startsWith("image/") ? "image" : "document",
          source: { type: "base64", media_type: mediaType, data },
        }));
        return { role, content: blocks ? [...blocks, { type: "text", text: content }] : content };
      });
      const format = schema && { type: "json_schema", schema: toJsonSchema(schema, UNSUPPORTED_KEYWORDS) };
      const output_config = (effort ?? format) && { effort, format };
      return { path: "/messages", body: { model, system, messages: turns, max_tokens, output_config } };
    },
    readText: (reply) => contentTextIn(reply["content"]),
  },
  suggestedModels: { app: "claude-sonnet-5-5", judge: "claude-opus-5-5" },
  example: {
    request: { path: "/v1/messages", headers: { "x-api-key": "{key}" } },
    reply: (isCut) => ({
      model: "m-1",
      content: [{ type: "text", text: "Hello" }],
      stop_reason: isCut ? "max_tokens" : "end_turn",
      usage: { input_tokens: 11, output_tokens: 7 },
    }),
    events: [
      { type: "message_start", message: { model: "m-1", usage: { input_tokens: 11, output_tokens: 1 } } },
      { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
      { type: "content_block_delta", index: 0, delta: { text: "Hello" } },
      { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 7 } },
      { type: "message_stop" },
    ],
    webAccess: { tools: [{ type: "web_search_20250305", name: "web_search" }] },
  },
};
