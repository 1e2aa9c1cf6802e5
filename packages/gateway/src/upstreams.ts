import {
  type ProviderName,
  GATEWAY_PORT,
  type OperatorConfig,
  type UpstreamTable,
  apiSchema,
  upstreamTableSchema,
} from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";

type Env = Readonly<Record<string, string | undefined>>;

export interface Upstream extends Omit<UpstreamTable, "api" | "base_url" | "key_env" | "key_header"> {
  name: string;
  api: ProviderName;
  /** What the API's paths, such as `/messages`, are added to. */
  url: URL;
  key: string | null;
  /** Names the key in messages. */
  keyVariable: string | null;
}

/** An upstream that this worker cannot serve stands as the reason why. */
export type Upstreams = ReadonlyMap<string, Upstream | string>;

/** Each API as its own SDK finds it. Anthropic's adds `/v1` to a base URL, and OpenAI's expects it there. */
const CONVENTIONS = {
  anthropic: { prefix: "ANTHROPIC", url: "https://api.anthropic.com", header: "x-api-key", version: "" },
  openai: { prefix: "OPENAI", url: "https://api.openai.com/v1", header: "authorization", version: "/v1" },
} as const;

const DUMMY_KEY = "evalfarm-dummy-key";

function valueOf(env: Env, variable: string): string | undefined {
  return env[variable]?.trim() || undefined;
}

/** What the provider's own SDK would take from this environment. */
function fromEnvironment(api: ProviderName, env: Env): Partial<UpstreamTable> {
  const { prefix, url } = CONVENTIONS[api];
  const hasTokenOnly = !valueOf(env, `${prefix}_API_KEY`) && valueOf(env, `${prefix}_AUTH_TOKEN`);
  const account = {
    "openai-organization": valueOf(env, "OPENAI_ORG_ID"),
    "openai-project": valueOf(env, "OPENAI_PROJECT_ID"),
  };
  return {
    api,
    base_url: valueOf(env, `${prefix}_BASE_URL`) ?? url,
    key_env: `${prefix}_${hasTokenOnly ? "AUTH_TOKEN" : "API_KEY"}`,
    ...(hasTokenOnly && { key_header: "authorization" }),
    headers: Object.fromEntries(
      Object.entries(api === "openai" ? account : {}).flatMap(([name, value]) =>
        value ? [[name, value]] : [],
      ),
    ),
  };
}

function resolve(name: string, written: UpstreamTable, env: Env): Upstream | string {
  const builtIn = apiSchema.safeParse(name).data;
  const inherited = builtIn ? fromEnvironment(builtIn, env) : {};
  const { api, base_url = "", key_env, key_header, ...table } = { ...inherited, ...written };
  if (!api) return `it has no api. Add api = "openai" or "anthropic" to [upstreams.${name}]`;

  const url = URL.parse(base_url);
  // The text is not quoted: it may hold a password.
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    const source = builtIn && !written.base_url ? `${CONVENTIONS[builtIn].prefix}_BASE_URL` : "its base_url";
    return `${source} must be an http:// or https:// URL with no user or password in it`;
  }
  const path = url.pathname.replace(/\/+$/, "");
  url.pathname = api === "anthropic" ? `${path.replace(/\/v1$/, "")}/v1` : path;

  const key = key_env ? valueOf(env, key_env) : undefined;
  if (key_env && !key) return `${key_env} is not set where the worker runs. Set it to the provider's key`;
  if (key && !/^[ -~]+$/.test(key)) return `${key_env} holds a character that no key has. Copy the key again`;
  const header = key_header ?? CONVENTIONS[api].header;
  const credentials = key && { [header]: header === "authorization" ? `Bearer ${key}` : key };
  return {
    ...table,
    name,
    api,
    url,
    key: key ?? null,
    keyVariable: key_env || null,
    headers: { ...inherited.headers, ...table.headers, ...credentials },
  };
}

/** The operator's upstreams, and the two that need only a key in the environment. */
export function upstreamsOf({ upstreams }: OperatorConfig, env: Env): Upstreams {
  const plain = upstreamTableSchema.parse({});
  const tables = Object.entries({ anthropic: plain, openai: plain, ...upstreams });
  return new Map(tables.map(([name, table]) => [name, resolve(name, table, env)]));
}

/** @throws UserError where one of them cannot be served. */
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

/** What leads a sandbox's SDKs to the gateway. Each API's usual variables go to the first upstream that speaks it. */
export function sandboxVariables(upstreams: readonly Upstream[]): Record<string, string> {
  const variables: Record<string, string> = {};
  for (const { name, api } of upstreams) {
    const { prefix, version } = CONVENTIONS[api];
    const url = `http://127.0.0.1:${GATEWAY_PORT}/${name}${version}`;
    variables[`EVALFARM_UPSTREAM_${name.toUpperCase()}_URL`] = url;
    variables[`${prefix}_BASE_URL`] ??= url;
    variables[`${prefix}_API_KEY`] = DUMMY_KEY;
    // LiteLLM and LangChain read this older name.
    variables[`${prefix}_API_BASE`] ??= url;
  }
  return variables;
}
