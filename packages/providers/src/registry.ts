import { SERVICE_API } from "@evalfarm/protocol";
import { anthropic } from "./anthropic/anthropic.ts";
import { bedrock } from "./bedrock/bedrock.ts";
import { PROVIDER_DEFAULTS } from "./common/defaults.ts";
import { gemini } from "./gemini/gemini.ts";
import { azure } from "./openai/azure.ts";
import { openai } from "./openai/openai.ts";
import type { Api, Provider } from "./provider.ts";

/** Each name is a value of `api` in the operator's config, and the name of a built-in upstream. */
export const PROVIDERS: ReadonlyMap<string, Provider> = new Map([
  ["anthropic", anthropic],
  ["openai", openai],
  ["azure", azure],
  ["gemini", gemini],
  ["bedrock", bedrock],
]);

/** Any HTTP service. It has no model calls, and the gateway carries its requests as they are. */
const service: Api = {
  ...PROVIDER_DEFAULTS,
  version: { path: "", addedBy: "sdk" },
  endpoints: {},
};

/** By the value of `api` in the operator's config. */
export const APIS: ReadonlyMap<string, Api> = new Map<string, Api>([...PROVIDERS, [SERVICE_API, service]]);
