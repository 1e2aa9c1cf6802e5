// Confines a sandbox to the paths under a service's base URL.
import { unescape } from "node:querystring";

/** Each proxy on the way may decode a path once more. */
const MAX_DECODINGS = 4;
/** Servers differ in what separates segments, and some ignore a `;parameter`, spaces or control characters in one. */
const DOT_DOT = /(?:^|[/\\])[\0- ]*\.[\0- ]*\.[\0- ]*(?:$|[/\\;?#\0])/;
/** Overlong UTF-8 and IIS's `%u`, which lenient servers read as a dot or a slash. */
const NONSTANDARD_ESCAPE = /%c[01]%[89a-f]|%[ef]0%80|%u[\da-f]{4}/i;

export function mayClimb(path: string, decodings = 0): boolean {
  if (DOT_DOT.test(path) || NONSTANDARD_ESCAPE.test(path) || decodings > MAX_DECODINGS) return true;
  const decoded = unescape(path).normalize("NFKC");
  return decoded !== path && mayClimb(decoded, decodings + 1);
}

/** What `url` has after the base URL's path. Null if it is not under it. */
export function pathUnder(base: URL, url: URL): string | null {
  const root = base.pathname.replace(/\/+$/, "");
  const isUnder = url.origin === base.origin && `${url.pathname}/`.startsWith(`${root}/`);
  return isUnder && !mayClimb(url.pathname) ? url.pathname.slice(root.length) : null;
}

/** Null if some server could take `path` to lead outside the base URL. The base URL's own parameters cannot be replaced. */
export function serviceUrlOf(base: URL, path: string, query: string): URL | null {
  if (mayClimb(path)) return null;
  const url = new URL(base);
  if (path) url.pathname = base.pathname.replace(/\/+$/, "") + path;
  const isOwn = (pair: string): boolean =>
    [...new URLSearchParams(pair).keys()].every((name) => !base.searchParams.has(name));
  url.search = [base.search.slice(1), ...query.split("&").filter(isOwn)].filter(Boolean).join("&");
  return url;
}
