import { SERVICE_API } from "@evalfarm/protocol";
import {
  MODEL_IN_PATH,
  type ModelEndpoint,
  PROVIDERS,
  findEndpoint,
  freeEndpoint,
  genericEndpoint,
} from "@evalfarm/providers";
import { globMatcher } from "@evalfarm/util";
import { fromClaudePath } from "./clouds/vertex.ts";
import { mayClimb, serviceUrlOf } from "./service-urls.ts";
import type { Upstream } from "./upstreams.ts";

/** Query parameters for listing models. Without them, a client that paginates would get the first page for ever. */
const LISTING_PARAMETERS = ["limit", "after_id", "before_id", "after", "beta", "pageSize", "pageToken"];

const MAX_TRACED_PATH_CHARS = 500;

export interface Route {
  upstream: Upstream;
  method: string;
  /** Relative to the upstream's URL. */
  path: string;
  query: string;
  url: URL;
  endpoint: ModelEndpoint;
  /** The model, if the path names it. */
  model?: string;
  /** Set for a request to a service, which is carried as it is and costs nothing. */
  isService?: boolean;
}

/** Why the gateway does not forward a request. */
export interface Rejection {
  status: number;
  reason: string;
}

/** Splits a request's target, `/UPSTREAM/PATH?QUERY`. */
export function splitTarget(target: string): [name: string, path: string, query: string] {
  const [, name = "", path = "", query = ""] = /^\/([^/?]*)([^?]*)\??(.*)$/s.exec(target) ?? [];
  return [name, path, query];
}

function listsModels(path: string): boolean {
  const model = path.replace(/^\/models(?:\/|%2f)/i, "");
  return path.length < 300 && (/^\/models$/i.test(path) || MODEL_IN_PATH.test(model));
}

/** A glob's `*` must not let through a path that leads out of what it names. */
function isAllowedPath({ provider, allow_paths }: Upstream, path: string): boolean {
  const globs = allow_paths.map((allowed) => allowed.replace(provider.pathPrefix, ""));
  return path.length <= MAX_TRACED_PATH_CHARS && !mayClimb(path) && globMatcher(globs)(path);
}

/** The URL is built from the upstream's own, never from the request's text. */
export function routeOf(method: string, target: string, upstreams: readonly Upstream[]): Route | Rejection {
  const forbidden = (reason: string): Rejection => ({ status: 403, reason });
  const names = upstreams.map((upstream) => upstream.name).join(", ");
  if (!target.startsWith("/")) {
    return forbidden(`it is not a proxy to other hosts. This sandbox reaches only: ${names}`);
  }
  const [name, rest, query] = splitTarget(target);
  const upstream = upstreams.find((candidate) => candidate.name === name);
  if (!upstream) {
    return forbidden(
      `this sandbox has no upstream "${name.slice(0, 50)}", only: ${names}. See upstreams in [sandbox]`,
    );
  }

  if (upstream.api === SERVICE_API) {
    const url = serviceUrlOf(upstream.url, rest, query);
    if (!url) return forbidden(`${rest.slice(0, 200)} could lead outside the base URL of "${name}"`);
    const path = (query ? `${rest}?${query}` : rest).slice(0, MAX_TRACED_PATH_CHARS);
    return { upstream, method, path, query, url, endpoint: genericEndpoint, isService: true };
  }

  const { provider } = upstream;
  const given = rest.replace(provider.pathPrefix, "");
  const { path, model } = (upstream.cloud === "vertex" &&
    upstream.api === "anthropic" &&
    fromClaudePath(given)) || { path: given };
  const isListing = method === "GET" && listsModels(path);
  let found = method === "POST" ? findEndpoint(provider, path) : undefined;
  if (!found && (isListing || isAllowedPath(upstream, path))) {
    // A router may serve another provider's free endpoint.
    const isFree =
      method === "GET" || [...PROVIDERS.values()].some(({ endpoints }) => endpoints[path]?.isFree);
    found = { endpoint: isFree ? freeEndpoint : genericEndpoint };
  }
  if (!found || (method !== "POST" && method !== "GET")) {
    const paths = Object.keys(provider.endpoints).join(", ");
    return forbidden(
      `${method} ${rest.slice(0, 200)} is not a model call. It passes POST to ${paths}, GET to /models, and the operator's allow_paths`,
    );
  }
  const url = new URL(upstream.url);
  url.pathname = url.pathname.replace(/\/$/, "") + path;
  for (const [key, value] of new URLSearchParams(query)) {
    const isForwarded = provider.forwardedQueries?.includes(`${key}=${value}`);
    if (isForwarded || (isListing && LISTING_PARAMETERS.includes(key))) url.searchParams.set(key, value);
  }
  return { upstream, method, path, query, url, model, ...found };
}
