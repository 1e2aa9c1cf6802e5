import { SERVICE_API } from "@evalfarm/protocol";
import { anthropic } from "./anthropic/anthropic.ts";
import { PROVIDER_DEFAULTS, keyInHeader } from "./common/defaults.ts";
import { openai } from "./openai/openai.ts";
import type { Api, Provider } from "./provider.ts";

/** Each name is a value of `api` in the operator's config, and the name of a built-in upstream. */
export const PROVIDERS: ReadonlyMap<string, Provider> = new Map([
  ["anthropic", anthropic],
  ["openai", openai],
]);

/** Any HTTP service. It has no model calls, and the gateway carries its requests as they are. */
const service: Api = {
  ...PROVIDER_DEFAULTS,
  version: { path: "", addedBy: "sdk" },
  authenticate: keyInHeader("authorization"),
  endpoints: {},
};

/** By the value of `api` in the operator's config. */
export const APIS: ReadonlyMap<string, Api> = new Map<string, Api>([...PROVIDERS, [SERVICE_API, service]]);
