import {
  GATEWAY_PORT,
  type OperatorConfig,
  SERVICE_API,
  type UpstreamTable,
  upstreamTableSchema,
} from "@evalfarm/protocol";
import { APIS, type Api, PROVIDERS, type Provider, urlVariableOf } from "@evalfarm/providers";
import { UserError } from "@evalfarm/util";

type Env = Readonly<Record<string, string | undefined>>;

export interface Upstream extends Omit<UpstreamTable, "base_url" | "key_env" | "key_header"> {
  name: string;
  api: string;
  provider: Api;
  /** The URL to which endpoint paths, such as `/messages`, are appended. */
  url: URL;
  key: string | null;
  keyHeader: string | undefined;
  /** The variable that the key came from, for error messages. */
  keyVariable: string | null;
}

/** Upstreams by name. A string is the reason that this worker cannot use that upstream. */
export type Upstreams = ReadonlyMap<string, Upstream | string>;

const DUMMY_KEY = "evalfarm-dummy-key";

function valueOf(env: Env, variable = ""): string | undefined {
  return env[variable]?.trim() || undefined;
}

/** A built-in upstream's settings, read from the environment as the provider's own SDK would read them. */
function fromEnvironment({ variables, defaultBaseUrl }: Provider, env: Env): Partial<UpstreamTable> {
  const usesToken = !valueOf(env, variables.key) && valueOf(env, variables.bearerToken);
  const headers = Object.entries(variables.headers ?? {}).map(([name, from]) => [name, valueOf(env, from)]);
  return {
    base_url: valueOf(env, variables.baseUrl) ?? defaultBaseUrl,
    ...(usesToken
      ? { key_env: variables.bearerToken, key_header: "authorization" }
      : { key_env: variables.key }),
    headers: Object.fromEntries(headers.filter(([, value]) => value)) as Record<string, string>,
  };
}

function resolve(name: string, written: UpstreamTable, env: Env): Upstream | string {
  const builtIn = PROVIDERS.get(name);
  const inherited = builtIn ? fromEnvironment(builtIn, env) : {};
  const { api = name, base_url = "", key_env, key_header, ...table } = { ...inherited, ...written };
  const provider = APIS.get(api);
  if (!provider) return `api in [upstreams.${name}] must be one of ${[...APIS.keys()].join(", ")}`;

  const url = URL.parse(base_url);
  // The message does not quote the URL, which may contain a password.
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    const source = builtIn && !written.base_url ? builtIn.variables.baseUrl : "its base_url";
    return `${source} must be an http:// or https:// URL with no user or password in it`;
  }
  const path = url.pathname.replace(/\/+$/, "");
  const { version } = provider;
  const addsVersion = version.addedBy === "sdk" && !path.endsWith(version.path);
  // To a service, a trailing slash may matter.
  if (api !== SERVICE_API) url.pathname = addsVersion ? path + version.path : path;

  const key = key_env ? valueOf(env, key_env) : undefined;
  if (key_env && !key) return `${key_env} is not set where the worker runs. Set it to the provider's key`;
  if (key && !/^[ -~]+$/.test(key)) return `${key_env} has an invalid character. Copy the key again`;
  return {
    ...table,
    name,
    api,
    provider,
    url,
    key: key ?? null,
    keyHeader: key_header,
    keyVariable: key_env || null,
    headers: { ...inherited.headers, ...table.headers },
  };
}

/** The operator's upstreams, plus a built-in one for each provider, which needs only a key in the environment. */
export function upstreamsOf({ upstreams }: OperatorConfig, env: Env): Upstreams {
  const plain = upstreamTableSchema.parse({});
  const builtIn = [...PROVIDERS.keys()].map((name) => [name, plain] as const);
  const tables = [...builtIn, ...Object.entries(upstreams)];
  return new Map(tables.map(([name, table]) => [name, resolve(name, table, env)]));
}

/** @throws UserError if one of the upstreams is unknown or unusable. */
export function chooseUpstreams(upstreams: Upstreams, names: readonly string[]): Upstream[] {
  return names.map((name) => {
    const upstream = upstreams.get(name);
    if (typeof upstream === "object") return upstream;
    throw new UserError(
      upstream
        ? `The upstream "${name}" cannot be used: ${upstream}.`
        : `The worker has no upstream "${name}". Choose one of ${[...upstreams.keys()].join(", ")}, or define it in the file that --operator-config names.`,
    );
  });
}

/** Points a sandbox's SDKs at the gateway. A provider's own variables go to the first upstream that uses it. */
export function sandboxVariables(upstreams: readonly Upstream[]): Record<string, string> {
  const env: Record<string, string> = {};
  for (const upstream of upstreams) {
    const [variables, url] = [PROVIDERS.get(upstream.api)?.variables, sandboxUrlOf(upstream)];
    env[urlVariableOf(upstream.name)] = url;
    if (!variables) continue;
    env[variables.key] = DUMMY_KEY;
    for (const variable of [variables.baseUrl, ...(variables.baseUrlAliases ?? [])]) env[variable] ??= url;
  }
  return env;
}

/** The base URL under which a sandbox's SDK finds an upstream. */
export function sandboxUrlOf({ name, provider: { version } }: Upstream): string {
  return `http://127.0.0.1:${GATEWAY_PORT}/${name}${version.addedBy === "sdk" ? "" : version.path}`;
}
