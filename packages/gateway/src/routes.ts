import type { ProviderName } from "@evalfarm/protocol";
import { chatCompletions } from "./dialects/chat-completions.ts";
import type { Dialect } from "./dialects/dialect.ts";
import { messages } from "./dialects/messages.ts";
import { otherPaths } from "./dialects/other-paths.ts";
import { responses } from "./dialects/responses.ts";
import type { Upstream } from "./upstreams.ts";

/** The calls that are open to every sandbox by POST. None reads the web or the account's stored data. */
const MODEL_CALLS: Readonly<Record<ProviderName, ReadonlyMap<string, Dialect>>> = {
  anthropic: new Map([
    ["/messages", messages],
    ["/messages/count_tokens", otherPaths],
  ]),
  openai: new Map([
    ["/chat/completions", chatCompletions],
    ["/completions", chatCompletions],
    ["/responses", responses],
    ["/responses/compact", responses],
    ["/responses/input_tokens", otherPaths],
    ["/embeddings", otherPaths],
    ["/moderations", otherPaths],
  ]),
};
const FREE_CALLS = ["/messages/count_tokens", "/responses/input_tokens", "/moderations"];
/** The list of models, or one of them. No segment starts with a dot, so none leads elsewhere. */
const MODELS = /^\/models(?:(?:\/|%2f)\w(?:[\w.:@+-]|%3a)*)*$/i;
/** Without these, a client that pages through the models would get the first page for ever. */
const PAGING = ["limit", "after_id", "before_id", "after"];

export interface Route {
  upstream: Upstream;
  method: "GET" | "POST";
  /** Below the upstream's URL. */
  path: string;
  url: URL;
  dialect: Dialect;
  /** Whether the provider charges nothing for it. */
  isFree: boolean;
}

/** Clients disagree on whether a base URL ends in `/v1`. */
function withoutVersion(path: string): string {
  return path.replace(/^(?:\/v1)+(?=\/)/, "");
}

/** Where a request may go, or why it may not. The URL is built from ours alone, never from the request's text. */
export function routeOf(method: string, target: string, upstreams: readonly Upstream[]): Route | string {
  const names = upstreams.map((upstream) => upstream.name).join(", ");
  if (!target.startsWith("/")) return `it is no proxy to other hosts. This sandbox reaches only: ${names}`;
  const [, name, rest = "", query = ""] = /^\/([^/?]*)([^?]*)\??(.*)$/s.exec(target) ?? [];
  const upstream = upstreams.find((candidate) => candidate.name === name);
  if (!upstream) {
    return `this sandbox has no upstream "${name?.slice(0, 50)}", only: ${names}. See upstreams in [sandbox]`;
  }

  const path = withoutVersion(rest);
  const calls = MODEL_CALLS[upstream.api];
  const listsModels = method === "GET" && path.length < 300 && MODELS.test(path);
  const isAllowed = listsModels || upstream.allow_paths.some((allowed) => withoutVersion(allowed) === path);
  const dialect = (method === "POST" && calls.get(path)) || (isAllowed && otherPaths);
  if (!dialect || (method !== "POST" && method !== "GET")) {
    return `${method} ${rest.slice(0, 200)} is not a model call. It passes POST to ${[...calls.keys()].join(", ")}, GET to /models, and the operator's allow_paths`;
  }
  const url = new URL(upstream.url);
  url.pathname = url.pathname.replace(/\/$/, "") + path;
  // The mark of the Anthropic SDKs' beta client, and the one query that a model call has.
  if (query === "beta=true") url.searchParams.set("beta", "true");
  for (const [key, value] of new URLSearchParams(listsModels ? query : "")) {
    if (PAGING.includes(key) || key === "beta") url.searchParams.set(key, value);
  }
  return { upstream, method, path, url, dialect, isFree: method === "GET" || FREE_CALLS.includes(path) };
}
