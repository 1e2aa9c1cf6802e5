import { createHash } from "node:crypto";
import { recordIn } from "@evalfarm/providers";
import { isRecord } from "@evalfarm/util";
import type { VettedRequest } from "./vetted-request.ts";

/** Fields that clients change when they retry. Claude Code retries a broken stream unstreamed, with a lower limit. */
const VOLATILE_FIELDS: ReadonlySet<string> = new Set([
  "stream",
  "stream_options",
  "max_tokens",
  "metadata",
  "client_metadata",
]);

/** Hashes of a request, by which the client's own retry of it is recognised. */
export interface Fingerprint {
  settings: string;
  /** A hash of each item in the endpoint's `resumableField`. */
  items: string[];
  lastUserItem: number;
}

function hashOf(value: unknown): string {
  // Keys are sorted, because Codex writes them in a different order each time.
  const json = JSON.stringify(value, (_, part: unknown) =>
    isRecord(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part,
  );
  return createHash("sha256").update(json).digest("base64");
}

export function fingerprintOf({ route, body, payload }: VettedRequest): Fingerprint {
  const input = route.endpoint.resumableField && body?.[route.endpoint.resumableField];
  const items: unknown[] = Array.isArray(input) ? input : [];
  const settings = Object.entries(body ?? {}).filter(
    ([key, value]) => !VOLATILE_FIELDS.has(key) && value !== items,
  );
  return {
    settings: hashOf([
      route.method,
      route.url.href,
      body ? Object.fromEntries(settings) : payload?.toString("base64"),
    ]),
    items: items.map(hashOf),
    lastUserItem: items.findLastIndex((item) => recordIn(item)["role"] === "user"),
  };
}

/** A retry may append the items that a broken stream had completed, as Codex does, but not a new user message. */
export function isRetryOf(later: Fingerprint, earlier: Fingerprint): boolean {
  return (
    later.settings === earlier.settings &&
    later.lastUserItem === earlier.lastUserItem &&
    earlier.items.every((item, index) => item === later.items[index])
  );
}
