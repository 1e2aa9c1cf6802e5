import { type Duplex, duplexPair } from "node:stream";
import type { Session } from "@evalfarm/gateway";

/** A connection to the gateway from the worker's own process. */
export function connectionTo(session: Session): Duplex {
  const [ours, theirs] = duplexPair();
  // Unlike with a socket, closing one end of the pair does not close the other.
  theirs.once("close", () => ours.destroy());
  session.accept(theirs);
  return ours;
}
