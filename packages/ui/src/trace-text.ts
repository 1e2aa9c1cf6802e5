import type { Attempt, FetchRecord } from "@evalfarm/protocol";

// Wording that a trace has both in a terminal and in a browser.

export function describeFetch({ phase, method, host, path, status, bytes, error }: FetchRecord): string {
  return `${phase}: ${method} ${host}${path}, ${status ?? "no answer"}, ${error ?? `${bytes} bytes`}`;
}

/** What is at a collected path that has no text. */
export function describeNonText({ link, kind, base64 }: NonNullable<Attempt["files"]>[number]): string {
  return link === undefined ? (kind ?? (base64 ? "binary" : "deleted")) : `link to ${link}`;
}

export function readable(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2);
}
