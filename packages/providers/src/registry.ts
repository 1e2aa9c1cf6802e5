import { anthropic } from "./anthropic/anthropic.ts";
import { openai } from "./openai/openai.ts";
import type { Provider } from "./provider.ts";

/** Each name is a value of `api` in the operator's config, and the name of a built-in upstream. */
export const PROVIDERS: ReadonlyMap<string, Provider> = new Map([
  ["anthropic", anthropic],
  ["openai", openai],
]);
