import { type Json, asText, isRecord } from "@evalfarm/util";
import * as z from "zod";
import { valueAt } from "../value-at.ts";
import { type Source, type Mapping, Unsupported, isFileReference, mappingSchema } from "./source.ts";

/** By the first part of a provider's id. */
const UPSTREAMS = new Map([
  ["openai", "openai"],
  ["anthropic", "anthropic"],
  ["google", "gemini"],
  ["vertex", "gemini"],
  ["bedrock", "bedrock"],
  ["azure", "azure"],
  ["azureopenai", "azure"],
  ["ollama", "local"],
]);
const SETUP = new Map([
  ["vertex", "Set Vertex AI's base_url for the upstream `gemini`, in the operator's config"],
  ["ollama", "Give Ollama's URL with --local-model, such as http://127.0.0.1:11434"],
]);
const ID = /^(\w+):(?:(?:chat|responses|messages|completion|converse|embeddings?):)?([^{}]+)$/;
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
  const [, vendor = "", model = ""] = ID.exec(id) ?? [];
  const upstream = UPSTREAMS.get(vendor);
  if (!upstream || NOT_CHAT.test(model)) {
    // A URL or a command may hold a secret.
    throw new Unsupported(
      `${id.split(":", upstream ? 2 : 1).join(":")} is not a model of ${[...UPSTREAMS.keys()].join(", ")}`,
    );
  }
  const [where, setup] = [label ?? id, SETUP.get(vendor)];
  if (setup) source.note(setup, where);
  const { generationConfig, inferenceConfig, ...outer } = config ?? {};
  const rest = Object.assign(outer, ...[generationConfig, inferenceConfig].filter(isRecord)) as Mapping;
  const provider: SourceProvider = { label, settings: { model, upstream }, files: {} };
  for (const [key, names] of Object.entries(SETTINGS)) {
    for (const name of names) {
      const text = asText(rest[name] ?? "");
      if (!(key === "effort" ? /^\w+$/ : /^\d+(?:\.\d+)?$/).test(text)) continue;
      provider.settings[key] = key === "effort" ? text : Number(text);
      delete rest[name];
    }
  }
  const schema = valueAt(await source.follow(rest["response_format"] ?? null), "json_schema.schema");
  if (schema) {
    provider.files["schema"] = isFileReference(schema) ? await source.load(schema) : (schema as Json);
    delete rest["response_format"];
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
    const found = await source.attempt("Left out a provider", `provider ${index + 1}`, async () => {
      const listed: SourceProvider[] = [];
      for (const one of [await source.follow(entry)].flat()) listed.push(await readProvider(one, source));
      return listed;
    });
    providers.push(...found);
  }
  return providers;
}
