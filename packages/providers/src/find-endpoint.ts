import type { ModelEndpoint, Api } from "./provider.ts";

/** A URL-encoded model name. No part of it starts with a dot, so it cannot lead to another path. */
export const MODEL_IN_PATH = /^\w(?:[\w.:@+-]|%3a|(?:\/|%2f)\w)*$/i;

/** @returns the provider's endpoint for a path, with the model if the path names it. */
export function findEndpoint(
  { endpoints }: Api,
  path: string,
): { endpoint: ModelEndpoint; model?: string } | undefined {
  for (const [pattern, endpoint] of Object.entries(endpoints)) {
    const [before = "", after] = pattern.split("{model}");
    if (after === undefined) {
      if (pattern === path) return { endpoint };
      continue;
    }
    const model = path.slice(before.length, path.length - after.length);
    if (path === before + model + after && MODEL_IN_PATH.test(model) && !model.includes("/")) {
      return { endpoint, model: decodeURIComponent(model) };
    }
  }
  return undefined;
}
