import * as z from "zod";

export const upstreamNameSchema = z
  .string()
  .regex(/^[a-z][a-z\d_]{0,39}$/, "must be a name of lower-case letters, digits and _, such as anthropic");

/** Each limit applies across all the workers of a farm. */
export const upstreamLimitsSchema = z
  .object({
    requests_per_minute: z
      .number()
      .positive()
      .describe("A limit across all workers. Requests are evenly spaced, 5% under it."),
    tokens_per_minute: z
      .int()
      .positive()
      .describe("A limit across all workers. Anthropic's cache reads do not count."),
    concurrency: z.int().positive().describe("The maximum number of calls in flight, across all workers."),
  })
  .partial();
export type UpstreamLimits = z.infer<typeof upstreamLimitsSchema>;

const rate = z.number().nonnegative();

const priceSchema = z.strictObject({
  input: rate.describe("Dollars per million input tokens."),
  output: rate.describe("Dollars per million output tokens."),
  cache_read: rate
    .optional()
    .describe("Dollars per million tokens read from the cache. Defaults to `input`."),
  cache_write: rate
    .optional()
    .describe("Dollars per million tokens written to the cache. Defaults to `input`."),
});
export type Price = z.infer<typeof priceSchema>;

const headerName = z
  .string()
  .regex(/^[\w-]+$/, "must be a header's name")
  .toLowerCase();
const headerValue = z.string().regex(/^[ -~]*$/, "must be ASCII on one line");
const globs = z.array(z.string().min(1)).default([]);
const paths = z.array(z.string().startsWith("/")).default([]);
const flag = z.boolean().default(false);
const retries = z.int().min(0).max(100).default(5);
const prices = z.record(z.string(), priceSchema).default({});

/** The `api` of an upstream that is any HTTP service, and not a model provider. */
export const SERVICE_API = "http";

/** The key in `prices` for the models that have none of their own. */
export const ANY_MODEL = "*";

export const upstreamTableSchema = z.strictObject({
  api: z
    .string()
    .optional()
    .describe(
      'The API that it speaks. Required of a new upstream. `"http"` is any service: a sandbox may send it any request for a path under `base_url`.',
    ),
  base_url: z
    .string()
    .optional()
    .describe(
      "The URL that its SDK would be given. Required of a new upstream. For Gemini or Claude on Vertex AI, it is `https://aiplatform.googleapis.com/v1/projects/PROJECT/locations/global`.",
    ),
  key_env: z
    .string()
    .optional()
    .describe(
      "The worker's environment variable that holds the key. Without one, Bedrock and Vertex AI use the worker's AWS or Google Cloud credentials.",
    ),
  key_header: headerName.optional().describe("A nonstandard header for the key, such as Azure's `api-key`."),
  headers: z.record(headerName, headerValue).default({}).describe("Further headers for every call."),
  ...upstreamLimitsSchema.shape,
  retries: retries.describe(
    "Retries of a call that the upstream failed. A rate-limited call gets four times as many. If a service may have acted on a POST or PATCH, the whole attempt runs again instead.",
  ),
  allow_tools: globs.describe(
    'Globs over the server-side tools and search models to allow: `"web_search*"`.',
  ),
  allow_paths: paths.describe(
    'Globs over the paths to allow besides the model calls: `"/rerank"`, `"/files/*"`.',
  ),
  allow_urls: flag.describe("Allow images and files given by URL, which the provider downloads."),
  follow_redirects: flag.describe(
    "Follow 307 and 308 redirects. The key is not sent to another origin. A service's are followed only under `base_url`, whatever this says.",
  ),
  prices: prices.describe(
    'Prices by model name, or under `"*"` for any other. They take precedence over the built-in price list.',
  ),
});
export type UpstreamTable = z.infer<typeof upstreamTableSchema>;

/** The gateway's port on a sandbox's own loopback interface. */
export const GATEWAY_PORT = 7401;
