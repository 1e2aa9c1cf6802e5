import { genericEndpoint } from "../common/generic-endpoint.ts";
import { countIn, recordsIn } from "../fields.ts";
import type { ModelEndpoint, Provider } from "../provider.ts";

/** The trace leaves out the vectors, which are unreadable and would take up all of its room. */
export const embeddings: ModelEndpoint = {
  ...genericEndpoint,
  readReply(reply, request) {
    const data = recordsIn(reply["data"]).map(({ embedding: _, ...entry }) => entry);
    return genericEndpoint.readReply({ ...reply, data }, request);
  },
};

export const embed: Provider["embed"] = {
  textsPerCall: 8,
  request: ({ model }, input) => ({ path: "/embeddings", body: { model, input, encoding_format: "float" } }),
  readVectors: (reply) =>
    recordsIn(reply["data"])
      .sort((a, b) => (countIn(a["index"]) ?? 0) - (countIn(b["index"]) ?? 0))
      .map(({ embedding }) => embedding),
};
