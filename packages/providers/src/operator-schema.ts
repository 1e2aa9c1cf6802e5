import { operatorConfigSchema, upstreamTableSchema } from "@evalfarm/protocol";
import * as z from "zod";
import { APIS } from "./registry.ts";

const api = z.enum([...APIS.keys()]).optional();
const table = upstreamTableSchema.extend({ api: api.meta({ ...upstreamTableSchema.shape.api.meta() }) });
const upstreams = z.record(z.string(), table).default({});

/** The operator's config with `api` limited to the registered providers, which `protocol` does not know. */
export const operatorFileSchema = operatorConfigSchema.extend({
  upstreams: upstreams.meta({ ...operatorConfigSchema.shape.upstreams.meta() }),
});
