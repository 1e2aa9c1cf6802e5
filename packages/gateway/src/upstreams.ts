import { createHash } from "node:crypto";
import {
  GATEWAY_PORT,
  type OperatorConfig,
  SERVICE_API,
  type UpstreamTable,
  upstreamTableSchema,
} from "@evalfarm/protocol";
import {
  APIS,
  type Api,
  DUMMY_KEY,
  type Env,
  PROVIDERS,
  type Provider,
  classifyGoogleError,
  regionOf,
  urlVariableOf,
} from "@evalfarm/providers";
import { UserError } from "@evalfarm/util";
import { withProfileRegion } from "./clouds/aws-region.ts";
import { looksLikeAzure } from "./clouds/azure.ts";
import { type CloudCredentials, awsCredentials, googleCredentials } from "./clouds/credentials.ts";
import { VERTEX_URL_ENDING, publisherPathOf, vertexVariables } from "./clouds/vertex.ts";

export interface Upstream extends Omit<UpstreamTable, "base_url" | "key_env" | "key_header"> {
  name: string;
  api: string;
  provider: Api;
  /** The URL to which endpoint paths, such as `/messages`, are appended. */
  url: URL;
  key: string | null;
  keyHeader: string;
  /** The variable that the key came from, for error messages. */
  keyVariable: string | null;
  /** The cloud that hosts the API, where that changes it. */
  cloud: "azure" | "vertex" | undefined;
  /** Set where the worker signs in to a cloud in place of a key. */
  credentials: CloudCredentials | undefined;
  /** The price list of a built-in upstream, which applies whatever its URL. */
  priceList: string | undefined;
  /** What points SDKs in a sandbox at it. */
  variables: Record<string, string>;
}

/** Upstreams by name. A string is the reason that this worker cannot use that upstream. */
export type Upstreams = ReadonlyMap<string, Upstream | string>;

function valueOf(env: Env, variable = ""): string | undefined {
  return env[variable]?.trim() || undefined;
}

/** A built-in upstream's key and headers, read from the environment as the provider's own SDK would read them. */
function fromEnvironment(
  { variables: { key, otherKey, headers = {} } }: Provider,
  env: Env,
): Partial<UpstreamTable> {
  const usesOther = otherKey && !valueOf(env, key) && valueOf(env, otherKey.name);
  const values = Object.entries(headers).map(([name, from]) => [name, valueOf(env, from)]);
  return {
    ...(usesOther ? { key_env: otherKey.name, key_header: otherKey.header } : { key_env: key }),
    headers: Object.fromEntries(values.filter(([, value]) => value)) as Record<string, string>,
  };
}

/** The path to which endpoint paths are appended, given the one that an SDK would be given. */
function basePathOf(given: string, { version }: Api): string {
  const path = given.replace(/\/+$/, "");
  // Any version will do, as will the part of Azure's path that comes before one.
  const isComplete = /\/(?:v1(?:alpha|beta1?)?|openai(?:\/deployments\/[^/]+)?)$/.test(path);
  return version.addedBy === "sdk" && !isComplete ? path + version.path : path;
}

function sdkVariables(
  { variables }: Provider,
  sandboxUrl: string,
  url: URL,
  env: Env,
): Record<string, string> {
  const urls = [variables.baseUrl, ...(variables.baseUrlAliases ?? [])].map(
    (name) => [name, sandboxUrl] as const,
  );
  return {
    ...Object.fromEntries(urls),
    ...(variables.inSandbox?.(url, env) ?? { [variables.key]: DUMMY_KEY }),
  };
}

function resolve(name: string, written: UpstreamTable, env: Env): Upstream | string {
  const { api = name } = written;
  const provider = APIS.get(api);
  if (!provider) return `api in [upstreams.${name}] must be one of ${[...APIS.keys()].join(", ")}`;
  const builtIn = api === name ? PROVIDERS.get(name) : undefined;
  const inherited = builtIn ? fromEnvironment(builtIn, env) : {};
  const { base_url, key_env: keyVariable, key_header, ...table } = { ...inherited, ...written };

  const baseUrl =
    base_url ?? (builtIn && (valueOf(env, builtIn.variables.baseUrl) ?? builtIn.defaultBaseUrl(env)));
  if (typeof baseUrl === "object") return `${baseUrl.unset} is not set where the worker runs`;
  const url = URL.parse(baseUrl ?? "");
  // The message does not quote the URL, which may contain a password.
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    const source = builtIn && !base_url ? builtIn.variables.baseUrl : "its base_url";
    return `${source} must be an http:// or https:// URL with no user or password in it`;
  }
  const vertexPath = publisherPathOf(api, url.pathname.replace(/\/+$/, ""));
  // To a service, a trailing slash may matter.
  if (api !== SERVICE_API) url.pathname = vertexPath ?? basePathOf(url.pathname, provider);
  const keyHeader = key_header ?? (vertexPath ? "x-goog-api-key" : provider.keyHeader);
  const isAzure = api === "azure" || (api === "openai" && looksLikeAzure(url, keyHeader));

  // A cloud needs no key, and the provider's own would not open Vertex.
  const isCloud = vertexPath !== undefined || (api === "bedrock" && !valueOf(env, keyVariable));
  const signsIn = isCloud && written.key_env === undefined;
  const key_env = signsIn ? undefined : keyVariable;
  const key = key_env ? valueOf(env, key_env) : undefined;
  if (key_env && !key) return `${key_env} is not set where the worker runs. Set it to the provider's key`;
  if (key && !/^[ -~]+$/.test(key)) return `${key_env} has an invalid character. Copy the key again`;
  const plainUrl = sandboxUrlOf({ name, provider });
  const sandboxUrl = api === "gemini" && vertexPath ? plainUrl + VERTEX_URL_ENDING : plainUrl;
  const sdks = [...PROVIDERS].filter(([known]) => known === api || (isAzure && known === "azure"));
  return {
    ...table,
    name,
    api,
    // Claude on Vertex fails with Google's errors as well as its own.
    provider: vertexPath ? { ...provider, classifyError: classifyGoogleError } : provider,
    url,
    key: key ?? null,
    keyHeader,
    keyVariable: key_env || null,
    cloud: isAzure ? "azure" : vertexPath ? "vertex" : undefined,
    credentials: signsIn
      ? vertexPath
        ? googleCredentials()
        : awsCredentials(regionOf(url, env))
      : undefined,
    priceList: builtIn?.priceList,
    headers: { ...inherited.headers, ...table.headers },
    variables: Object.fromEntries([
      [urlVariableOf(name), sandboxUrl],
      ...Object.entries(vertexVariables(api, url, plainUrl)),
      ...sdks.flatMap(([, sdk]) => Object.entries(sdkVariables(sdk, sandboxUrl, url, env))),
    ]),
  };
}

/** The operator's upstreams, plus a built-in one for each provider, which needs only a key in the environment. */
export function upstreamsOf({ upstreams }: OperatorConfig, env: Env): Upstreams {
  const plain = upstreamTableSchema.parse({});
  const builtIn = [...PROVIDERS.keys()].map((name) => [name, plain] as const);
  const tables = [...builtIn, ...Object.entries(upstreams)];
  return new Map(tables.map(([name, table]) => [name, resolve(name, table, env)]));
}

/** The upstreams that this process's environment and AWS profile give. */
export async function readUpstreams(config: OperatorConfig): Promise<Upstreams> {
  return upstreamsOf(config, await withProfileRegion(process.env));
}

/** @throws UserError if one of the upstreams is unknown or unusable. */
export function chooseUpstreams(upstreams: Upstreams, names: readonly string[]): Upstream[] {
  return names.map((name) => {
    const upstream = upstreams.get(name);
    if (typeof upstream === "object") return upstream;
    throw new UserError(
      upstream
        ? `The upstream "${name}" cannot be used: ${upstream}.`
        : `The worker has no upstream "${name}". Choose one of ${[...upstreams.keys()].join(", ")}, or ${name === "local" ? "give its URL as --local-model" : "define it in the file that --operator-config names"}.`,
    );
  });
}

/** Points a sandbox's SDKs at the gateway. A provider's own variables go to the first upstream that uses it. */
export function sandboxVariables(upstreams: readonly Upstream[]): Record<string, string> {
  return Object.fromEntries(upstreams.toReversed().flatMap(({ variables }) => Object.entries(variables)));
}

/** The base URL under which a sandbox's SDK finds an upstream. */
export function sandboxUrlOf({ name, provider: { version } }: Pick<Upstream, "name" | "provider">): string {
  return `http://127.0.0.1:${GATEWAY_PORT}/${name}${version.addedBy === "sdk" ? "" : version.path}`;
}

/** The fields of an upstream that decide who pays, how much and how fast, but not what it answers. */
const NO_EFFECT_ON_REPLIES: readonly (keyof Upstream)[] = [
  "key",
  "keyVariable",
  "credentials",
  "prices",
  "priceList",
  "retries",
  "concurrency",
  "requests_per_minute",
  "tokens_per_minute",
  // Follows from `api` and `url`.
  "provider",
];

/** Equal for upstreams that answer alike. A new field counts unless it is listed above. */
export function hashUpstream(upstream: Upstream): string {
  const fields = Object.entries(upstream).filter(
    ([name]) => !NO_EFFECT_ON_REPLIES.includes(name as keyof Upstream),
  );
  return createHash("sha256").update(JSON.stringify(fields)).digest("hex");
}
