// The AI SDK's provider packages, which translate one form of request to each API. Unlike its `ai` package, they neither
// retry nor download. Each is given its address and a dummy key, so that it reads none from the environment.
import type { LanguageModelV3, LanguageModelV3CallOptions } from "@ai-sdk/provider";
import { DUMMY_KEY as apiKey, thinkingConfigOf } from "@evalfarm/providers";
import { type Json, isRecord } from "@evalfarm/util";

export interface ModelSettings {
  /** The upstream's URL at the gateway. */
  url: string;
  fetch: typeof fetch;
  model: string;
  effort: string | undefined;
  maxTokens: number | undefined;
  schema: Json | undefined;
}

export interface ConnectedModel {
  model: LanguageModelV3;
  options: Pick<LanguageModelV3CallOptions, "maxOutputTokens" | "providerOptions">;
}

/** The SDK's own default is the model's maximum, which would reserve far more of a budget than a reply costs. */
const ANTHROPIC_MAX_TOKENS = 16_000;

/** OpenAI enforces a schema only if every object is closed and has no optional key, and refuses to for any other. */
function isStrict(schema: unknown): boolean {
  if (typeof schema !== "object" || schema === null) return true;
  const { type, properties, required, additionalProperties }: Record<string, unknown> = { ...schema };
  const keys = isRecord(properties) ? Object.keys(properties) : [];
  const isClosed =
    additionalProperties === false && keys.every((key) => Array.isArray(required) && required.includes(key));
  return (![type].flat().includes("object") || isClosed) && Object.values(schema).every(isStrict);
}

/** Loads a package when its API is first used, and keeps it, since `import()` resolves its path again on each call. */
function lazily<Module>(
  load: () => Promise<Module>,
  connect: (module: Module, settings: ModelSettings) => ConnectedModel,
): (settings: ModelSettings) => Promise<ConnectedModel> {
  let loading: Promise<Module> | undefined;
  return async (settings) => connect(await (loading ??= load()), settings);
}

/** Not the Responses API, which many compatible servers lack. */
const chatCompletions = lazily(
  () => import("@ai-sdk/openai"),
  ({ createOpenAI }, { url, fetch, model, effort, maxTokens, schema }) => ({
    model: createOpenAI({ baseURL: url, apiKey, fetch }).chat(model),
    options: {
      providerOptions: {
        openai: {
          reasoningEffort: effort,
          maxCompletionTokens: maxTokens,
          strictJsonSchema: isStrict(schema),
        },
      },
    },
  }),
);

/** By an upstream's `api`. */
export const LANGUAGE_MODELS: Partial<Record<string, ReturnType<typeof lazily>>> = {
  anthropic: lazily(
    () => import("@ai-sdk/anthropic"),
    ({ createAnthropic }, { url, fetch, model, effort, maxTokens = ANTHROPIC_MAX_TOKENS }) => ({
      model: createAnthropic({ baseURL: `${url}/v1`, apiKey, fetch }).messages(model),
      options: { maxOutputTokens: maxTokens, providerOptions: { anthropic: { effort } } },
    }),
  ),
  openai: chatCompletions,
  azure: (settings) => chatCompletions({ ...settings, url: `${settings.url}/openai/v1` }),
  gemini: lazily(
    () => import("@ai-sdk/google"),
    ({ createGoogleGenerativeAI }, { url, fetch, model, effort, maxTokens }) => ({
      model: createGoogleGenerativeAI({ baseURL: `${url}/v1beta`, apiKey, fetch }).chat(model),
      options: {
        maxOutputTokens: maxTokens,
        providerOptions: { google: effort ? { thinkingConfig: thinkingConfigOf(model, effort) } : {} },
      },
    }),
  ),
  bedrock: lazily(
    () => import("@ai-sdk/amazon-bedrock"),
    ({ createAmazonBedrock }, { url, fetch, model, effort, maxTokens }) => ({
      model: createAmazonBedrock({ baseURL: url, apiKey, fetch }).languageModel(model),
      options: {
        maxOutputTokens: maxTokens,
        providerOptions: { bedrock: effort ? { reasoningConfig: { maxReasoningEffort: effort } } : {} },
      },
    }),
  ),
};
