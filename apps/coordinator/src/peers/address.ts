import { networkInterfaces } from "node:os";
import type { AddressInfo } from "node:net";

/** The URL at which other coordinators reach a server. For one on every interface, that is the machine's first. */
export function addressForPeers({ address, port }: AddressInfo, isTls: boolean): string {
  const outward = Object.values(networkInterfaces())
    .flatMap((each) => each ?? [])
    .filter(({ internal, scopeid }) => !internal && !scopeid)
    .toSorted((a, b) => a.family.localeCompare(b.family));
  const host = ["0.0.0.0", "::"].includes(address) ? (outward[0]?.address ?? "127.0.0.1") : address;
  return `${isTls ? "https" : "http"}://${host.includes(":") ? `[${host}]` : host}:${port}`;
}
