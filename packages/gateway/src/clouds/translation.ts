import type { JsonObject } from "@evalfarm/providers";

/** A model call as a cloud that hosts the API wants it. */
export interface Translation {
  url: URL;
  body: JsonObject;
  /** Turns a successful whole reply into the one that the client expects. */
  translateReply?: (reply: JsonObject) => JsonObject;
}

export function withPath(base: URL, pathname: string): URL {
  return Object.assign(new URL(base), { pathname });
}

/** A model's name as one segment of a path. A leading dot is replaced, since `..` would lead to another path. */
export function segmentOf(model: string): string {
  return encodeURIComponent(model).replaceAll("%40", "@").replace(/^\./, "_");
}
