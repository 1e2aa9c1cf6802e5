import * as z from "zod";
import type { Provider } from "../provider.ts";
import { classifyError, isError } from "./errors.ts";
import { SSE } from "./sse.ts";
import { vetter } from "./vet.ts";

/** What a sandbox has in place of each key. */
export const DUMMY_KEY = "evalfarm-dummy-key";

/**
 * The behaviour that most APIs share. Vetting and error classification cover every vendor's tools and errors, since a
 * router may serve one vendor's models through another's API.
 */
export const PROVIDER_DEFAULTS = {
  pathPrefix: /^(?:\/v1(?=\/))+/,
  keyHeader: "authorization",
  vet: vetter(),
  framing: SSE,
  isError,
  classifyError,
  errorBody(status, message) {
    const type = status === 403 ? "permission_error" : status < 500 ? "invalid_request_error" : "api_error";
    return { type: "error", error: { type, message } };
  },
} satisfies Partial<Provider>;

/** A prompt's schema as JSON Schema, without the keywords that the provider rejects. */
export function toJsonSchema(schema: z.ZodType, unsupported: readonly string[] = []): object {
  const { $schema: _, ...json } = z.toJSONSchema(schema, {
    override: ({ jsonSchema }) => unsupported.forEach((keyword) => delete jsonSchema[keyword]),
  });
  return json;
}
