import { type Json, asText, isRecord } from "@evalfarm/util";
import * as z from "zod";
import { toolsSchema } from "../prompts/prompt-template.ts";
import { valueAt } from "../value-at.ts";
import { type Source, type Mapping, Unsupported, mappingSchema } from "./source.ts";

/** The base URLs of the vendors that serve OpenAI's API. */
const COMPATIBLE = Object.entries({
  openrouter: "https://openrouter.ai/api/v1",
  groq: "https://api.groq.com/openai/v1",
  mistral: "https://api.mistral.ai/v1",
  deepseek: "https://api.deepseek.com/v1",
  xai: "https://api.x.ai/v1",
  togetherai: "https://api.together.xyz/v1",
});
/** By the first part of a provider's id. */
const UPSTREAMS = new Map<string, string>([
  ["openai", "openai"],
  ["anthropic", "anthropic"],
  ["google", "gemini"],
  ["vertex", "gemini"],
  ["bedrock", "bedrock"],
  ["azure", "azure"],
  ["azureopenai", "azure"],
  ["ollama", "local"],
  ...COMPATIBLE.map(([name]) => [name, name] as const),
]);
const SETUP = new Map<string, string>([
  ["vertex", "Set Vertex AI's base_url for its upstream, in the operator's config"],
  ...COMPATIBLE.map(
    ([name, url]) =>
      [
        name,
        `Add [upstreams.${name}] to the operator's config, with api = "openai", base_url = "${url}" and key_env`,
      ] as const,
  ),
  ["ollama", "Give Ollama's URL with --local-model, such as http://127.0.0.1:11434"],
]);
const ID = /^(\w+):(?:(?:chat|responses|messages|completion|converse|embeddings?)(?::|$))?([^{}]*)$/;
const NOT_CHAT =
  /^(?:assistant|image|video|audio|realtime|live|moderation|transcription|agents?|chatkit|codex[\w-]*|kb|claude-(?:agent-sdk|code)|foundry-agent)(?::|$)/;

/** Each key of `run`, with its names in the providers' configs. */
const SETTINGS = {
  temperature: ["temperature"],
  max_tokens: [
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "maxTokens",
    "max_new_tokens",
    "num_predict",
  ],
  effort: ["reasoning_effort", "effort"],
};

/** Each file of `run`, with the key of a provider's config that has its content, and where in that. */
const FILES = [
  ["schema", "response_format", ".json_schema.schema"],
  ["schema", "response_format", ".schema"],
  ["schema", "output_format", ".schema"],
  ["tools", "tools", ""],
] as const;

const entrySchema = z.looseObject({
  id: z.string(),
  label: z.string().optional(),
  config: mappingSchema.nullish(),
});

export interface SourceProvider {
  label: string | undefined;
  /** Keys of `run`. */
  settings: { model: string; upstream: string } & Record<string, string | number>;
  /** The content of the files that `run` names, by key. */
  files: Mapping;
}

function entryOf(written: Json): unknown {
  if (typeof written === "string") return { id: written };
  const [id, options] = isRecord(written) && !("id" in written) ? (Object.entries(written)[0] ?? []) : [];
  return isRecord(options) ? { label: options["id"], ...options, id } : written;
}

/** @throws Unsupported unless it is a model of a provider that evalfarm has. */
export async function readProvider(written: Json, source: Source): Promise<SourceProvider> {
  const { id, label, config, ...unread } = source.parse(entrySchema, entryOf(written), "a provider");
  const { generationConfig, inferenceConfig, ...outer } = config ?? {};
  const rest = Object.assign(outer, ...[generationConfig, inferenceConfig].filter(isRecord)) as Mapping;
  const [, vendor = "", inId = ""] = ID.exec(id) ?? [];
  const model = inId || asText(rest["model"] ?? "");
  if (model === rest["model"]) delete rest["model"];
  const upstream = vendor === "vertex" && model.startsWith("claude") ? "anthropic" : UPSTREAMS.get(vendor);
  if (!upstream || !model || NOT_CHAT.test(model)) {
    // A URL or a command may hold a secret.
    throw new Unsupported(
      `${id.split(":", upstream ? 2 : 1).join(":")} is not a model of ${[...UPSTREAMS.keys()].join(", ")}`,
    );
  }
  const [where, setup] = [label ?? id, SETUP.get(vendor)];
  if (setup) source.note(setup, where);
  if (isRecord(rest["reasoning"]) && Object.keys(rest["reasoning"]).join() === "effort") {
    rest["effort"] = rest["reasoning"]["effort"] ?? "";
    delete rest["reasoning"];
  }
  const provider: SourceProvider = { label, settings: { model, upstream }, files: {} };
  for (const [key, names] of Object.entries(SETTINGS)) {
    for (const name of names) {
      const text = asText(rest[name] ?? "");
      if (!(key === "effort" ? /^\w+$/ : /^\d+(?:\.\d+)?$/).test(text)) continue;
      provider.settings[key] = key === "effort" ? text : Number(text);
      delete rest[name];
    }
  }
  for (const [key, name, path] of FILES) {
    if (rest[name] === undefined) continue;
    const [found] = await source.attempt(`Dropped the provider's \`${name}\``, where, async () => {
      const value = valueAt({ value: await source.follow(rest[name] ?? null) }, `value${path}`);
      return value ? [await source.follow(value as Json)] : [];
    });
    if (found === undefined || (key === "tools" && !toolsSchema.safeParse(found).success)) continue;
    provider.files[key] = found;
    delete rest[name];
  }
  if (provider.files["tools"]) {
    source.note("A tool call is output as a JSON list of {name, arguments}", where);
  }
  if (Object.keys(rest).some((key) => /^api(?:BaseUrl|Host)$/.test(key))) {
    source.note(
      `Calls go to the upstream \`${upstream}\`, so set its base_url in the operator's config first`,
      where,
    );
  }
  source.noteKeys("provider's", { ...unread, ...rest }, where);
  return provider;
}

export async function readProviders(written: Json, source: Source): Promise<SourceProvider[]> {
  const providers: SourceProvider[] = [];
  for (const [index, entry] of [written].flat().entries()) {
    const loss = "Left out a provider";
    const listed = await source.attempt(loss, `provider ${index + 1}`, async () =>
      [await source.follow(entry)].flat(),
    );
    for (const [at, one] of listed.entries()) {
      const where = listed.length > 1 ? `provider ${at + 1} of ${asText(entry)}` : `provider ${index + 1}`;
      providers.push(...(await source.attempt(loss, where, async () => [await readProvider(one, source)])));
    }
  }
  return providers;
}
