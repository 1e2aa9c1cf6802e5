import * as z from "zod";

export const upstreamNameSchema = z
  .string()
  .regex(/^[a-z][a-z\d_]{0,39}$/, "must be a name of lower-case letters, digits and _, such as anthropic");

export const apiSchema = z.enum(["anthropic", "openai"]);
export type ProviderName = z.infer<typeof apiSchema>;

/** Each holds across all the workers of a farm. */
export const upstreamLimitsSchema = z
  .object({
    requests_per_minute: z.number().positive(),
    tokens_per_minute: z.int().positive(),
    concurrency: z.int().positive(),
  })
  .partial();
export type UpstreamLimits = z.infer<typeof upstreamLimitsSchema>;

const rate = z.number().nonnegative();

/** Dollars for a million tokens. Cached tokens with no price of their own cost what other input does. */
const priceSchema = z.strictObject({
  input: rate,
  output: rate,
  cache_read: rate.optional(),
  cache_write: rate.optional(),
});
export type Price = z.infer<typeof priceSchema>;

const headerName = z
  .string()
  .regex(/^[\w-]+$/, "must be a header's name")
  .toLowerCase();

export const upstreamTableSchema = z.strictObject({
  api: apiSchema.optional(),
  base_url: z.string().optional(),
  /** The variable that holds the key, which a file then never does. */
  key_env: z.string().optional(),
  key_header: headerName.optional(),
  headers: z.record(headerName, z.string().regex(/^[ -~]*$/, "must be ASCII on one line")).default({}),
  ...upstreamLimitsSchema.shape,
  retries: z.int().min(0).max(100).default(5),
  allow_tools: z.array(z.string().min(1)).default([]),
  allow_paths: z.array(z.string().startsWith("/")).default([]),
  allow_urls: z.boolean().default(false),
  follow_redirects: z.boolean().default(false),
  prices: z.record(z.string(), priceSchema).default({}),
});
export type UpstreamTable = z.infer<typeof upstreamTableSchema>;

/** On a sandbox's own loopback interface. */
export const GATEWAY_PORT = 7401;
