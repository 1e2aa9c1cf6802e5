import type { IncomingHttpHeaders } from "node:http";
import { headersWhere } from "./network/exchange.ts";
import { endToEnd } from "./network/named-hosts.ts";
import type { Upstream } from "./upstreams.ts";

/** Headers that a proxy in front of the service would trust to name another host, path or caller. */
const REROUTING =
  /^(?:forwarded|x-(?:forwarded|original|rewrite|envoy|middleware|invoke)-.*|x-(?:real-ip|host|http-host-override)|destination)$/;

/** The sandbox's headers that a service is sent. The reply must be uncompressed, to be redacted and traced. */
export function serviceHeaders(given: IncomingHttpHeaders, { key }: Upstream): IncomingHttpHeaders {
  const isDropped = (name: string): boolean =>
    REROUTING.test(name.replaceAll("_", "-")) ||
    name === "content-length" ||
    (name === "authorization" && !!key);
  return { ...headersWhere(endToEnd(given), (name) => !isDropped(name)), "accept-encoding": "identity" };
}
