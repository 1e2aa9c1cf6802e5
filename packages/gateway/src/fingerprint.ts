import { createHash } from "node:crypto";
import { isRecord } from "@evalfarm/util";
import type { CallRequest } from "./call-request.ts";
import { recordIn } from "./dialects/dialect.ts";

/** Clients change these between tries. Claude Code retries a broken stream unstreamed, with a lower limit. */
const VOLATILE_FIELDS: ReadonlySet<string> = new Set([
  "stream",
  "stream_options",
  "max_tokens",
  "metadata",
  "client_metadata",
]);

/** What a request asks, in a form that is small enough to keep. */
export interface Fingerprint {
  settings: string;
  /** A hash for each item of a Responses request's input. */
  items: string[];
  lastUserItem: number;
}

/** Codex writes its keys in another order each time. */
function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_, part: unknown) =>
    isRecord(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part,
  );
}

function hashOf(value: unknown): string {
  return createHash("sha256").update(canonicalJson(value)).digest("base64");
}

export function fingerprintOf({ route, body }: Pick<CallRequest, "route" | "body">): Fingerprint {
  const input = body?.["input"];
  const items: unknown[] = route.path === "/responses" && Array.isArray(input) ? input : [];
  const settings = Object.entries(body ?? {}).filter(
    ([key, value]) => !VOLATILE_FIELDS.has(key) && value !== items,
  );
  return {
    settings: hashOf([route.url.href, Object.fromEntries(settings)]),
    items: items.map(hashOf),
    lastUserItem: items.findLastIndex((item) => recordIn(item)["role"] === "user"),
  };
}

/** Codex keeps the items that a broken stream had finished, and asks for the rest. A new user message is a new question. */
export function isRetryOf(later: Fingerprint, earlier: Fingerprint): boolean {
  return (
    later.settings === earlier.settings &&
    later.lastUserItem === earlier.lastUserItem &&
    earlier.items.every((item, index) => item === later.items[index])
  );
}
